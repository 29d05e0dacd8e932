"""The SELECT of a model: read the cells, fill missing values, add up the terms, and apply the link.

Sums add up in the order in which `predict` does, so that they round alike.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from linfit import __version__
from linfit.model.explanation import reading_notes
from linfit.model.model import Model
from linfit.model.predictor import Predictor
from linfit.model.roles import GroupKey
from linfit.models.base.errors import ConfigError, counted
from linfit.models.base.scores import is_level
from linfit.models.base.terms import Condition, Term
from linfit.reporting.sql.cells import Reading, date_reading, label_reading, number_reading, part_reading
from linfit.reporting.sql.dialects import Dialect
from linfit.reporting.sql.stages import Stage, query, reading_stages, source_column
from linfit.reporting.sql.syntax import CELL, Names, case, chain, comment, one_of, output_name


@dataclass(frozen=True)
class Operand:
    """A column as the terms see it."""

    with_missing: str
    filled: str
    literal: Callable[[Any], str]


class Sums:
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
            f"{operand.with_missing} IS NULL" if label is None else f"{operand.with_missing} = {operand.literal(label)}"
            for operand, label in zip(map(self._operands.__getitem__, by), key, strict=True)
        )

    def _sum(self, terms: Sequence[Term]) -> str:
        dialect = self._dialect
        levels: dict[str, dict[Any, float]] = {}
        intercept, parts = 0.0, []
        for term in (term for term in terms if term.coefficient):
            if term.is_intercept:
                intercept += term.coefficient
            elif is_level(term):
                effects, label = levels.setdefault(term.conditions[0].column, {}), term.conditions[0].value
                effects[label] = effects.get(label, 0.0) + term.coefficient
            else:
                parts.append(self._term(term))
        parts += [self._lookup(self._operands[name], effects) for name, effects in levels.items()]
        return chain([f"CAST({dialect.number(intercept)} AS {dialect.real})", *parts], "\n+ ")

    def _lookup(self, operand: Operand, effects: Mapping[Any, float]) -> str:
        branches = [(operand.literal(label), self._dialect.number(size)) for label, size in effects.items()]
        if len(branches) == 1:
            return self._where(f"{operand.filled} = {branches[0][0]}", branches[0][1])
        return case(branches, self._dialect.zero, subject=operand.filled)

    def _term(self, term: Term) -> str:
        value = self._dialect.number(term.coefficient)
        if term.column is not None:
            value += f" * {self._operands[term.column].filled}"
        return self._where(" AND ".join(self._tests(term.conditions)), value) if term.conditions else value

    def _where(self, test: str, value: str) -> str:
        """A comparison with NULL takes the ELSE, just as a gap fails a condition."""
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
        return tests + [one_of(column, labels, negated=True) for column, labels in excluded.items()]


# exp() is an error in some engines beyond about ±709, and within this of its limit a probability is 1e-304.
_MAX_EXPONENT = 700


class Linker:
    """Adds the stages that a link needs."""

    def __init__(self, names: Names, dialect: Dialect) -> None:
        self.stages: list[Stage] = []
        self._names, self._dialect = names, dialect

    def outputs(self, model: Model, sums: Sequence[str]) -> list[str]:
        """An expression for each of `model.columns`."""
        link = model.predictor.pooled.link
        if link in ("identity", "sorted"):
            return self._sorted(sums)
        shares = self._against_the_rest(sums) if link == "ovr" else self._by_pairs(sums, len(model.roles.classes))
        columns = self._stage("probabilities", "The probability of each class.", "p", shares)
        return [self._likeliest(model, columns), *columns]

    def _stage(self, name: str, purpose: str, stem: str, values: Sequence[str], also: Sequence[str] = ()) -> list[str]:
        """A stage of `values`, which passes on the columns in `also`. Returns the names of the values."""
        names = [self._names.claim(f"{stem}_{index + 1}") for index in range(len(values))]
        self.stages.append(Stage(name, purpose, dict(zip([*also, *names], [*also, *values], strict=True))))
        return names

    def _sorted(self, sums: Sequence[str]) -> list[str]:
        smallest, largest = self._dialect.smallest, self._dialect.largest
        if len(sums) == 1:
            return list(sums)
        if len(sums) <= 3:
            middle = [largest([smallest(sums[:2]), smallest([largest(sums[:2]), last])]) for last in sums[2:]]
            return [smallest(sums), *middle, largest(sums)]
        if not self._dialect.sorting:
            return self._by_rank(sums)
        in_order = self._dialect.sorting.replace(CELL, ", ".join(sums))
        (array,) = self._stage("sorted", "Put each row's quantiles in rising order.", "quantiles", [in_order])
        return [f"{array}[{place + 1}]" for place in range(len(sums))]

    def _by_rank(self, sums: Sequence[str]) -> list[str]:
        def rank(i: int) -> str:
            below = [f"{other} {'<=' if j < i else '<'} {sums[i]}" for j, other in enumerate(sums) if j != i]
            return chain([f"CAST({test} AS INTEGER)" for test in below], " + ")

        purpose = "Rank each row's quantiles, to put them in rising order."
        ranks = self._stage("ranks", purpose, "rank", [rank(i) for i in range(len(sums))], also=sums)
        choices = " ".join(f"WHEN {name} THEN {value}" for name, value in zip(ranks, sums, strict=True))
        return [f"CASE {place} {choices} END" for place in range(len(sums))]

    def _by_pairs(self, sums: Sequence[str], classes: int) -> list[str]:
        smallest, largest = self._dialect.smallest, self._dialect.largest
        shares: list[list[str]] = [[] for _ in range(classes)]
        for odds, (first, second) in zip(sums, combinations(range(classes), 2), strict=True):
            bounded = smallest([largest([odds, f"-{_MAX_EXPONENT}"]), str(_MAX_EXPONENT)])
            shares[first].append(f"1 / (1 + exp({bounded}))")
            shares[second].append(f"1 / (1 + exp(-{bounded}))")
        totals = [chain(parts, "\n+ ") for parts in shares]
        return totals if classes == 2 else [f"({total}) / {len(sums)}" for total in totals]

    def _against_the_rest(self, sums: Sequence[str]) -> list[str]:
        """By way of logarithms, because every class's own probability may be too small for a double."""
        smallest, largest = self._dialect.smallest, self._dialect.largest

        def log_logistic(odds: str) -> str:
            # Beyond these, ln(1 + x) equals x, or ln(x), to the last digit that matters.
            high = f"-exp(-{smallest([odds, str(_MAX_EXPONENT)])})"
            return f"CASE WHEN {odds} > 20 THEN {high} WHEN {odds} < -40 THEN {odds} ELSE -ln(1 + exp(-{odds})) END"

        logs = self._stage("logs", "The logarithm of 1 / (1 + exp(-sum)).", "log", [log_logistic(s) for s in sums])
        (top,) = self._stage("tops", "", "top", [largest(logs)], also=logs)
        relative = [f"exp({largest([f'{log} - {top}', f'-{_MAX_EXPONENT}'])})" for log in logs]
        shares = self._stage("shares", "Each class against the likeliest.", "share", relative)
        (total,) = self._stage("totals", "", "total", [chain(shares, " + ")], also=shares)
        return [f"{share} / {total}" for share in shares]

    def _likeliest(self, model: Model, probabilities: Sequence[str]) -> str:
        """Of equally likely classes, the first."""
        is_text = model.classes_.dtype == object  # else whole numbers, or true and false
        *labels, last = (self._dialect.text(label) if is_text else label.upper() for label in model.roles.classes)
        return case(zip(probabilities[:-1], labels, strict=True), last, subject=self._dialect.largest(probabilities))


