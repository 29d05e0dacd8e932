"""The SELECT of a model, in its order: read the cells, fill missing values, add up the terms, and apply the link."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from linfit import __version__
from linfit.model.explanation import reading_notes, unit_notes
from linfit.model.model import Model
from linfit.model.predictor import Predictor
from linfit.model.roles import GroupKey
from linfit.models.base.errors import ConfigError, counted
from linfit.models.base.links import find_link
from linfit.models.base.scores import split_levels
from linfit.models.base.terms import Condition, Term
from linfit.reporting.sql.cells import Reading, date_reading, number_reading, part_reading
from linfit.reporting.sql.dialects import Dialect
from linfit.reporting.sql.levels import level_reading
from linfit.reporting.sql.syntax import (
    CELL,
    Aliases,
    Stage,
    case,
    chain,
    comment,
    one_of,
    output_name,
    query,
    reading_stages,
    source_column,
)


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
    names = Aliases()
    missing = predictor.read.get("missing", ()) if missing is None else missing
    stages, operands = _feature_stages(predictor, names, missing, dialect)

    sums = Sums(operands, dialect)
    totals = {names.claim(out.name): sums.of_output(predictor, i) for i, out in enumerate(predictor.pooled.outputs)}
    purpose = reading_notes(predictor)[0] + (" The last ELSE is the pooled model." if predictor.groups else "")
    stages.append(Stage("sums", purpose, totals))

    writer = OutputWriter(names, dialect)
    outputs = dict(zip(map(output_name, model.columns), writer.outputs(model, list(totals)), strict=True))
    body = query([*stages, *writer.stages], outputs, table, {names.claim(name): name for name in keep}, dialect)

    title = f"{model.estimator} of {model.roles.target}"
    if model.record.rows is not None:
        title += f", trained on {counted(model.record.rows, 'row')}"
    opening = [f"{title}. Written by linfit {__version__} for {dialect.name}.", *unit_notes(predictor)]
    if predictor.edited:
        opening.append("Its table was edited after training.")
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
    for term in (term for term in predictor.terms if term.coefficient):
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


@dataclass(frozen=True)
class Operand:
    """A column as the terms see it."""

    with_missing: str
    filled: str
    literal: Callable[[Any], str]


def _feature_stages(
    predictor: Predictor, names: Aliases, missing: Sequence[str], dialect: Dialect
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
        purpose = "Fill missing values" + (", and take the parts of dates" if calendar else "") + "."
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
    largest = max(map(abs, feature.range if feature else ()), default=0)
    return number_reading(format, uses[name].cuts, largest, missing, dialect)


class Sums:
    """Writes each output's sum of terms, in the order in which `predict` adds them, so that they round alike."""

    def __init__(self, operands: Mapping[str, Operand], dialect: Dialect) -> None:
        self._operands, self._dialect = operands, dialect

    def of_output(self, predictor: Predictor, index: int) -> str:
        """Each group's own sum, and else the pooled model's."""
        by = predictor.roles.by
        groups = [
            (self._in_group(by, key), self._sum(fit.outputs[index].terms)) for key, fit in predictor.groups.items()
        ]
        return case(groups, self._sum(predictor.pooled.outputs[index].terms))

    def _in_group(self, by: Sequence[str], key: GroupKey) -> str:
        return " AND ".join(
            f"{operand.with_missing} IS NULL" if level is None else f"{operand.with_missing} = {operand.literal(level)}"
            for operand, level in zip(map(self._operands.__getitem__, by), key, strict=True)
        )

    def _sum(self, terms: Sequence[Term]) -> str:
        dialect = self._dialect
        others, levels = split_levels([term for term in terms if term.coefficient])
        intercept = sum((term.coefficient for term in others if term.is_intercept), 0.0)
        parts = [self._term(term) for term in others if not term.is_intercept]
        parts += [self._lookup(self._operands[name], effects) for name, effects in levels.items()]
        return chain([f"CAST({dialect.number(intercept)} AS {dialect.real})", *parts], "\n+ ")

    def _lookup(self, operand: Operand, effects: Mapping[Any, float]) -> str:
        branches = [(operand.literal(level), self._dialect.number(size)) for level, size in effects.items()]
        if len(branches) == 1:
            return self._where(f"{operand.filled} = {branches[0][0]}", branches[0][1])
        return case(branches, self._dialect.zero, subject=operand.filled)

    def _term(self, term: Term) -> str:
        value = self._dialect.number(term.coefficient)
        if term.column is not None:
            value += f" * {self._operands[term.column].filled}"
        return self._where(" AND ".join(self._tests(term.conditions)), value) if term.conditions else value

    def _where(self, test: str, value: str) -> str:
        """A comparison with NULL takes the ELSE, just as a missing value fails a condition."""
        return f"CASE WHEN {test} THEN {value} ELSE {self._dialect.zero} END"

    def _tests(self, conditions: Sequence[Condition]) -> list[str]:
        tests, excluded = [], dict[str, list[str]]()
        for test in conditions:
            operand = self._operands[test.column]
            if test.value is None:
                tests.append(f"{operand.with_missing} {'IS NULL' if test.op == 'is missing' else 'IS NOT NULL'}")
            elif test.op == "!=":
                excluded.setdefault(operand.filled, []).append(operand.literal(test.value))
            else:
                tests.append(f"{operand.filled} {test.op.replace('==', '=')} {operand.literal(test.value)}")
        return tests + [one_of(column, levels, negated=True) for column, levels in excluded.items()]


