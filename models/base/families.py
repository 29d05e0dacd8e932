"""Families: all that linfit knows about a loss, in one class each. No loss is ever negative.

A score is a row's sum of terms, before the link: the linear predictor.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.terms import quantile_name

# Each row's loss, and its slope and curvature in the score, as new arrays.
Derivatives = tuple[FloatArray, FloatArray, FloatArray]


@dataclass(frozen=True)
class Units:
    """The way back from a standardised target: a score is centre + size × score, and a loss is `loss` × loss."""

    centre: float = 0.0
    size: float = 1.0
    loss: float = 1.0


@dataclass(frozen=True)
class Family:
    """A loss with a continuous slope needs `derivatives`, `curvature_kept` and `in_cvxpy`; the rest have defaults."""

    link: ClassVar[str] = "identity"  # a name in `links.LINKS`
    # Under this share of the constant model's objective a fit is nearly perfect, and its gap is relative to that.
    nearly_perfect: ClassVar[float] = 1e-10
    # Whether the slope is linear in the target, so that rows with one score act as one row with their mean target.
    averages_target: ClassVar[bool] = False
    # Why `sides` can leave a fit without a minimum.
    no_minimum: ClassVar[str] = ""

    @property
    def targets(self) -> str:
        """Those that `accepts` lets through, to follow "must be"."""
        return "a number"

    def accepts(self, y: FloatArray) -> BoolArray:
        return np.isfinite(y)

    def sides(self, y: FloatArray) -> list[BoolArray]:
        """Sets of rows. Without a penalty, an indicator that misses one of them has no finite best coefficient."""
        return []

    def outputs(self) -> dict[str, "Family"]:
        """The sums of terms that a model of this family has, by name, each with its own loss."""
        return {"prediction": self}

    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        raise NotImplementedError

    def losses(self, y: FloatArray, score: FloatArray) -> FloatArray:
        return self.derivatives(y, score)[0]

    def curvature_kept(self, shift: float) -> float:
        """The share of a row's curvature that the certificate may count on, once its score has moved this far."""
        raise NotImplementedError

    def in_cvxpy(self, cp: Any, y: FloatArray, score: Any, unit: float) -> Any:
        """Each row's loss over `unit`, as an expression of the module `cp`."""
        raise NotImplementedError

    def constant(self, mean: float) -> float:
        """The score that predicts this mean. Solvers start from it."""
        return mean

    def best_constant(self, y: FloatArray, weights: FloatArray | None) -> float:
        """The one score with the least loss."""
        return self.constant(float(y.sum() / len(y) if weights is None else np.average(y, weights=weights)))

    def standardized(self, y: FloatArray, weights: FloatArray) -> tuple[FloatArray, Units]:
        """The target free of its units, and the way back."""
        return y, Units()

    @property
    def metrics(self) -> tuple[str, ...]:
        """Its own metrics, beside those of every regression or classification. `tune` goes by the first."""
        return ()

    def measures(self, y: FloatArray, predictions: FloatArray) -> dict[str, np.ndarray]:
        """Each row's value of those metrics that are means, from rows × predictions."""
        return {}

    @property
    def point_prediction(self) -> int | None:
        """Which of its predictions is of the value itself, and so has an R²."""
        return 0


_EXPECTILE_STEPS = 50