@dataclass
class _Use:
    """What the model asks of one column."""

    levels: set[str] = field(default_factory=set)
    sees_missing: bool = False


def model_sql(
    model: Model, dialect: Dialect, table: str = "data", keep: Sequence[str] = (), missing: Sequence[str] | None = None
) -> str:
    """`missing` replaces the values that stood for a gap in training."""
    if model.predictor.form == "smoother":
        raise ConfigError(
            f"{model.estimator} predicts from its training rows and has no formula, so it cannot become SQL. "
            "Use `linfit predict`, or train a linear or rule model."
        )
    for name in set(keep) & set(model.columns):
        raise ConfigError(f"--keep {name}: the output has a column of that name. Rename the one in the table.")
    names = Names()
    missing = model.predictor.read.get("missing", ()) if missing is None else missing
    stages, operands = _feature_stages(model, names, missing, dialect)
    predictor, sums, linker = model.predictor, Sums(operands, dialect), Linker(names, dialect)
    totals = {names.claim(out.name): sums.of_output(predictor, i) for i, out in enumerate(predictor.pooled.outputs)}
    purpose = reading_notes(model.predictor)[0] + " The last ELSE is the pooled model." * bool(predictor.groups)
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
            uses[test.column].sees_missing |= test.value is None
            if isinstance(test.value, str):
                uses[test.column].levels.add(test.value)
    for key in predictor.groups:
        for name, label in zip(model.roles.by, key, strict=True):
            uses[name].sees_missing = True
            if label is not None:
                uses[name].levels.add(label)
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
        features[own] = value if use.sees_missing else filling.replace(CELL, value)
        operands[name] = Operand(own, filling.replace(CELL, own) if use.sees_missing else own, reading.literal)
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
    format = model.predictor.formats[name]
    if format.kind == "categorical":
        return label_reading(format, uses[name].levels, missing, dialect)
    return (date_reading if format.kind == "date" else number_reading)(name, missing, dialect)
