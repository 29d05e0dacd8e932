"""A fairness bound, shared by the fair classifiers and the logistic rules: its options and its linear constraints.

The bound is |mean((z − z̄)·d)| ≤ threshold for each sensitive z and log-odds d (Zafar et al. 2017).

A numeric column is one z, and a missing value in it counts as z̄. A categorical column gives one indicator per
level, and missing is a level of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.encoder import Feature
from linfit.models.base.errors import DataError
from linfit.models.base.estimator import Options
from linfit.models.base.families import LOGISTIC, Family
from linfit.models.base.options import Option, OptionError
from linfit.models.class_splits import Split
from linfit.models.group_rates import Criterion
from linfit.models.solvers.qp import Constraints
from linfit.models.solvers.rows import Block, Rows, weights_of

MAX_GROUPS = 200
_ROUNDING = 1e-14


@dataclass(frozen=True, kw_only=True)
class FairnessOptions(Options):
    covariance_threshold: Annotated[
        float | Literal["unset"] | None,
        Option("Bound on the covariance of each sensitive column with the log-odds; null for none.", ge=0),
    ] = "unset"
    min_ratio: Annotated[
        float | None,
        Option("In place of a threshold: the lowest group's rate over the highest's must reach this.", gt=0, le=1),
    ] = None
    sensitive_cols: Annotated[
        tuple[int | str, ...] | None,
        Option("The sensitive columns, by name or by position among the features."),
    ] = None
    train_sensitive_cols: Annotated[bool, Option("Use the sensitive columns as features too.")] = False
    positive_target: Annotated[str | None, Option("The target's label for the favourable outcome.")] = None

    def family(self) -> Family:
        return LOGISTIC

    def criterion(self) -> Criterion | None:
        """Which rates the bound is about."""
        return None

    @property
    def threshold(self) -> float | None:
        """The covariance bound that was given, if any."""
        return None if isinstance(self.covariance_threshold, str) else self.covariance_threshold

    @property
    def is_bounded(self) -> bool:
        return self.threshold is not None or self.min_ratio is not None

    def __post_init__(self) -> None:
        bound = "covariance_threshold" if self.min_ratio is None else "min_ratio"
        if self.criterion() is None:
            if self.is_bounded:
                raise OptionError(bound, "needs fairness: demographic_parity or equal_opportunity.")
            return
        if self.covariance_threshold == "unset" and self.min_ratio is None:
            raise OptionError(
                bound, "or min_ratio is required. Give one, such as min_ratio 0.8, or a threshold of null for no bound."
            )
        if self.threshold is not None and self.min_ratio is not None:
            raise OptionError(bound, "chooses covariance_threshold, so give only one of the two.")
        if self.is_bounded and not self.sensitive_cols:
            raise OptionError("sensitive_cols", f"is required with {bound}. Name the columns that it is about.")
        if self.criterion() == "equal_opportunity" and self.positive_target is None:
            raise OptionError("positive_target", "is required for equal opportunity. Give the favourable label.")

    def favourable(self, classes: Sequence[str]) -> int | None:
        """The position of the favourable class, or None where it is neither given, plain nor needed.

        Training has spelt `positive_target` as `classes` spell it.
        """
        if (label := self.positive_target or plainly_favourable(classes)) is not None:
            return classes.index(label)
        if self.min_ratio is not None:
            raise OptionError(
                "positive_target",
                "is required with min_ratio: give the label of the favourable outcome. "
                "A ratio of refusals can pass where the ratio of approvals fails.",
            )
        return None


@dataclass(frozen=True, kw_only=True)
class OptionalFairness(FairnessOptions):
    """For a classifier that is not fair by its nature."""

    fairness: Annotated[Criterion | None, Option("Which rates to bound, across the groups of sensitive_cols.")] = None

    def criterion(self) -> Criterion | None:
        return self.fairness


def plainly_favourable(classes: Sequence[str]) -> str | None:
    """Of 0 and 1, or of false and true, the second."""
    by_word = {label.casefold(): label for label in classes}
    is_yes_or_no = len(classes) == 2 and by_word.keys() in ({"0", "1"}, {"false", "true"})
    return by_word[max(by_word)] if is_yes_or_no else None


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
            if len(feature.levels) > MAX_GROUPS:
                raise DataError(
                    f"Sensitive column {feature.name!r} has more than {MAX_GROUPS} groups, which is the limit. "
                    "Merge the small ones."
                )

        def sums(block: Block) -> tuple[Any, ...]:
            values, weights = _values(features, block), _counted_weights(classes, block)
            missing = np.isnan(values)
            if not missing.any():
                return weights.sum(), np.full(len(values), weights.sum()), values @ weights
            return weights.sum(), ~missing @ weights, np.where(missing, 0.0, values) @ weights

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
            [_levels(feature) == 0 if feature.kind == "categorical" else [False] for feature in self.features]
        )


def _levels(feature: Feature) -> FloatArray:
    """The codes that get an indicator; missing is the last. Of two levels, each indicator mirrors the other."""
    count = len(feature.levels) + feature.has_missing
    return np.arange(1.0 if count == 2 else 0.0, count)


def _values(features: Sequence[Feature], block: Block) -> FloatArray:
    """z for each constraint × row."""
    assert block.sensitive is not None
    parts = []
    for feature, values in zip(features, block.sensitive.T, strict=True):
        if feature.kind == "categorical":
            codes = np.where(np.isnan(values), len(feature.levels), values) if feature.has_missing else values
            parts.append(codes == _levels(feature)[:, None])
        else:
            parts.append(values[None])
    return np.concatenate(parts, dtype=float)


def _counted_weights(classes: tuple[int, ...] | None, block: Block) -> FloatArray:
    weights = weights_of(block)
    return weights if classes is None else weights * np.isin(block.y, classes)