@dataclass(frozen=True)
class Imbalanced(Family):
    """½·s·(y − score)², where s is the factor for an overestimate and 1 otherwise."""

    overestimation_punishment_factor: float = 1.0

    @property
    def is_even(self) -> bool:
        return self.overestimation_punishment_factor == 1

    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        excess = score - y
        curvatures = np.array([1.0, self.overestimation_punishment_factor]).take((excess > 0).astype(np.intp))
        slopes = curvatures * excess
        excess *= slopes
        excess *= 0.5
        return excess, slopes, curvatures

    def curvature_kept(self, shift: float) -> float:
        # This holds at any distance, which makes the certificate a strict bound.
        return min(self.overestimation_punishment_factor, 1 / self.overestimation_punishment_factor)

    def in_cvxpy(self, cp: Any, y: FloatArray, score: Any, unit: float) -> Any:
        excess = (score - y) / np.sqrt(2 * unit)
        return self.overestimation_punishment_factor * cp.square(cp.pos(excess)) + cp.square(cp.neg(excess))

    def best_constant(self, y: FloatArray, weights: FloatArray | None) -> float:
        """The expectile. Reweighting is Newton's method on this loss, and ends when no row changes side."""
        mean = level = super().best_constant(y, weights)
        extra, previous = self.overestimation_punishment_factor - 1, None
        total, shortfalls = len(y) if weights is None else float(weights.sum()), np.empty(len(y))
        for _ in range(0 if self.is_even else _EXPECTILE_STEPS):
            below = y < level
            if (count := int(np.count_nonzero(below))) == previous:
                break
            previous = count
            np.subtract(np.minimum(y, level, out=shortfalls), level, out=shortfalls)
            if weights is None:
                weight, shortfall = float(count), float(shortfalls.sum())
            else:
                weight, shortfall = float(weights @ below), float(weights @ shortfalls)
            level += (total * (mean - level) + extra * shortfall) / (total + extra * weight)
        return level

    def standardized(self, y: FloatArray, weights: FloatArray) -> tuple[FloatArray, Units]:
        mean, centred, size = about_mean(y, weights)
        return centred, Units(mean, size, size * size)

    @property
    def metrics(self) -> tuple[str, ...]:
        return () if self.is_even else ("imbalanced_loss",)

    def measures(self, y: FloatArray, predictions: FloatArray) -> dict[str, np.ndarray]:
        return {name: self.losses(y, predictions[:, 0]) for name in self.metrics}


@dataclass(frozen=True)
class Squared(Imbalanced):
    overestimation_punishment_factor: float = field(default=1.0, init=False)
    averages_target: ClassVar[bool] = True


SQUARED = Squared()


@dataclass(frozen=True)
class Pinball(Family):
    """max(q·r, (q − 1)·r) for the residual r. It has a corner, so it has a solver of its own."""

    quantile: float = 0.5

    def losses(self, y: FloatArray, score: FloatArray) -> FloatArray:
        residuals = y - score
        return np.maximum(self.quantile * residuals, (self.quantile - 1) * residuals)

    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        return self.losses(y, score), np.where(y > score, -self.quantile, 1 - self.quantile), np.zeros_like(score)

    def best_constant(self, y: FloatArray, weights: FloatArray | None) -> float:
        return weighted_quantile(y, weights, self.quantile)

    def standardized(self, y: FloatArray, weights: FloatArray) -> tuple[FloatArray, Units]:
        """By medians, since this loss lets outliers be as wild as they like."""
        median = weighted_quantile(y, weights, 0.5)
        centred = y - median
        apart = centred != 0
        size = weighted_quantile(np.abs(centred[apart]), weights[apart], 0.5) if apart.any() else 1.0
        return centred / size, Units(median, size, size)

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("pinball", "coverage")

    def measures(self, y: FloatArray, predictions: FloatArray) -> dict[str, np.ndarray]:
        """Coverage is within the outer quantiles or, for a single one, at or below it."""
        parts = self.outputs().values()
        total = sum((part.losses(y, values) for part, values in zip(parts, predictions.T, strict=True)), np.zeros(1))
        covered = y <= predictions[:, -1]
        if len(parts) > 1:
            covered &= y >= predictions[:, 0]
        return {"pinball": total / len(parts), "coverage": covered}


@dataclass(frozen=True, kw_only=True)
class Quantiles(Pinball):
    """A list of quantiles, each an output with its own pinball loss."""

    levels: tuple[float, ...]  # rising
    link: ClassVar[str] = "sorted"

    def outputs(self) -> dict[str, Family]:
        return {quantile_name(level): Pinball(level) for level in self.levels}

    @property
    def point_prediction(self) -> int | None:
        if len(self.levels) == 1:
            return 0
        return self.levels.index(0.5) if 0.5 in self.levels else None


# Far from the corner the true curvature vanishes, and Newton's steps overshoot. So this share is added of the
# curvature that would never overshoot, that of iteratively reweighted least squares.
_STEADYING = 0.1


@dataclass(frozen=True)
class SmoothedPinball(Pinball):
    """The corner rounded off, for a search to steer by: √(r² + width²) − width stands for |r|."""

    width: float = 1.0

    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        residuals = y - score
        squares = residuals * residuals + self.width**2
        lengths, tilts = np.sqrt(squares), np.abs(self.quantile - (residuals < 0))
        reweighted = tilts / lengths
        return (
            tilts * (lengths - self.width),
            -residuals * reweighted,
            (self.width**2 / squares + _STEADYING) * reweighted,
        )


