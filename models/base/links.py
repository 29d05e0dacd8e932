"""Links: how a row's sums of terms become its predictions, in NumPy, in SQL and in words."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import combinations
from typing import ClassVar, Protocol

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError, listed

# exp() is an error in some engines beyond about ±709, and within this of its limit a probability is 1e-304.
_MAX_EXPONENT = 700


class SqlWriter(Protocol):
    """What a link needs from the query that it ends. Each dialect spells these its own way."""

    def smallest(self, values: Sequence[str]) -> str: ...

    def largest(self, values: Sequence[str]) -> str: ...

    def added(self, values: Sequence[str]) -> str: ...

    def in_order(self, values: Sequence[str]) -> list[str]: ...

    def stage(self, name: str, purpose: str, stem: str, values: Sequence[str], also: Sequence[str] = ()) -> list[str]:
        """Add a subquery of `values`, which passes on the columns in `also`. Returns the names of the values."""
        ...


class Sums(Protocol):
    """Each output's sum of terms, for all rows. They may be worked out one at a time, as they are asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, output: int, /) -> FloatArray: ...


class Link(ABC):
    # What a row's sum is, with {target} and, for two classes, {positive} to fill in.
    meaning: ClassVar[str]
    # What a term's effect is an effect on, likewise.
    scale: ClassVar[str] = "{target}"

    @abstractmethod
    def apply(self, sums: Sums) -> FloatArray:
        """Rows × predictions, or rows × class probabilities."""

    @abstractmethod
    def sql(self, sums: Sequence[str], writer: SqlWriter) -> list[str]:
        """An expression for each column of `apply`."""


class Identity(Link):
    meaning = "the predicted {target}."

    def apply(self, sums: Sums) -> FloatArray:
        return stacked(sums)

    def sql(self, sums: Sequence[str], writer: SqlWriter) -> list[str]:
        return list(sums)


class Log(Link):
    meaning = "the logarithm of the predicted {target}."
    scale = "the logarithm of {target}"

    def apply(self, sums: Sums) -> FloatArray:
        return np.exp(stacked(sums))

    def sql(self, sums: Sequence[str], writer: SqlWriter) -> list[str]:
        # An overflow is left to fail, as it does in `predict`.
        return [f"exp({writer.largest([total, f'-{_MAX_EXPONENT}'])})" for total in sums]


class Sorted(Link):
    """One output for each quantile, in rising order."""

    meaning = "that quantile of {target}. A row's quantiles are then sorted, so that they never cross."

    def apply(self, sums: Sums) -> FloatArray:
        return np.sort(stacked(sums), axis=1)

    def sql(self, sums: Sequence[str], writer: SqlWriter) -> list[str]:
        return writer.in_order(sums)


class OneAgainstOne(Link):
    """One output for each pair of classes (i, j), in the order of `combinations`: the log-odds of j against i."""

    meaning = (
        "the log-odds within that pair. A class's probability is the sum of its own over the pairs, "
        "divided by the number of pairs."
    )
    scale = "the log-odds of {target}"

    def apply(self, sums: Sums) -> FloatArray:
        # 100 classes make 4,950 pairs, so only one pair's sums are held at a time.
        classes = _classes_behind(len(sums))
        shares = np.zeros((classes, len(odds := sums[0])))
        for pair, (first, second) in enumerate(combinations(range(classes), 2)):
            odds = sums[pair] if pair else odds
            shares[first] += _logistic(-odds)
            shares[second] += _logistic(odds)
        return np.divide(shares.T, len(sums), order="C")

    def sql(self, sums: Sequence[str], writer: SqlWriter) -> list[str]:
        classes = _classes_behind(len(sums))
        shares: list[list[str]] = [[] for _ in range(classes)]
        for odds, (first, second) in zip(sums, combinations(range(classes), 2), strict=True):
            bounded = writer.smallest([writer.largest([odds, f"-{_MAX_EXPONENT}"]), str(_MAX_EXPONENT)])
            shares[first].append(f"1 / (1 + exp({bounded}))")
            shares[second].append(f"1 / (1 + exp(-{bounded}))")
        totals = [writer.added(parts) for parts in shares]
        return totals if classes == 2 else [f"({total}) / {len(sums)}" for total in totals]


class Logit(OneAgainstOne):
    """Two classes are the case of one pair."""

    meaning = "the log-odds that {target} is {positive}: its probability is 1 / (1 + exp(-sum))."
    scale = "the log-odds that {target} is {positive}"


class OneAgainstRest(Link):
    """One output for each class. It goes by logarithms, since every class's own probability may underflow."""

    meaning = "the log-odds of that class. The values 1 / (1 + exp(-sum)) are then scaled to add up to 1."
    scale = "the log-odds of {target}"

    def apply(self, sums: Sums) -> FloatArray:
        logs = -np.logaddexp(0.0, -stacked(sums))
        shares = np.exp(logs - logs.max(axis=1, keepdims=True))
        return shares / shares.sum(axis=1, keepdims=True)

    def sql(self, sums: Sequence[str], writer: SqlWriter) -> list[str]:
        def log_logistic(odds: str) -> str:
            # Beyond these, ln(1 + x) equals x, or ln(x), to the last digit that matters.
            high = f"-exp(-{writer.smallest([odds, str(_MAX_EXPONENT)])})"
            return f"CASE WHEN {odds} > 20 THEN {high} WHEN {odds} < -40 THEN {odds} ELSE -ln(1 + exp(-{odds})) END"

        logs = writer.stage("logs", "The logarithm of 1 / (1 + exp(-sum)).", "log", [log_logistic(s) for s in sums])
        (top,) = writer.stage("tops", "", "top", [writer.largest(logs)], also=logs)
        relative = [f"exp({writer.largest([f'{log} - {top}', f'-{_MAX_EXPONENT}'])})" for log in logs]
        shares = writer.stage("shares", "Each class against the likeliest.", "share", relative)
        (total,) = writer.stage("totals", "", "total", [writer.added(shares)], also=shares)
        return [f"{share} / {total}" for share in shares]


# By the names that model files and `explain --format json` use.
LINKS: dict[str, Link] = {
    "identity": Identity(),
    "log": Log(),
    "sorted": Sorted(),
    "logistic": Logit(),
    "ovr": OneAgainstRest(),
    "ovo": OneAgainstOne(),
}


def find_link(name: str) -> Link:
    if name not in LINKS:
        raise DataError(f"the link {name!r} is unknown; this linfit has {listed(LINKS)}. Upgrade linfit")
    return LINKS[name]


def stacked(sums: Sums) -> FloatArray:
    """Rows × outputs."""
    return np.column_stack([sums[output] for output in range(len(sums))])


def _classes_behind(pairs: int) -> int:
    return math.isqrt(2 * pairs) + 1


def _logistic(values: FloatArray) -> FloatArray:
    with np.errstate(over="ignore"):
        return 1.0 / (1.0 + np.exp(-values))
