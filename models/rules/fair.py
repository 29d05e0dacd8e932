"""The log loss under a bound on the covariance of the scores with each sensitive column."""

from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.encoder import Feature
from linfit.models.base.families import Derivatives, Logistic
from linfit.models.fairness import Contrasts
from linfit.models.rules.binning import BinnedData
from linfit.models.rules.objectives import EXACT, LogLoss, Restricted, l1_penalty
from linfit.models.rules.pool import Pool
from linfit.models.solvers.qp import Constraints, minimize_quadratic
from linfit.models.solvers.rows import Block, Matrix, Rows

_LOGIT_LIMIT = 7.0


@dataclass(frozen=True)
class PenalizedLogit(Logistic):
    """The log loss, plus a penalty on log-odds far from zero on either side.

    Rules can meet a covariance bound by making sure rows surer still, which changes no decision. With the penalty,
    tightening the bound has to move the rows near the boundary, and so the ratio.
    """

    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        values, slopes, curvatures = super().derivatives(y, score)
        for side in (0.0, 1.0):
            extra = super().derivatives(np.full(score.shape, side), score + (2 * side - 1) * _LOGIT_LIMIT)
            values, slopes, curvatures = values + extra[0], slopes + extra[1], curvatures + extra[2]
        return values, slopes, curvatures


@dataclass(frozen=True, kw_only=True)
class FairLogLoss(LogLoss):
    """The data's `sensitive` holds the sensitive columns, then each row's class."""

    features: tuple[Feature, ...]
    counted: tuple[int, ...] | None  # the classes whose rows the covariance is over; None for all
    threshold: float | None
    free: FloatArray | None = None  # the covariances without a bound, which a negative threshold needs
    _learned: WeakKeyDictionary[BinnedData, tuple[Contrasts, FloatArray]] = field(default_factory=WeakKeyDictionary)

    def _contrasts(self, data: BinnedData) -> tuple[Contrasts, FloatArray]:
        """With their weights, constraints × rows."""
        if data not in self._learned:
            block = _by_class(Block(Matrix(np.empty((len(data), 0))), data.y, data.weights, data.sensitive.T))
            contrasts = Contrasts.learn(Rows.in_memory(block), self.features, self.counted)
            self._learned[data] = contrasts, contrasts.weights(block)
        return self._learned[data]

    def covariances(self, pool: Pool) -> FloatArray:
        """Constraints × terms."""
        contrasts, _ = self._contrasts(pool.data)
        return contrasts.covariances(pool.columns.rows.transformed(_by_class), np.ones(len(pool.coef)))

    def solve(self, pool: Pool, costs: FloatArray, steps: int = EXACT) -> Restricted:
        if self.threshold is None:
            return super().solve(pool, costs, steps)
        contrasts, weights = self._contrasts(pool.data)
        covariances = self.covariances(pool)
        constraints = contrasts.constraints(covariances, self.threshold, self.free)
        if not constraints.hold_at(pool.coef):
            start, constraints = _start_inside(pool.coef, constraints)
            pool = pool.with_coef(start)

        def within_bound(hessian: FloatArray, slopes: FloatArray, start: FloatArray) -> tuple[FloatArray, FloatArray]:
            found = minimize_quadratic(hessian, hessian @ start - slopes, l1_penalty(costs), start, constraints)
            return found.coef, found.multipliers @ weights

        return self._newton(pool, costs, steps, within_bound)


def _by_class(block: Block) -> Block:
    assert block.sensitive is not None
    return replace(block, y=block.sensitive[:, -1], sensitive=block.sensitive[:, :-1])


def _start_inside(coef: FloatArray, constraints: Constraints) -> tuple[FloatArray, Constraints]:
    """Coefficients near `coef` that meet the constraints, since Newton's steps from inside stay inside."""
    matrix, held = constraints.matrix, constraints.lower == constraints.upper
    if not held.any():
        return coef * (constraints.upper.min() / np.abs(matrix @ coef).max()), constraints
    start = coef - np.linalg.lstsq(matrix[held], constraints.excess(coef)[held], rcond=1e-12)[0]
    if not constraints.upper[held].any():
        return start, constraints
    # Past zero, a short table may not reach the covariances asked for, and is held to the nearest that it can.
    lower, upper = (np.where(held, matrix @ start, bound) for bound in (constraints.lower, constraints.upper))
    return start, Constraints(matrix, lower, upper)