# Past these log-odds the logistic loss is a straight line to rounding, and the products of exp stay in range.
_SURE = 100.0


@dataclass(frozen=True)
class Logistic(Family):
    """The log loss of targets that are 0 or 1. The score is the log-odds of 1."""

    link: ClassVar[str] = "logistic"
    # Separated classes approach a loss of 0 only as the coefficients grow without end.
    nearly_perfect: ClassVar[float] = 1e-2
    no_minimum: ClassVar[str] = "separate the classes"

    def sides(self, y: FloatArray) -> list[BoolArray]:
        return [y == 0, y == 1]

    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        sign = 1.0 - 2.0 * y
        against = sign * score  # the log-odds of the wrong class
        odds = np.exp(np.minimum(np.maximum(against, -_SURE), _SURE))
        right = 1.0 / (1.0 + odds)
        # log1p takes twice as long, and its further digits lie below the rounding of any sum of these.
        values = np.maximum(-np.log(right), against)
        odds *= right
        sign *= odds
        right *= odds
        return values, sign, right

    def curvature_kept(self, shift: float) -> float:
        # The third derivative is never larger than the second.
        return float(np.exp(-shift))

    def in_cvxpy(self, cp: Any, y: FloatArray, score: Any, unit: float) -> Any:
        return cp.logistic(cp.multiply(1 - 2 * y, score)) / unit

    def constant(self, mean: float) -> float:
        share = min(max(mean, 1e-6), 1 - 1e-6)
        return float(np.log(share / (1 - share)))

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("log_loss",)

    def measures(self, y: FloatArray, predictions: FloatArray) -> dict[str, np.ndarray]:
        """For any number of classes: `y` holds positions among the columns of probabilities."""
        likelihoods = predictions[np.arange(len(y)), y.astype(np.intp)]
        return {"log_loss": -np.log(np.maximum(likelihoods, np.finfo(float).eps))}


LOGISTIC = Logistic()

# A trial step may overshoot without limit. Its loss stops growing here, where sums of it still cannot overflow.
_MAX_EXPONENT = 300.0
_LEAST_MEAN = 1e-100


@dataclass(frozen=True)
class Tweedie(Family):
    """Half the deviance of a target whose variance grows as its mean to the `power`. The mean is exp(score)."""

    power: float = 1.5
    link: ClassVar[str] = "log"
    # Rows that are all 0 approach a loss of 0 only as their score falls without end.
    nearly_perfect: ClassVar[float] = 1e-5
    averages_target: ClassVar[bool] = True
    no_minimum: ClassVar[str] = "hold only on rows whose target is 0"

    @property
    def targets(self) -> str:
        return "above 0" if self.power == 2 else "0 or more"

    def accepts(self, y: FloatArray) -> BoolArray:
        return y > 0 if self.power == 2 else y >= 0

    def sides(self, y: FloatArray) -> list[BoolArray]:
        return [y > 0]

    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        if self.power == 1.5:
            # The default has a form with one exponential, and nothing that cancels.
            roots = np.exp(0.5 * score.clip(-_MAX_EXPONENT, _MAX_EXPONENT))
            ratios = y / roots
            return 2 * np.square(roots - np.sqrt(y)) / roots, roots - ratios, 0.5 * (roots + ratios)
        if y.all():
            return self._above_zero(y, score)
        # Where y is 0 the loss is exp(a·score) / a. In claims that is most rows, so all get it first.
        a, rows = 2 - self.power, np.nonzero(y > 0)
        slopes = np.exp(np.minimum(a * score, _MAX_EXPONENT))
        values, curvatures = slopes / a, slopes * a
        values[rows], slopes[rows], curvatures[rows] = self._above_zero(y[rows], score[rows])
        return values, slopes, curvatures

    def _above_zero(self, y: FloatArray, score: FloatArray) -> Derivatives:
        """The loss is yᵃ·((eᵃᵈ − 1)/a − (eᵇᵈ − 1)/b), with a = 2 − power, b = 1 − power and d = log(mean / y).

        The textbook's three terms cancel where the fit is close, and lose every digit on counts in the billions.
        """
        a, b, logs = 2 - self.power, 1 - self.power, np.log(y)
        d = score - logs
        u, v = (np.expm1(np.minimum(rate * d, _MAX_EXPONENT)) if rate else 0.0 for rate in (a, b))
        unit = y if a == 1 else np.exp(a * logs) if a else 1.0
        values = (u / a if a else d) - (v / b if b else d)
        return unit * np.maximum(values, 0.0), unit * (u - v), unit * np.maximum(1 + a * u - b * v, 0.0)  # type: ignore[return-value]

    def curvature_kept(self, shift: float) -> float:
        # The third derivative is never larger than the second.
        return float(np.exp(-shift))

    def in_cvxpy(self, cp: Any, y: FloatArray, score: Any, unit: float) -> Any:
        # Measured from the mean, so that the exponentials are near 1.
        a, b, centre = 2 - self.power, 1 - self.power, self.constant(float(y.mean()))
        u, v = ((cp.exp(rate * (score - centre)) - 1) / rate if rate else score - centre for rate in (a, b))
        rest = self.losses(y, np.full(len(y), centre))
        return (np.exp(a * centre) * u - cp.multiply(y * np.exp(b * centre), v) + rest) / unit

    def constant(self, mean: float) -> float:
        return math.log(max(mean, _LEAST_MEAN))

    def standardized(self, y: FloatArray, weights: FloatArray) -> tuple[FloatArray, Units]:
        mean = float(np.average(y, weights=weights)) or 1.0
        return y / mean, Units(math.log(mean), 1.0, mean ** (2 - self.power))

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("deviance", "d2", "balance", "gini")

    def measures(self, y: FloatArray, predictions: FloatArray) -> dict[str, np.ndarray]:
        return {"deviance": 2 * self.losses(y, np.log(np.maximum(predictions[:, 0], np.finfo(float).tiny)))}


