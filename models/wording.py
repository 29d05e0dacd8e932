"""Terms in the user's words."""

from collections.abc import Mapping, Sequence

from linfit.models.errors import listed
from linfit.models.frame import Kind, date_text
from linfit.models.terms import Condition, Term

INTERCEPT = "(intercept)"


def number_text(value: float) -> str:
    """The shortest text that reads back as exactly `value`."""
    return repr(float(value)).removesuffix(".0")


def value_text(value: float | str | None, kind: Kind) -> str:
    if isinstance(value, str) or value is None:
        return value or ""
    return date_text(value) if kind == "date" else number_text(value)


def term_text(term: Term, kinds: Mapping[str, Kind]) -> str:
    return " AND ".join(term_phrases(term, kinds))


def term_phrases(term: Term, kinds: Mapping[str, Kind]) -> list[str]:
    """The parts that AND joins: one for each column, so that two bounds read as a range."""
    by_column: dict[str, list[Condition]] = {}
    for condition in term.conditions:
        by_column.setdefault(condition.column, []).append(condition)
    phrases = [_column_phrase(name, tests, kinds[name]) for name, tests in by_column.items()]
    if term.column is None:
        return phrases or [INTERCEPT]
    factor = f"{term.column} (days since 1970-01-01)" if kinds[term.column] == "date" else term.column
    return [f"{factor}, where {phrases[0]}", *phrases[1:]] if phrases else [factor]


def _column_phrase(name: str, tests: Sequence[Condition], kind: Kind) -> str:
    ops = sorted(test.op for test in tests)
    values = [value_text(test.value, kind) for test in sorted(tests, key=lambda test: test.op)]
    if ops == ["<=", ">"]:
        return f"{values[1]} < {name} <= {values[0]}"
    if len(ops) > 1 and set(ops) == {"!="}:
        return f"{name} not in ({listed(values, limit=12)})"
    return " AND ".join(f"{name} {op} {value}".rstrip() for op, value in zip(ops, values, strict=True))
