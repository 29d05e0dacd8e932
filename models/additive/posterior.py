"""The penalised fit on the sample that the search steers by, and the choice of its penalty.

The penalty is read as a normal prior, so the fit is a posterior mode, whose covariance gives any line's z². The
prior's variances climb the marginal likelihood (MacKay 1992), each drawn towards those of the other columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from linfit.models.additive.effects import Component, Effect, Groups
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.families import Family, Logistic, Pinball, SmoothedPinball
from linfit.models.base.frame import Frame
from linfit.models.base.scores import Evaluator
from linfit.models.sample import Sample
from linfit.models.solvers.linalg import inverse_of_lower, ridged_cholesky, units_of
from linfit.models.solvers.rows import Levels, Matrix

_MAX_DENSE_LEVELS = 80
_MAX_NEWTON_STEPS, _MAX_HALVINGS = 12, 20
# The variances are updated a few times, and then for as long as one kind of them still falls by this factor.
_MIN_SMOOTHING_STEPS, _MAX_SMOOTHING_STEPS, _FALLING = 3, 8, 1.3
# Where the search for the variances starts: the share of the target's variance that all columns together explain.
_FIRST_SHARE = 1.0
# How many coefficients' worth of evidence the other columns count as, when one column's variance is estimated.
_POOLING = 1.5
# A fit with no residuals would have no covariance. This is relative to the constant model's dispersion.
_LEAST_DISPERSION = 1e-7
# The Gram matrix is reused until the rows' curvatures have changed by this share.
_STALE = 0.1
# The pinball loss is rounded off over this share of a typical residual.
_CORNER = 0.8


@dataclass(frozen=True)
class Task:
    """One output: its loss, and the sample with a target that is free of units."""

    sample: Sample
    y: FloatArray
    family: Family
    units: IntArray | None = None  # rows with one number are copies, or a group, and so not independent
    redundancy: float = 1.0  # how many rows hold one row's worth of evidence

    @cached_property
    def weights(self) -> FloatArray:
        return self.sample.weights / self.sample.weights.mean()

    @cached_property
    def repeats(self) -> FloatArray:
        """How many observations each row is."""
        return self.sample.weights / self.sample.stands_for if self.sample.is_counts else np.ones(len(self.y))

    @cached_property
    def constant(self) -> float:
        return self.family.best_constant(self.y, self.weights)

    @cached_property
    def null_dispersion(self) -> float:
        return self.dispersion(*self.at_constant, self.weights, freedom=1.0) or 1.0

    @cached_property
    def row_variance(self) -> float:
        """The variance of a constant that is estimated from one observation."""
        return self.null_dispersion * float(np.sum(self.repeats) / self.at_constant[1].sum())

    @cached_property
    def at_constant(self) -> tuple[FloatArray, FloatArray]:
        score = np.full(len(self.y), self.constant)
        return self.derivatives(self.smooth_family(score), score)

    def derivatives(self, family: Family, score: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each row's weighted slope and curvature."""
        _, slopes, curvatures = family.derivatives(self.y, score)
        if isinstance(family, SmoothedPinball):
            # A row's own curvature says little, but their mean is the density of the residuals at the quantile.
            above, below = (family.derivatives(self.y, score + side * family.width / 2)[1] for side in (1, -1))
            curvatures[:] = np.average(above - below, weights=self.weights) / family.width
        return slopes * self.weights, (curvatures + 1e-10) * self.weights

    def dispersion(self, slopes: FloatArray, curvatures: FloatArray, weights: FloatArray, freedom: float) -> float:
        """The variance of the slopes' sum over the curvatures' sum, which makes z² right for any loss and weights."""
        if isinstance(self.family, Logistic):
            variances = curvatures
        else:
            count = self.repeats.sum() / self.redundancy
            variances = slopes**2 / self.weights * count / max(count - freedom, 1.0)
        return self.redundancy * float((weights / self.repeats) @ variances / curvatures.sum())

    def smooth_family(self, score: FloatArray) -> Family:
        if not isinstance(self.family, Pinball):
            return self.family
        sizes = np.abs(self.y - score)
        typical = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
        return SmoothedPinball(self.family.quantile, max(_CORNER * float(typical), 1e-3))


def design_matrix(effects: Sequence[Effect], frame: Frame) -> Matrix:
    """The intercept, then each effect's columns. Those with very many levels must come last."""
    dense = [effect for effect in effects if not _is_wide(effect)]
    columns = np.empty((sum(effect.width for effect in dense), frame.rows))
    evaluator = Evaluator(frame, {})
    for effect, place in zip(dense, places_of(dense, first=0), strict=True):
        effect.basis(frame, evaluator, columns[place])
    wide = (Levels(e.codes(frame), e.width) for e in effects[len(dense) :] if isinstance(e, Groups))
    return Matrix(columns.T, True, tuple(wide))