@dataclass(frozen=True)
class Poisson(Tweedie):
    power: float = field(default=1.0, init=False)

    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        """Quicker than the general form, unless most rows are 0.

        r − 1 − log(r) keeps its digits, since both parts see one rounding.
        """
        if 3 * np.count_nonzero(y > 0) < y.size:
            return super().derivatives(y, score)
        means = np.exp(score.clip(-_MAX_EXPONENT, _MAX_EXPONENT))
        at_zero = means * (y == 0)
        ratios = means / (y + at_zero)
        return y * (ratios - 1 - np.log(ratios)) + at_zero, means - y, means


@dataclass(frozen=True)
class Gamma(Tweedie):
    power: float = field(default=2.0, init=False)

    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        ratios = y * np.exp(-score.clip(-_MAX_EXPONENT, _MAX_EXPONENT))
        return ratios - 1 - np.log(ratios), 1 - ratios, ratios


# By the option `loss`. A family's fields are named as the options that set them.
FAMILIES: dict[str, type[Family]] = {
    "squared": Squared,
    "quantile": Pinball,
    "imbalanced": Imbalanced,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}


def family_of(params: Mapping[str, Any], quantiles: Sequence[float] = ()) -> Family:
    """A regression's family, from its options or from the `params` that its model saved."""
    if quantiles:
        is_listed = len(quantiles) > 1 or isinstance(params.get("quantile"), list | tuple)
        return Quantiles(levels=tuple(quantiles)) if is_listed else Pinball(quantiles[0])
    family = FAMILIES[params.get("loss", "imbalanced")]
    found = family(**{own.name: params[own.name] for own in fields(family) if params.get(own.name) is not None})
    return SQUARED if found == Imbalanced() else found


def weighted_quantile(values: FloatArray, weights: FloatArray | None, level: float) -> float:
    """The lowest value with at least this share of the weight at or below it."""
    # The margin keeps a level that falls exactly between two rows from following the rounding of the weights' sum.
    level *= 1 - 1e-10
    if weights is None:
        rank = max(math.ceil(len(values) * level) - 1, 0)
        return float(np.partition(values, rank)[rank])
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def about_mean(values: FloatArray, weights: FloatArray) -> tuple[float, FloatArray, float]:
    """The mean, the values' distances from it in units of their mean size, and that size (1 if they are equal)."""
    first, shares = float(values[0]), weights / weights.sum()
    # Measuring from one of the values makes equal values exactly zero, and keeps a large offset out of the sum.
    centred = values - first
    offset = float(shares @ centred)
    centred -= offset
    size = float(shares @ np.abs(centred)) or 1.0
    return first + offset, centred / size, size
