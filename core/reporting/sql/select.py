"""The SELECT of a model: read the cells, fill missing values, add up the terms, and apply the link."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from linfit import __version__
from linfit.model.explanation import reading_notes, unit_notes
from linfit.model.model import Model
from linfit.model.predictor import Predictor
from linfit.models.base.errors import ConfigError, counted
from linfit.reporting.sql.cells import Reading, date_reading, number_reading, part_reading
from linfit.reporting.sql.dialects import Dialect
from linfit.reporting.sql.levels import level_reading
from linfit.reporting.sql.outputs import OutputWriter
from linfit.reporting.sql.stages import Stage, query, reading_stages, source_column
from linfit.reporting.sql.sums import Operand, Sums
from linfit.reporting.sql.syntax import CELL, Names, comment, output_name


def model_sql(
    model: Model, dialect: Dialect, table: str = "data", keep: Sequence[str] = (), missing: Sequence[str] | None = None
) -> str:
    """`missing` replaces training's `data.read.missing`."""
    predictor = model.predictor
    if predictor.form == "smoother":
        raise ConfigError(
            f"{model.estimator} predicts from its training rows and has no formula, so it cannot become SQL. "
            "Use `linfit predict`, or train a linear or rule model."
        )
    for name in set(keep) & set(model.columns):
        raise ConfigError(f"--keep {name}: the output has a column of that name. Rename the one in the table.")
    names = Names()
    missing = predictor.read.get("missing", ()) if missing is None else missing
    stages, operands = _feature_stages(predictor, names, missing, dialect)

    sums = Sums(operands, dialect)
    totals = {names.claim(out.name): sums.of_output(predictor, i) for i, out in enumerate(predictor.pooled.outputs)}
    purpose = reading_notes(predictor)[0] + " The last ELSE is the pooled model." * bool(predictor.groups)
    stages.append(Stage("sums", purpose, totals))

    writer = OutputWriter(names, dialect)
    outputs = dict(zip(map(output_name, model.columns), writer.outputs(model, list(totals)), strict=True))
    body = query([*stages, *writer.stages], outputs, table, {names.claim(name): name for name in keep}, dialect)

    title = f"{model.estimator} of {model.roles.target}"
    if model.record.rows is not None:
        title += f", trained on {counted(model.record.rows, 'row')}"
    opening = [f"{title}. Written by linfit {__version__} for {dialect.name}.", *unit_notes(predictor)]
    return "\n".join([*map(comment, opening), body])


@dataclass
class _Use:
    """What the model asks of one column."""

    levels: set[str] = field(default_factory=set)
    cuts: set[float] = field(default_factory=set)
    tests_missing: bool = False


def _uses(predictor: Predictor) -> dict[str, _Use]:
    """For the columns that can change a prediction. The table needs no others."""
    roles = predictor.roles
    uses: dict[str, _Use] = defaultdict(_Use)
    terms = (term for fit in predictor.fits.values() for out in fit.outputs for term in out.terms if term.coefficient)
    for term in terms:
        if term.column is not None:
            uses.setdefault(term.column, _Use())
        for test in term.conditions:
            if test.value is None:
                uses[test.column].tests_missing = True
            elif isinstance(test.value, str):
                uses[test.column].levels.add(test.value)
            else:
                uses[test.column].cuts.add(test.value)
    for key in predictor.groups:
        for name, level in zip(roles.by, key, strict=True):
            uses[name].tests_missing = True
            if level is not None:
                uses[name].levels.add(level)
    return {name: uses[name] for name in (*roles.features, *roles.by) if name in uses}


def _feature_stages(
    predictor: Predictor, names: Names, missing: Sequence[str], dialect: Dialect
) -> tuple[list[Stage], dict[str, Operand]]:
    """The stages from the table to the features, and how the terms refer to each feature."""
    uses, calendar, fill = _uses(predictor), predictor.roles.calendar, predictor.fill
    inputs = dict.fromkeys(calendar[name][0] if name in calendar else name for name in uses)
    alias = {name: names.claim(name) for name in {**inputs, **uses}}
    readings = {name: _reading(predictor, name, uses, missing, dialect) for name in alias}
    features, operands = {}, {}
    for name, use in uses.items():
        own, reading = alias[name], readings[name]
        value = reading.steps[0].replace(CELL, alias[calendar[name][0]]) if name in calendar else own
        filling = f"COALESCE({CELL}, {reading.literal(fill[name])})" if name in fill else CELL
        # Where a term or a group asks whether a value is missing, each other term has to fill it for itself.
        features[own] = value if use.tests_missing else filling.replace(CELL, value)
        operands[name] = Operand(own, filling.replace(CELL, own) if use.tests_missing else own, reading.literal)
    stages = reading_stages(
        {alias[name]: source_column(name) for name in inputs}, {alias[name]: readings[name].steps for name in inputs}
    )
    if any(value != name for name, value in features.items()):
        purpose = "Fill missing values" + ", and take the parts of dates" * bool(calendar) + "."
        stages.append(Stage("features", purpose, features))
    return stages, operands


def _reading(
    predictor: Predictor, name: str, uses: Mapping[str, _Use], missing: Sequence[str], dialect: Dialect
) -> Reading:
    if name in predictor.roles.calendar:
        return part_reading(predictor.roles.calendar[name][1], dialect)
    format, feature = predictor.formats[name], predictor.encoder.features.get(name)
    if format.kind == "categorical":
        return level_reading(format, uses[name].levels, feature.hidden if feature else (), missing, dialect)
    if format.kind == "date":
        return date_reading(format, missing, dialect)
    return number_reading(format, uses[name].cuts, missing, dialect)
