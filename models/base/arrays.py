"""Names for array types, and order statistics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


def in_rising_order(values: FloatArray, weights: FloatArray | None) -> tuple[FloatArray, FloatArray | None]:
    """The values that are not missing, with their weights."""
    if weights is None:
        values = np.sort(values)
    else:
        order = values.argsort()
        values, weights = values[order], weights[order]
    count = values.searchsorted(np.nan)
    return values[:count], None if weights is None else weights[:count]


def ranked(values: FloatArray, share: float) -> float:
    """The value that has this share of the others below it: far quicker than `np.quantile`."""
    rank = int(share * (len(values) - 1) + 0.5)
    return float(np.partition(values, rank)[rank])
