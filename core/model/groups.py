"""Splitting rows by the `by` columns."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from linfit.models.frame import GAP, Frame
from linfit.models.solvers.arrays import IntArray

# One label for each `by` column; None for an empty cell.
GroupKey = tuple[str | None, ...]

# A smaller group gets no model of its own.
MIN_GROUP_ROWS = 30


def split_rows(frame: Frame, names: Sequence[str]) -> dict[GroupKey, IntArray]:
    """The rows of each combination of labels that occurs, in row order."""
    if not frame.rows:
        return {}
    columns = [frame[name] for name in names]
    # Narrow codes take NumPy's radix sort.
    order = np.lexsort([(c.values + 1).astype(np.min_scalar_type(len(c.labels))) for c in columns])
    changes = np.any([np.diff(column.values[order]) for column in columns], axis=0)
    bounds = [0, *(np.flatnonzero(changes) + 1).tolist(), frame.rows]
    firsts = order[bounds[:-1]]
    labels = ([None if code == GAP else c.labels[code] for code in c.values[firsts].tolist()] for c in columns)
    return {
        key: order[start:stop] for key, (start, stop) in zip(zip(*labels, strict=True), pairwise(bounds), strict=True)
    }


def group_text(key: Sequence[str | None]) -> str:
    return ", ".join("(missing)" if label is None else label for label in key)
