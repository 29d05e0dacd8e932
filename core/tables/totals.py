"""Totals rows, which parse as well as any other and would pass for data."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from linfit.models.errors import DataError
from linfit.models.frame import Column
from linfit.models.solvers.arrays import FloatArray
from linfit.tables.arrow import matches
from linfit.tables.cells import Text
from linfit.tables.records import Records

_WORD = r"(grand |sub-? ?)?(totals?|totaal|totale|totalt)|sum|summe|summa|gesamt|итого|合計|合计|总计"
_ADVICE = "Remove the line."
_ROUNDING = 1e-4  # a total is often the sum of numbers with more digits than the file shows
_ENOUGH_TERMS = 5  # with fewer, a row that no word marks may be the sum by chance, as in 1, 2, 3


def refuse_named_total(
    last_row: Mapping[str, str], records: Records, is_label: Callable[[str, str], bool], place: str
) -> None:
    """Refuse a file whose last row is called Total, unless the rows before it use that word too."""
    for name, field in last_row.items():
        is_word = re.fullmatch(rf"({_WORD}) ?:?", field, re.IGNORECASE)
        if is_word and not is_label(name, field) and records.data.tobytes().count(field.encode()) == 1:
            advice = f"If {field!r} is an ordinary label, move the row up, or list {name!r} under data.categorical."
            raise DataError(f"{place}: {field!r} marks a totals row. {_ADVICE} {advice}")


def refuse_sums(columns: Mapping[str, Column], texts: Sequence[Text], rows: range, where: Callable[[int], str]) -> None:
    """Refuse a file, which takes up `rows`, if a row in it adds up others."""
    numbers = [column.values[rows.start : rows.stop] for column in columns.values() if column.kind == "number"]
    found = _marked_sum(numbers, texts, rows)
    if found is None and _ends_in_sums(numbers):
        found = len(rows) - 1
    if found is not None:
        raise DataError(f"{where(rows[found])}: this looks like a totals row, as it adds up other rows. {_ADVICE}")


@np.errstate(over="ignore", invalid="ignore")
def _is_sum(total: float, terms: FloatArray, least: int) -> bool:
    if not total or np.isnan(total) or not abs(np.nansum(terms) - total) <= _ROUNDING * abs(total):
        return False
    return bool(np.count_nonzero(np.nan_to_num(terms)) >= least and abs(total) > np.nanmax(np.abs(terms)))


def _marked_sum(numbers: list[FloatArray], texts: Sequence[Text], rows: range) -> int | None:
    """A row with a word such as Total, that adds up those since the last such row, or up to the next."""
    for text in texts:
        is_word = matches(text.distinct, rf"(?i)(.*\s)?({_WORD})([\s:].*)?")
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
