"""Everything learned from one set of training rows, and predicting with it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from linfit.model.roles import GroupKey, Roles, split_rows
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.frame import Frame
from linfit.models.base.scores import apply_link, scores
from linfit.models.base.terms import Fill, Fit

A = TypeVar("A", bound=np.ndarray)


@dataclass(frozen=True)
class Predictor:
    roles: Roles
    fill: Fill
    pooled: Fit  # fitted to all rows; the only fit when there is no `by`
    groups: Mapping[GroupKey, Fit] = field(default_factory=dict)
    baseline: tuple[float, ...] = ()  # the best constant prediction, shaped like a row of `predict`

    @property
    def fits(self) -> dict[GroupKey | None, Fit]:
        """Every fit, with the pooled one last, under None."""
        return {**self.groups, None: self.pooled}  # type: ignore[dict-item]

    def assign(self, frame: Frame) -> Iterator[tuple[GroupKey | None, IntArray | slice]]:
        """Each key of `fits` with the rows that it serves."""
        if not self.groups or not frame.rows:
            yield None, slice(None)
            return
        others = []
        for key, rows in split_rows(frame, self.roles.by).items():
            if key in self.groups:
                yield key, rows
            else:
                others.append(rows)
        if others:
            yield None, np.concatenate(others)

    def per_row(self, frame: Frame, function: Callable[[Fit, Frame], A]) -> A:
        """`function` of each fit and the rows that it serves, put back in row order."""
        features = Frame({name: frame[name] for name in self.roles.features}, frame.rows)
        fits = self.fits
        parts = [(rows, function(fits[key], features.take(rows))) for key, rows in self.assign(frame)]
        first = parts[0][1]
        if isinstance(parts[0][0], slice):
            return first
        whole = np.empty_like(first, shape=(frame.rows, *first.shape[1:]))
        for rows, part in parts:
            whole[rows] = part
        return whole

    def scores(self, frame: Frame) -> FloatArray:
        """Rows × outputs: the sums of the terms."""
        return self.per_row(frame, lambda fit, rows: scores(fit, rows, self.fill))

    def predict(self, frame: Frame) -> FloatArray:
        """Rows × predictions (one, or one for each quantile), or rows × class probabilities."""
        return apply_link(self.pooled.link, self.scores(frame))
