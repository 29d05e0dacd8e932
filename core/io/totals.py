"""Finding the totals rows that reports add to a table."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.cells import Text, floats_of, matches, pick, text_array
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError
from linfit.models.base.frame import Column, Where

_TOTAL = r"(grand |sub-? ?)?(totals?|totaal|totale|totalt)|sum|summe|summa|gesamt|итого|合計|合计|总计"
HOLDS_TOTAL = rf"(?i)(.*\s)?({_TOTAL})([\s:].*)?"
_ROUNDING = 1e-4  # a total is often the sum of numbers with more digits than the file shows
_ROUNDING_OF_FRACTIONS = 2e-3  # as in 33.3, 33.3, 33.3 and 100, where a word marks the total
_ENOUGH_TERMS = 5  # with fewer, a row that no word marks may be the sum by chance, as in 1, 2, 3


def totals_a_column(last_row: Mapping[str, str], tables: Iterable[pa.Table]) -> bool:
    """Whether a number in the last row is the sum of those above it. The tables hold all rows, as text.

    The columns need not be the model's, so their formats are unknown and both decimal marks are tried.
    """
    readings = ((at, mark, _loosely(text_array([field]), mark)) for at, field in last_row.items() for mark in ".,")
    totals = {(at, mark): numbers[0] for at, mark, numbers in readings if numbers.any()}
    tallies, rows = {key: np.zeros(3) for key in totals}, 0
    for table in tables if totals else ():
        rows += table.num_rows
        for at, mark in totals:
            numbers = _loosely(table.column(at).combine_chunks(), mark)
            tallies[at, mark] += numbers.sum(), np.count_nonzero(numbers), np.count_nonzero(numbers % 1)

    def is_sum(total: float, with_total: float, nonzero: float, fractional: float) -> bool:
        # One term among zeros is matched by chance, as in a column of flags.
        has_terms = nonzero > 2 or rows == 2
        rounding = _ROUNDING_OF_FRACTIONS if fractional else _ROUNDING
        return has_terms and abs(with_total - 2 * total) <= rounding * abs(total)

    return any(is_sum(total, *tallies[key]) for key, total in totals.items())


def dwarfs_a_column(last_row: Mapping[str, str], above: pa.Table) -> bool:
    """Whether a number in the last row is far larger than any in a sample of those above it, as a long sum is."""

    for at, field in last_row.items():
        texts = above[at].combine_chunks()
        mark = "," if matches(texts, r".*,(\d\d?|\d{4,})\D*").any() else "."
        total, largest = (np.abs(_loosely(each, mark)).max(initial=0) for each in (text_array([field]), texts))
        if total > 10 * largest > 0:
            return True
    return False


def _loosely(texts: pa.Array, mark: str) -> FloatArray:
    """The numbers among the texts, without their currency signs and marks between thousands."""
    signed = pc.replace_substring_regex(texts, "[(−]", "-")
    bare = pc.replace_substring(pc.replace_substring_regex(signed, rf"[^-\pL\d/:{mark}]", ""), mark, ".")
    return floats_of(pick(bare, matches(bare, r"-?(\d{1,99}\.?\d*|\.\d+)([eE]-?\d\d?)?")))


def refuse_sums(columns: Mapping[str, Column], texts: Sequence[Text], rows: range, where: Where) -> None:
    """Refuse a file, which takes up `rows`, if a row in it adds up others."""
    numbers = [column.values[rows.start : rows.stop] for column in columns.values() if column.kind == "number"]
    found = _marked_sum(numbers, texts, rows)
    if found is None and _ends_in_sums(numbers):
        found = len(rows) - 1
    if found is not None:
        raise DataError(
            f"{where(rows[found])}: this looks like a totals row, as it adds up other rows. Remove the line."
        )


@np.errstate(over="ignore", invalid="ignore")
def _is_sum(total: float, terms: FloatArray, least: int) -> bool:
    if not total or np.isnan(total) or not abs(np.nansum(terms) - total) <= _ROUNDING * abs(total):
        return False
    return bool(np.count_nonzero(np.nan_to_num(terms)) >= least and abs(total) > np.nanmax(np.abs(terms)))


def _marked_sum(numbers: list[FloatArray], texts: Sequence[Text], rows: range) -> int | None:
    """A row with a word such as Total, that adds up those since the last such row, or up to the next."""
    for text in texts:
        is_word = matches(text.distinct, HOLDS_TOTAL)
        if not is_word.any():
            continue
        marked = np.flatnonzero(is_word[text.codes[rows.start : rows.stop]]).tolist()
        edges = [-1, *marked[:3], *(marked[3:4] or [len(rows)])]
        for before, row, after in zip(edges, edges[1:], edges[2:], strict=False):
            for block in (slice(before + 1, row), slice(row + 1, after)):
                sums = [_is_sum(values[row], values[block], 2) for values in numbers]
                if 2 * sum(sums) >= len(sums) > 0:
                    return row
    return None


def _ends_in_sums(numbers: list[FloatArray]) -> bool:
    """Whether every number in the last row is the sum of its column."""
    filled = [values for values in numbers if len(values) and not np.isnan(values[-1])]
    least = _ENOUGH_TERMS if len(filled) > 1 else 2 * _ENOUGH_TERMS
    return bool(filled) and all(_is_sum(values[-1], values[:-1], least) for values in filled)