def places_of(effects: Sequence[Effect], first: int = 1) -> list[slice]:
    """Where each effect's coefficients are."""
    return [slice(*ends) for ends in pairwise(accumulate((effect.width for effect in effects), initial=first))]


def _is_wide(effect: Effect) -> bool:
    return isinstance(effect, Groups) and effect.width > _MAX_DENSE_LEVELS


def inverse(matrix: FloatArray) -> FloatArray:
    """Of a positive definite matrix, in any units."""
    unit = units_of(matrix.diagonal())
    root = inverse_of_lower(ridged_cholesky(matrix * unit * unit[:, None])) * unit
    return root.T @ root


class Posterior:
    """Minimises Σ weight·loss / dispersion + ½·coefᵀ·precision·coef. In these units, twice a gain is a χ²."""

    def __init__(self, task: Task, effects: Sequence[Effect], earlier: "Posterior | None" = None) -> None:
        """It starts from the scores of an `earlier` fit, or else from the best constant."""
        self.task, self.effects = task, sorted(effects, key=_is_wide)
        self.places = places_of(self.effects)
        self.X = design_matrix(self.effects, task.sample.frame)
        self.coef = np.append(task.constant, np.zeros(self.X.width - 1))
        self.score: FloatArray = np.full(len(task.y), task.constant) if earlier is None else earlier.score
        self._is_on_coef = earlier is None
        self._differentiate()
        self._gram_curvatures = np.zeros_like(self.score)
        self.freedom: float = 1.0 if earlier is None else earlier.freedom  # the effective number of coefficients
        self.dispersion: float = task.null_dispersion if earlier is None else earlier.dispersion

    def fitted(self) -> "Posterior":
        """Newton's method under the effects' priors, until a step gains less than one line's worth."""
        self._set_precision()
        for _ in range(_MAX_NEWTON_STEPS):
            if self._step() < 1.0:
                break
        return self

    def smoothed(self, smoothing: float | None) -> "Posterior":
        """Settle the priors, then fit. A `smoothing` makes every variance that of a mean of so many rows."""
        parts = [(j, kind) for j, effect in enumerate(self.effects) for kind in effect.components]
        kinds = np.array([kind for _, kind in parts])
        if smoothing is not None:
            self._set_priors(parts, np.full(len(parts), self.task.row_variance / max(smoothing, 1e-6)))
            # The evidence has no say in a given prior, and so cannot refute an effect by it either.
            self.effects, self.smoothing = [replace(effect, components={}) for effect in self.effects], smoothing
            return self.fitted()
        columns = max(len({effect.column for effect in self.effects}), 1)
        variances = np.full(len(parts), _FIRST_SHARE * self.task.row_variance / columns)
        for step in range(1, _MAX_SMOOTHING_STEPS + 1):
            self._set_priors(parts, variances)
            self._set_precision()
            self._step()
            squares, freedoms = self._evidence(parts, variances)
            is_falling = False
            for kind in set(kinds):
                alike = kinds == kind
                # Dividing by the variances keeps a few large effects from lending theirs to all the idle columns.
                votes = variances[alike].min() / variances[alike]
                common = votes @ squares[alike] / max(votes @ freedoms[alike], 1e-12)
                updated = (squares[alike] + _POOLING * common) / (freedoms[alike] + _POOLING)
                is_falling |= bool(variances[alike].sum() > _FALLING * updated.sum())
                variances[alike] = updated
            variances = np.maximum(variances, 1e-9 * self.task.row_variance)
            if step >= _MIN_SMOOTHING_STEPS and not is_falling:
                break
        self._set_priors(parts, variances)
        self.smoothing = float(self.task.row_variance / np.exp(np.log(variances).mean())) if parts else 0.0
        return self.fitted()

    @property
    def explained(self) -> float:
        """The fall in deviance from the constant model, as a χ²."""
        constant = np.full(len(self.score), self.task.constant)
        return 2 * (self._loss(constant) - self._loss(self.score)) / self.dispersion

    @property
    def gradient(self) -> FloatArray:
        return self.X.transposed_times(self.slopes) / self.dispersion + self.precision @ self.coef

    @property
    def precision_to_penalty(self) -> float:
        """What turns a prior's precision into a ridge penalty on the mean loss of all the training rows."""
        sample = self.task.sample
        return self._dispersion(sample.weights / sample.stands_for) / sample.weights.sum()

    def inflation(self, column: FloatArray) -> float:
        """The observed variance of the slopes' sum along a column, over what the curvatures lead one to expect."""
        slopes = self.slopes / np.sqrt(self.task.repeats)
        expected = (column**2 @ self.curvatures) * (slopes @ slopes) / self.curvatures.sum()
        sums = column * slopes if self.task.units is None else np.bincount(self.task.units, column * slopes)
        return float(sums @ sums / expected) / self.task.redundancy if expected > 0 else 1.0

    def design_effects(self) -> FloatArray:
        """For each effect: how many times its variance is understated because the rows of a unit are alike."""
        found = np.ones(len(self.effects))
        if (units := self.task.units) is None:
            return found
        for j, place in enumerate(self.places):
            coef = np.zeros(len(self.coef))
            coef[place] = self.coef[place]
            column = self.X.times(coef)
            parts = (column - np.average(column, weights=self.curvatures)) * self.slopes
            if parts.any():
                found[j] = np.sum(np.bincount(units, parts) ** 2) / (parts @ parts) / self.task.redundancy
        return found

    def refresh(self, stale: float = 0.0) -> None:
        """Bring `information` and `covariance` up to date with the scores."""
        if np.abs(self.curvatures - self._gram_curvatures).sum() > stale * self.curvatures.sum():
            self._gram, self._gram_curvatures = self.X.gram(self.curvatures), self.curvatures
        self.information = self._gram / self.dispersion
        self.covariance = inverse(self.information + self.precision)

    def _step(self) -> float:
        """One Newton step, halved until it gains, then a new dispersion. Returns the χ² that another might gain."""
        self.refresh(_STALE)
        if self._is_on_coef:
            move = -self.covariance @ self.gradient
            change, before = self.X.times(move), self._objective(self.score, self.coef)
            for length in 0.5 ** np.arange(_MAX_HALVINGS):
                score, coef = self.score + length * change, self.coef + length * move
                if self._objective(score, coef) <= before:
                    self.score, self.coef = score, coef
                    break
        else:
            working = self.X.transposed_times(self.curvatures * self.score - self.slopes)
            self.coef = self.covariance @ working / self.dispersion
            self.score, self._is_on_coef = self.X.times(self.coef), True
        self._differentiate()
        self.freedom = float(np.vdot(self.covariance, self.information))
        self.dispersion = self._dispersion(self.task.weights)
        gradient = self.gradient
        return float(gradient @ self.covariance @ gradient)

    def _differentiate(self) -> None:
        self._family = self.task.smooth_family(self.score)
        self.slopes, self.curvatures = self.task.derivatives(self._family, self.score)

    def _dispersion(self, weights: FloatArray) -> float:
        found = self.task.dispersion(self.slopes, self.curvatures, weights, self.freedom)
        return max(found, _LEAST_DISPERSION * self.task.null_dispersion * weights.mean())

    def _loss(self, score: FloatArray) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(self.task.weights @ self._family.derivatives(self.task.y, score)[0])

    def _objective(self, score: FloatArray, coef: FloatArray) -> float:
        return self._loss(score) / self.dispersion + 0.5 * float(coef @ self.precision @ coef)

    def _set_precision(self) -> None:
        self.precision = np.zeros((self.X.width, self.X.width))
        for effect, place in zip(self.effects, self.places, strict=True):
            self.precision[place, place] = np.linalg.inv(effect.prior)

    def _set_priors(self, parts: Sequence[tuple[int, Component]], variances: FloatArray) -> None:
        priors: dict[int, FloatArray] = {}
        for (j, kind), variance in zip(parts, variances, strict=True):
            priors[j] = priors.get(j, 0.0) + variance * self.effects[j].components[kind]
        self.effects = [replace(e, prior=priors[j]) if j in priors else e for j, e in enumerate(self.effects)]

    def _evidence(self, parts: Sequence[tuple[int, Component]], variances: FloatArray) -> FloatArray:
        """For each component: the squared size of its part of the fit, and the coefficients' worth that it uses."""
        found = np.empty((2, len(parts)))
        for k, ((j, kind), variance) in enumerate(zip(parts, variances, strict=True)):
            place, shape = self.places[j], self.effects[j].components[kind]
            precision = self.precision[place, place]
            pull = precision @ self.coef[place]
            learned = precision - precision @ self.covariance[place, place] @ precision
            found[:, k] = variance**2 * (pull @ shape @ pull), max(variance * np.vdot(learned, shape), 0.0)
        return found
