"""The fairness bound as linear constraints: |mean((z − z̄)·d)| ≤ threshold for each sensitive z (Zafar et al. 2017).

A numeric column is one z, and a gap in it counts as z̄. A text column gives one indicator per level, and a gap is
a level of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linfit.models.class_splits import Split
from linfit.models.errors import DataError
from linfit.models.fairness import Criterion
from linfit.models.problem import Feature
from linfit.models.solvers.arrays import BoolArray, FloatArray
from linfit.models.solvers.constraints import Constraints
from linfit.models.solvers.rows import Block, Rows, weights_of

MAX_GROUPS = 200
_ROUNDING = 1e-14


def counted_classes(criterion: Criterion | None, favourable: int | None, split: Split) -> tuple[int, ...] | None:
    """The classes over whose rows a binary problem takes its means; None for all."""
    if criterion != "equal_opportunity":
        return split.classes
    return tuple(k for k in split.classes or (favourable,) if k is not None and k == favourable)


@dataclass(frozen=True)
class Contrasts:
    """The centred sensitive values. Blocks must carry `sensitive`, and class positions as `y`."""

    features: tuple[Feature, ...]
    classes: tuple[int, ...] | None  # those whose rows count
    means: FloatArray
    total: float  # the weight of the rows that count

    @classmethod
    def learn(cls, rows: Rows, features: tuple[Feature, ...], classes: tuple[int, ...] | None) -> "Contrasts":
        """One pass."""
        for feature in features:
            if len(feature.labels) > MAX_GROUPS:
                raise DataError(
                    f"Sensitive column {feature.name!r} has more than {MAX_GROUPS} groups, which is the limit. "
                    "Merge the small ones."
                )

        def sums(block: Block) -> tuple[Any, ...]:
            values, weights = _values(features, block), _counted_weights(classes, block)
            gaps = np.isnan(values)
            if not gaps.any():
                return weights.sum(), np.full(len(values), weights.sum()), values @ weights
            return weights.sum(), ~gaps @ weights, np.where(gaps, 0.0, values) @ weights

        total, known, summed = rows.sum(sums)
        return cls(features, classes, summed / np.where(known > 0, known, 1.0), float(total) or 1.0)

    def weights(self, block: Block) -> FloatArray:
        """Constraints × rows. Its product with a column, summed over blocks, is that column's covariances."""
        centred = _values(self.features, block) - self.means[:, None]
        centred[np.isnan(centred)] = 0.0
        return centred * (_counted_weights(self.classes, block) / self.total)

    def covariances(self, rows: Rows, scale: FloatArray) -> FloatArray:
        """Constraints × columns, in one pass. `scale` is each column's usual size, by which rounding is judged."""

        def sums(block: Block) -> tuple[Any, ...]:
            weights = self.weights(block)
            with_mean = np.vstack([weights, _counted_weights(self.classes, block) / self.total])
            return block.X.transposed_times(with_mean.T).T, weights.sum(axis=1), np.abs(weights).sum(axis=1)

        products, drift, spread = rows.sum(sums)
        # The weights would add up to zero if z̄ were exact.
        matrix = products[:-1] - np.outer(drift, products[-1])
        # Under a bound of 0, a row of rounding errors would bind as hard as a real one.
        return np.where(np.abs(matrix) > _ROUNDING * np.outer(spread, scale), matrix, 0.0)

    def constraints(self, covariances: FloatArray, threshold: float, free: FloatArray | None = None) -> Constraints:
        """Only `min_ratio` goes below 0, and it needs `free`: the covariances of the fit without a bound.

        Each covariance is then held on the side opposite to its free value, the largest at |threshold|.
        """
        if threshold > 0:
            return Constraints.within(covariances, threshold)
        held = np.zeros(len(covariances))
        if threshold < 0:
            assert free is not None
            held = threshold * free / (np.abs(free).max() or 1.0)
        # A column's indicators add up to 1, so one equality follows from the rest. Rounding would hide that.
        slack = np.where(self._implied(), np.inf, 0.0)
        return Constraints(covariances, held - slack, held + slack)

    def _implied(self) -> BoolArray:
        return np.concatenate(
            [_levels(feature) == 0 if feature.kind == "label" else [False] for feature in self.features]
        )


def _levels(feature: Feature) -> FloatArray:
    """The codes that get an indicator; a gap's is the last. Of two levels, each indicator mirrors the other."""
    count = len(feature.labels) + feature.has_gaps
    return np.arange(1.0 if count == 2 else 0.0, count)


def _values(features: Sequence[Feature], block: Block) -> FloatArray:
    """z for each constraint × row."""
    assert block.sensitive is not None
    parts = []
    for feature, values in zip(features, block.sensitive.T, strict=True):
        if feature.kind == "label":
            codes = np.where(np.isnan(values), len(feature.labels), values) if feature.has_gaps else values
            parts.append(codes == _levels(feature)[:, None])
        else:
            parts.append(values[None])
    return np.concatenate(parts, dtype=float)


def _counted_weights(classes: tuple[int, ...] | None, block: Block) -> FloatArray:
    weights = weights_of(block)
    return weights if classes is None else weights * np.isin(block.y, classes)