class OutputWriter:
    """The `SqlWriter` that a link writes its formula with. It collects the stages that the link adds."""

    def __init__(self, names: Aliases, dialect: Dialect) -> None:
        self.stages: list[Stage] = []
        self._names, self._dialect = names, dialect

    def outputs(self, model: Model, sums: Sequence[str]) -> list[str]:
        """An expression for each of `model.columns`."""
        predictor, number = model.predictor, self._dialect.number
        values = find_link(predictor.pooled.link).sql(sums, self)
        if not model.roles.classes:
            for bound, limit in zip(predictor.clip, (self.largest, self.smallest), strict=True):
                if bound is not None:
                    values = [limit([value, f"CAST({number(bound)} AS {self._dialect.real})"]) for value in values]
            return values
        passed_on = sums if predictor.decision else ()
        probabilities = self.stage("probabilities", "The probability of each class.", "p", values, also=passed_on)
        outputs = [self._class(model, sums[0], probabilities), *probabilities]
        if points := predictor.points:
            score = f"{number(points.offset)} + {number(points.factor)} * {sums[0]}"
            outputs.append(f"CAST(round({score}) AS BIGINT)" if predictor.has_whole_points else score)
        return outputs

    def _class(self, model: Model, log_odds: str, probabilities: Sequence[str]) -> str:
        """By the threshold, or else the likeliest; of equally likely classes, the first."""
        is_text = model.classes_.dtype == object  # else whole numbers, or true and false
        labels = [self._dialect.text(label) if is_text else label.upper() for label in model.roles.classes]
        if decision := model.predictor.decision:
            reaches = f"{'' if decision.positive else '-'}{log_odds} >= {self._dialect.number(decision.cut_off())}"
            return case([(reaches, labels[decision.positive])], labels[1 - decision.positive])
        return case(zip(probabilities[:-1], labels, strict=False), labels[-1], subject=self.largest(probabilities))

    def stage(self, name: str, purpose: str, stem: str, values: Sequence[str], also: Sequence[str] = ()) -> list[str]:
        names = [self._names.claim(f"{stem}_{index + 1}") for index in range(len(values))]
        self.stages.append(Stage(name, purpose, dict(zip([*also, *names], [*also, *values], strict=True))))
        return names

    def smallest(self, values: Sequence[str]) -> str:
        return f"{self._dialect.least}({', '.join(values)})"

    def largest(self, values: Sequence[str]) -> str:
        return f"{self._dialect.greatest}({', '.join(values)})"

    def added(self, values: Sequence[str]) -> str:
        return chain(values, "\n+ ")

    def in_order(self, values: Sequence[str]) -> list[str]:
        smallest, largest = self.smallest, self.largest
        if len(values) == 1:
            return list(values)
        if len(values) <= 3:
            middle = [largest([smallest(values[:2]), smallest([largest(values[:2]), last])]) for last in values[2:]]
            return [smallest(values), *middle, largest(values)]
        purpose = "Put each row's quantiles in rising order."
        (array,) = self.stage("sorted", purpose, "quantiles", [self._dialect.sorted_array(values)])
        return [self._dialect.element(array, index) for index in range(len(values))]
