"""From the sums of terms to the columns that `predict` writes."""

from collections.abc import Sequence
from itertools import combinations

from linfit.export.sql.dialects import Dialect
from linfit.export.sql.stages import Stage
from linfit.export.sql.syntax import CELL, Names, case, chain
from linfit.model.model import Model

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
