"""The one fitted form: lists of terms, a link from their sums to predictions, and the terms in the user's words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from linfit.models.base.dates import date_text
from linfit.models.base.distribution import Distribution
from linfit.models.base.errors import Note, listed
from linfit.models.base.frame import Kind
from linfit.models.base.links import find_link

Op = Literal["<=", ">", "==", "!=", "is missing", "is not missing"]
INTERCEPT = "(intercept)"

# What a missing value in each listed column stands for, except in the two missing tests.
Fill = Mapping[str, float | str]


class Condition(NamedTuple):
    """A test on one column. A missing value with no fill value fails the four comparisons."""

    column: str
    op: Op
    value: float | str | None = None  # a number or date (in days) for <= and >, a level for == and !=


class Margin(NamedTuple):
    """A term is its coefficient × the part that reads `column` × the rest. These are the two parts' training means."""

    column: str
    own: float
    others: float


# What a term's coefficient multiplies: its conditions and its column.
Shape = tuple[tuple[Condition, ...], str | None]


# Never changed, but not frozen: that makes one four times as slow to build, and a fit builds thousands.
@dataclass(unsafe_hash=True)
class Term:
    """coefficient × (the numeric `column`, or 1) on rows where every condition holds, and 0 elsewhere.

    The intercept has neither column nor conditions. A term whose column can be missing with no fill value
    needs the condition that it is not missing.
    """

    coefficient: float
    conditions: tuple[Condition, ...] = ()
    column: str | None = None
    # Measured on the training rows after the fit:
    support: float | None = 1.0  # share of rows where the conditions hold; None for a line that an edit added
    mean: float = 0.0  # of the contribution
    importance: float = 0.0  # standard deviation of the contribution
    # Set by inference:
    std_error: float | None = None
    interval: tuple[float, float] | None = None
    # Measured after the fit too, for a term over several columns:
    margins: tuple[Margin, ...] = ()

    @property
    def shape(self) -> Shape:
        return self.conditions, self.column

    @property
    def is_intercept(self) -> bool:
        return not self.conditions and self.column is None

    @property
    def columns(self) -> set[str]:
        """Every column that the term reads."""
        tested = {test.column for test in self.conditions}
        return tested if self.column is None else tested | {self.column}

    def split(self, column: str) -> tuple["Term", "Term"]:
        """The part that reads `column` and the rest, each with a coefficient of 1."""
        own = tuple([test for test in self.conditions if test.column == column])
        others = tuple([test for test in self.conditions if test.column != column])
        if self.column == column:
            return Term(1.0, own, column), Term(1.0, others)
        return Term(1.0, own), Term(1.0, others, self.column)


@dataclass(frozen=True)
class Output:
    """One sum of terms. The intercept, if there is one, comes first."""

    name: str  # "prediction", "q0.9", a class, or "b vs a"
    terms: tuple[Term, ...]
    calibration: float | None = None  # the part of the intercept that calibration added


@dataclass(frozen=True)
class Fit:
    """What fitting one estimator to one set of rows gives."""

    outputs: tuple[Output, ...]
    link: str  # a name in `links.LINKS`
    objective: float | None  # summed over outputs; None for a method that minimises nothing
    gap: float | None  # the worst certified relative distance from the optimum; None for "best found"
    notes: tuple[Note, ...] = ()
    iterations: int = 1
    converged: bool = True  # False if a search stopped at a limit, with more to gain
    chosen: Mapping[str, Any] = field(default_factory=dict)  # options that the fit settled itself, as plain data
    path: tuple[Mapping[str, Any], ...] = ()  # the candidates it chose among, as rows of a table to print
    # In place of terms, for a model that keeps its training rows: plain values and NumPy arrays, by name.
    smoother: Mapping[str, Any] | None = None
    # Of the features in use, in this fit's training rows. Files of format 1 have none, and nor do most groups' fits.
    distributions: Mapping[str, Distribution] = field(default_factory=dict)

    def __post_init__(self) -> None:
        find_link(self.link)

    @property
    def terms(self) -> Iterator[Term]:
        """Of all the outputs."""
        return (term for output in self.outputs for term in output.terms)


def cut_values(terms: Iterable[Term]) -> list[float]:
    """The distinct bounds in the conditions of one column's terms, in rising order."""
    return sorted({float(test.value or 0) for term in terms for test in term.conditions if test.op in ("<=", ">")})


def quantile_name(quantile: float) -> str:
    return f"q{quantile:.12g}"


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
