"""Choosing which rows to fit and which to hold out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from linfit.config.keys import Validation
from linfit.model.roles import Roles
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.errors import DataError, Note, counted
from linfit.models.base.folds import deal, dealing_order, find_units, stretches
from linfit.models.base.frame import Frame

DEFAULT_FOLDS = 5
# Order matters where knowing a row's stretch of time explains this share of the target's variance.
_TELLING_SHARE = 0.05


@dataclass(frozen=True)
class Splits:
    """Each row's segment. A split tests one segment, and fits the others, or only the earlier ones if `in_time`."""

    segments: IntArray
    tested: range
    in_time: bool
    method: str
    notes: tuple[Note, ...] = ()

    def rows(self, segment: int) -> tuple[IntArray, IntArray]:
        fitted = self.segments < segment if self.in_time else self.segments != segment
        return np.flatnonzero(fitted), np.flatnonzero(self.segments == segment)


def make_splits(frame: Frame, roles: Roles, validation: Validation, seed: int) -> Splits:
    folds, share = validation.folds or DEFAULT_FOLDS, validation.holdout
    if (time := roles.time) is None:
        return _shuffled(frame, roles, folds, share, seed)
    times = frame[time].values
    if share is not None:
        segments = _time_segments(times, np.array([1 - share]), time)
        return Splits(segments, range(1, 2), True, f"the latest {share:.0%} held out")
    # The first segment has no past to learn from, so it is only ever fitted.
    method = f"{folds} rolling splits by {time}"
    if (horizon := validation.horizon) is None:
        segments = _time_segments(times, np.arange(1, folds + 1) / (folds + 1), time)
    else:
        segments = _latest_windows(times, folds, horizon, time)
        unit = "" if frame[time].kind != "date" else " day" if horizon == 1 else " days"
        method += f", each {horizon:g}{unit} ahead"
    return Splits(segments, range(1, folds + 1), True, method)


def calibration_splits(frame: Frame, roles: Roles, folds: int, seed: int) -> Splits:
    """In time, short steps through the later half: the saved model has seen any drift that a long step would miss."""
    if roles.time is None:
        return _shuffled(frame, roles, folds, None, seed, at_most=True)
    times = frame[roles.time].values
    steps = max(1, min(DEFAULT_FOLDS, len(np.unique(times)) // 2))
    segments = _time_segments(times, 0.5 + np.arange(steps) / (2 * steps), roles.time)
    return Splits(segments, range(1, steps + 1), True, "")


def _shuffled(frame: Frame, roles: Roles, folds: int, share: float | None, seed: int, at_most: bool = False) -> Splits:
    found = find_units(frame, roles.inputs, roles.target, roles.group)
    units = np.arange(frame.rows) if found is None else found
    count = int(units.max()) + 1
    folds = max(2, min(folds, count)) if at_most else folds
    strata = frame[roles.target].positions_in(roles.classes) if roles.classes else None
    size = f"{counted(count, 'value')} of {roles.group}" if roles.group else counted(count, "row")
    together = "" if found is None else f", keeping {f'each {roles.group}' if roles.group else 'copies'} together"
    copies = Note(f"Validation keeps copies of a row together: the {frame.rows:,} rows count as {count:,}.")
    notes = (copies,) if found is not None and not roles.group and count < 0.99 * frame.rows else ()
    if share is None:
        if count < folds:
            raise DataError(f"{size} cannot be split into {folds} folds. Lower validation.folds.")
        return Splits(deal(units, folds, seed, strata), range(folds), False, f"{folds} folds{together}", notes)
    if not 0 < (taken := round(share * count)) < count:
        raise DataError(f"{size} are too few to hold out {share:.0%} and fit the rest.")
    held = np.zeros(count, dtype=np.intp)
    held[dealing_order(units, seed, strata)[((np.arange(taken) + 0.5) * count / taken).astype(np.intp)]] = 1
    return Splits(held[units], range(1, 2), False, f"a random {share:.0%} held out{together}", notes)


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


def _latest_windows(times: FloatArray, count: int, horizon: float, name: str) -> IntArray:
    """Each window ends at the last time before the next one, so none is empty."""
    distinct = np.unique(times)
    cuts = [len(distinct)]
    for _ in range(count):
        # The margin is for hours, which are inexact fractions of a day.
        cuts.append(int(distinct.searchsorted(distinct[cuts[-1] - 1] - horizon * (1 - 1e-7), "right")))
        if not cuts[-1]:
            raise DataError(
                f"Column {name!r} spans {distinct[-1] - distinct[0]:g}, so {count} windows of {horizon:g} leave no "
                "earlier rows to fit. Lower validation.horizon or validation.folds."
            )
    return distinct[cuts[:0:-1]].searchsorted(times, "right")


def telling_date(frame: Frame, target: str, dates: Iterable[str], by: Sequence[str] = ()) -> str | None:
    """The date whose neighbouring rows most give the target away, if any does. Then a shuffled split flatters.

    It is an analysis of variance over stretches of time, of the target's ranks or of having its commonest class,
    apart from the level of each group of `by`.
    """
    shares = {}
    for name in dates:
        rows = np.flatnonzero(~frame[name].missing() & ~frame[target].missing())
        if len(rows) < 30:
            continue
        y = frame[target].values[rows]
        is_class = frame[target].kind == "categorical"
        y = 1.0 * (y == np.bincount(y).argmax() if is_class else np.sort(y).searchsorted(y))
        for codes in (frame[column].values[rows] + 1 for column in by):
            y -= np.bincount(codes, y)[codes] / np.bincount(codes)[codes]
        y -= y.mean()
        parts = stretches(frame[name].values[rows], min(len(rows) // 10, 50))
        if (freedom := int(parts.max())) and y.any():
            share = (np.bincount(parts, y) ** 2 / np.bincount(parts)).sum() / (y @ y)
            # Chance gives (freedom ± √(2·freedom)) / rows.
            if share > max(_TELLING_SHARE * len(rows), 5 * (2 * freedom) ** 0.5) / len(rows) + freedom / len(rows):
                shares[name] = share
    return max(shares, key=shares.__getitem__, default=None)
