"""Names for array types, and a quick order statistic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


def ranked(values: FloatArray, share: float) -> float:
    """The value that has this share of the others below it: far quicker than `np.quantile`."""
    rank = int(share * (len(values) - 1) + 0.5)
    return float(np.partition(values, rank)[rank])
