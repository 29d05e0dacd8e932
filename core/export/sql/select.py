"""The SELECT of a model: read the cells, fill the gaps, add up the terms, and apply the link."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from linfit import __version__
from linfit.export.sql.cells import Reading, date_reading, number_reading, part_reading
from linfit.export.sql.dialects import Dialect
from linfit.export.sql.labels import label_reading
from linfit.export.sql.links import Linker
from linfit.export.sql.stages import Stage, query, reading_stages, source_column
from linfit.export.sql.sums import Operand, Sums
from linfit.export.sql.syntax import CELL, Names, comment, output_name
from linfit.model.explanation import reading_notes
from linfit.model.model import Model
from linfit.models.errors import ConfigError, counted


@dataclass
class _Use:
    """What the model asks of one column."""

    labels: set[str] = field(default_factory=set)
    sees_gaps: bool = False


def model_sql(
    model: Model, dialect: Dialect, table: str = "data", keep: Sequence[str] = (), missing: Sequence[str] | None = None
) -> str:
    """`missing` replaces the values that stood for a gap in training."""
    if model.form == "smoother":
        raise ConfigError(
            f"{model.estimator} predicts from its training rows and has no formula, so it cannot become SQL. "
            "Use `linfit predict`, or train a linear or rule model."
        )
    for name in set(keep) & set(model.columns):
        raise ConfigError(f"--keep {name}: the output has a column of that name. Rename the one in the table.")
    names = Names()
    missing = model.record.config["data"]["read"]["missing"] if missing is None else missing
    stages, operands = _feature_stages(model, names, missing, dialect)
    predictor, sums, linker = model.predictor, Sums(operands, dialect), Linker(names, dialect)
    totals = {names.claim(out.name): sums.of_output(predictor, i) for i, out in enumerate(predictor.pooled.outputs)}
    purpose = reading_notes(model)[0] + " The last ELSE is the pooled model." * bool(predictor.groups)
    outputs = dict(zip(map(output_name, model.columns), linker.outputs(model, list(totals)), strict=True))
    kept = {names.claim(name): name for name in keep}
    title = f"{model.estimator} of {model.roles.target}, trained on {counted(model.record.rows, 'row')}"
    body = query([*stages, Stage("sums", purpose, totals), *linker.stages], outputs, table, kept, dialect)
    return f"{comment(f'{title}. Written by linfit {__version__} for {dialect.name}.')}\n{body}"


def _uses(model: Model) -> dict[str, _Use]:
    """For the columns that can change a prediction. The table needs no others."""
    predictor = model.predictor
    uses: dict[str, _Use] = defaultdict(_Use)
    terms = (term for fit in predictor.fits.values() for out in fit.outputs for term in out.terms if term.coefficient)
    for term in terms:
        if term.column is not None:
            uses.setdefault(term.column, _Use())
        for test in term.conditions:
            uses[test.column].sees_gaps |= test.value is None
            if isinstance(test.value, str):
                uses[test.column].labels.add(test.value)
    for key in predictor.groups:
        for name, label in zip(model.roles.by, key, strict=True):
            uses[name].sees_gaps = True
            if label is not None:
                uses[name].labels.add(label)
    return {name: uses[name] for name in (*model.roles.features, *model.roles.by) if name in uses}


def _feature_stages(
    model: Model, names: Names, missing: Sequence[str], dialect: Dialect
) -> tuple[list[Stage], dict[str, Operand]]:
    uses, calendar, fill = _uses(model), model.roles.calendar, model.predictor.fill
    inputs = dict.fromkeys(calendar[name][0] if name in calendar else name for name in uses)
    alias = {name: names.claim(name) for name in {**inputs, **uses}}
    readings = {name: _reading(model, name, uses, missing, dialect) for name in alias}
    features, operands = {}, {}
    for name, use in uses.items():
        own, reading = alias[name], readings[name]
        value = reading.steps[0].replace(CELL, alias[calendar[name][0]]) if name in calendar else own
        filling = f"COALESCE({CELL}, {reading.literal(fill[name])})" if name in fill else CELL
        # Where a term or a group asks whether a cell is a gap, each other term has to fill it for itself.
        features[own] = value if use.sees_gaps else filling.replace(CELL, value)
        operands[name] = Operand(own, filling.replace(CELL, own) if use.sees_gaps else own, reading.literal)
    stages = reading_stages(
        {alias[name]: source_column(name) for name in inputs}, {alias[name]: readings[name].steps for name in inputs}
    )
    if any(value != name for name, value in features.items()):
        stages.append(
            Stage("features", "Fill the gaps" + ", and take the parts of dates" * bool(calendar) + ".", features)
        )
    return stages, operands


def _reading(model: Model, name: str, uses: Mapping[str, _Use], missing: Sequence[str], dialect: Dialect) -> Reading:
    if name in model.roles.calendar:
        return part_reading(model.roles.calendar[name][1], dialect)
    format = model.formats[name]
    if format.kind == "label":
        return label_reading(format, uses[name].labels, missing, dialect)
    return (date_reading if format.kind == "date" else number_reading)(name, missing, dialect)
