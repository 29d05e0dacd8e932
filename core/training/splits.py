"""Choosing which rows to fit and which to hold out."""

from dataclasses import dataclass

import numpy as np

from linfit.config.keys import Validation
from linfit.model.roles import Roles
from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.errors import DataError, counted
from linfit.models.base.frame import Frame

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Splits:
    """Each row's segment. A split tests one segment, and fits the others, or only the earlier ones if `in_time`."""

    segments: IntArray
    tested: range
    in_time: bool
    method: str

    def rows(self, segment: int) -> tuple[IntArray, IntArray]:
        fitted = self.segments < segment if self.in_time else self.segments != segment
        return np.flatnonzero(fitted), np.flatnonzero(self.segments == segment)


def make_splits(frame: Frame, roles: Roles, validation: Validation, seed: int) -> Splits:
    in_time = roles.time is not None
    if validation.holdout is not None:
        method = f"{'the latest' if in_time else 'a random'} {validation.holdout:.0%} held out"
        held = hold_out(frame, roles, validation.holdout, seed)
        return Splits(held.astype(np.int32), range(1, 2), in_time, method)
    folds = validation.folds or DEFAULT_FOLDS
    if roles.time is not None:
        # The first segment has no past to learn from, so it is only ever fitted.
        segments = _time_segments(frame[roles.time].values, np.arange(1, folds + 1) / (folds + 1), roles.time)
        return Splits(segments, range(1, folds + 1), True, f"{folds} rolling splits by {roles.time}")
    if frame.rows < folds:
        raise DataError(f"{counted(frame.rows, 'row')} cannot be split into {folds} folds. Lower validation.folds.")
    segments = np.empty(frame.rows, dtype=np.int32)
    segments[_dealing_order(frame, roles, seed)] = np.arange(frame.rows) % folds
    return Splits(segments, range(folds), False, f"{folds} folds")


def hold_out(frame: Frame, roles: Roles, share: float, seed: int) -> BoolArray:
    """About `share` of the rows: the latest if there is a time column, and otherwise at random."""
    if roles.time is not None:
        return _time_segments(frame[roles.time].values, np.array([1 - share]), roles.time) == 1
    count = round(share * frame.rows)
    if not 0 < count < frame.rows:
        raise DataError(f"{counted(frame.rows, 'row')} are too few to hold out {share:.0%} and fit the rest.")
    held = np.zeros(frame.rows, dtype=bool)
    held[_dealing_order(frame, roles, seed)[((np.arange(count) + 0.5) * frame.rows / count).astype(np.intp)]] = True
    return held


def _dealing_order(frame: Frame, roles: Roles, seed: int) -> IntArray:
    """The rows shuffled, but class by class, so that dealing them out gives each part its share of every class."""
    order = np.random.default_rng(seed).permutation(frame.rows)
    if not roles.classes:
        return order
    return order[np.argsort(frame[roles.target].positions_in(roles.classes)[order], kind="stable")]


def _time_segments(times: FloatArray, shares: FloatArray, name: str) -> IntArray:
    """Cut near each of the rising `shares` of the rows. Rows of one time stay together."""
    distinct, positions, counts = np.unique(times, return_inverse=True, return_counts=True)
    if len(distinct) <= len(shares):
        raise DataError(
            f"Column {name!r} has only {counted(len(distinct), 'distinct time')} in the rows to split, "
            f"and {len(shares) + 1} are needed. Use fewer folds, or a finer time column."
        )
    cuts = np.searchsorted(np.cumsum(counts) - counts / 2, shares * len(times))
    # Every segment keeps at least one time, however uneven their rows.
    steps = np.arange(len(shares))
    cuts = np.maximum.accumulate(np.clip(cuts - steps, 1, len(distinct) - len(shares))) + steps
    return np.searchsorted(cuts, positions, side="right")
