"""Numbers that name things and do not measure them. The reader already leaves out identifiers made of text."""

import re
from typing import Literal

import numpy as np

from linfit.models.frame import Column

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|key)|(row[\W_]?)?(index|idx|no|nr|#)|row|unnamed: 0)|.*[a-z](Id|ID)")
_MIN_COUNTER_ROWS = 10
_MAX_CODES = 100
_YEARS = (1500, 2200)
_LONG_NUMBER = 1e12


def identifier_sort(name: str, column: Column) -> Literal["identifier", "row counter", "code"] | None:
    """A code, such as a shop's number, recurs, and so can serve as a label."""
    values = column.values[~column.gaps()]
    if column.kind != "number" or len(values) < 2 or (values != np.floor(values)).any():
        return None
    distinct = len(np.unique(values))
    if _ID_NAME.fullmatch(name):
        return "code" if distinct <= min(_MAX_CODES, len(values) / 2) else "identifier"
    if distinct < max(len(values), _MIN_COUNTER_ROWS):
        return None
    low, high = values.min(), values.max()
    are_years = _YEARS[0] <= low and high <= _YEARS[1]
    if high == low + distinct - 1 and not are_years:
        return "row counter"
    return "identifier" if low >= _LONG_NUMBER and high < 10 * low else None
