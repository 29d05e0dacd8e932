"""Quantile regression on rows in memory, as a linear or quadratic program, and the certificate of an answer.

    minimise  Σ max(high·r, low·r) + ½ Σ l2·w²,   r = targets − A·w
    dual      low ≤ d ≤ high,   Aᵀd = l2·w

A is the data's rows, followed by one row for each coefficient with an L1 penalty or a sign bound.
"""

from dataclasses import dataclass

import numpy as np

from linfit.models.solvers.arrays import BoolArray, FloatArray
from linfit.models.solvers.rows import Block
from linfit.models.solvers.solution import Penalty


@dataclass(frozen=True)
class Answer:
    coef: FloatArray
    duals: FloatArray  # one for each row of A, the data's first
    iterations: int = 1


def pinball(residuals: FloatArray, quantile: float) -> FloatArray:
    return np.maximum(quantile * residuals, (quantile - 1) * residuals)


def weights_of(block: Block) -> FloatArray:
    return np.ones(len(block)) if block.weights is None else block.weights


class Program:
    """mean(pinball) + penalty over the columns `needed`, scaled up by the rows' total weight.

    `unit` is the size of a typical residual or target. Unlike the objective, a wild outlier does not inflate it.
    """

    def __init__(self, block: Block, quantile: float, penalty: Penalty, needed: BoolArray, unit: float) -> None:
        self.block, self.quantile, self.unit = block, quantile, unit
        X, weights = block.X, weights_of(block)
        self.total = total = float(weights.sum())
        self.sizes = np.sqrt(X.squares(weights) / total)  # each column's root mean square
        # By Cauchy–Schwarz, the data cannot pull on a coefficient harder than this.
        pull = self.sizes * total
        l1 = penalty.l1 * total
        self.free = needed & (l1 < pull)
        self.l2 = penalty.l2 * total
        self.nonnegative = penalty.nonnegative
        self.bound = bound = np.flatnonzero(self.free & ((l1 > 0) | penalty.nonnegative))
        # So a sign bound is the same as a penalty of twice that on the wrong side.
        wrong_side = np.where(penalty.nonnegative, 2 * pull, l1)
        self.targets = np.concatenate([block.y, np.zeros(len(bound))])
        self.high = np.concatenate([quantile * weights, wrong_side[bound] / self.sizes[bound]])
        self.low = np.concatenate([(quantile - 1) * weights, -l1[bound] / self.sizes[bound]])

        # How the barrier is spread over the rows' two sides. Leaning it towards the weights and the quantile
        # shortens the path; leaning it all the way does not.
        rows = np.sqrt(weights)
        sides = np.sqrt([[quantile], [1 - quantile]]) if 0 < quantile < 1 else np.ones((2, 1))
        shares = np.hstack([sides * rows, np.full((2, len(bound)), sides.min() * rows.mean())])
        self.shares = shares / shares.sum()

    def residuals(self, coef: FloatArray) -> FloatArray:
        return self.targets - self.times(coef)

    def times(self, coef: FloatArray) -> FloatArray:
        product = self.block.X.times(coef)
        return np.concatenate([product, (self.sizes * coef)[self.bound]]) if len(self.bound) else product

    def transposed_times(self, values: FloatArray) -> FloatArray:
        product = self.block.X.transposed_times(values[: len(self.block)])
        if len(self.bound):
            product[self.bound] += self.sizes[self.bound] * values[len(self.block) :]
        return product

    def gram(self, weights: FloatArray) -> FloatArray:
        gram = self.block.X.gram(weights[: len(self.block)])
        if len(self.bound):
            gram[self.bound, self.bound] += self.sizes[self.bound] ** 2 * weights[len(self.block) :]
        return gram

    def to_array(self) -> FloatArray:
        return np.vstack([self.block.X.to_array(), np.diag(self.sizes)[self.bound]])

    def objective(self, coef: FloatArray, residuals: FloatArray) -> float:
        return float(np.maximum(self.high * residuals, self.low * residuals).sum() + 0.5 * self.l2 @ coef**2)

    def feasible(self, coef: FloatArray) -> FloatArray:
        return np.where(self.free & ~(self.nonnegative & (coef < 0)), coef, 0.0)

    def gap(self, answer: Answer) -> float:
        """A bound on objective − optimum, by weak duality. Every term is non-negative, so nothing cancels."""
        coef, duals = answer.coef, np.clip(answer.duals, self.low, self.high)
        residuals = self.residuals(coef)
        slack = np.maximum((self.high - duals) * residuals, (self.low - duals) * residuals).sum()
        # No objective is below zero, which is the better bound for a perfect fit.
        return min(float(slack + self.imbalance(coef, duals)), self.objective(coef, residuals))

    def imbalance(self, coef: FloatArray, duals: FloatArray) -> float:
        """What the duals' miss of Aᵀd = l2·w can cost.

        Under an L2 penalty that has an exact price. Otherwise the miss is rounding error, and it is charged
        over a move as large as the coefficient itself plus one that shifts predictions by `unit`.
        """
        free = self.free
        miss, l2 = np.abs(self.transposed_times(duals) - self.l2 * coef)[free], self.l2[free]
        cost = miss * (np.abs(coef[free]) + self.unit / self.sizes[free])
        return float(np.minimum(cost, np.divide(miss**2, 2 * l2, out=cost.copy(), where=l2 > 0)).sum())
