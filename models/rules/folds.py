"""Cross-validation of rule tables. Rules pass from one price to the next within a fold, and never between folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from linfit.models.errors import DataError
from linfit.models.rules.cases import Cases
from linfit.models.rules.fitting import Fitter, Limit, Task
from linfit.models.rules.objectives import Restricted
from linfit.models.rules.pool import Pool, Prices
from linfit.models.rules.search import Search
from linfit.models.solvers.arrays import BoolArray, FloatArray, IntArray

_FOLDS = 5
# Folds are scored until this many rows have been, by when more would hardly change the choice.
_ENOUGH_HELD_OUT = 3000
# A fold's fit is only scored, so it ignores gains below this share of lambda0, and Newton's method stops early.
_TOLERANCE = 0.1
_PRECISION = 0.3


@dataclass(frozen=True)
class Trial:
    prices: Prices
    limit: Limit
    debias: float
    terms: float  # in a fold's table, on average, over all outputs
    grown: float  # the same for one output, before the limit
    gains: FloatArray  # how far each held-out row's loss is below the constant model's, over that model's mean loss
    score: float  # their mean


class _Fold:
    """One output's fits on the rows outside a fold, scored on the rows inside."""

    def __init__(self, task: Task, inside: BoolArray, search: Search) -> None:
        self._held_out = task.rows.take(inside.nonzero()[0])
        objective = replace(task.objective.stand_in(), precision=_PRECISION, is_guide=True)
        self._fitter = Fitter(task.rows.take((~inside).nonzero()[0]), objective, search)
        self._grown: dict[Prices, Restricted] = {}
        cases = self._fitter.cases
        constant = objective.solve(Pool.of(cases, [], [()], np.array([objective.constant(cases)])), np.zeros(1))
        self.constant_losses = objective.losses(self._held_out.y, constant.pool.coef.repeat(len(self._held_out)))
        self.highest_gain = float(np.abs(constant.gradient).sum()) / 2  # that of a rule that splits it by sign

    def score(self, prices: Prices, limit: Limit, shares: FloatArray) -> tuple[int, int, FloatArray]:
        """The table's size after and before the limit, and its losses: debias shares × held-out rows."""
        if prices not in self._grown:
            self._grown[prices] = self._fitter.grow(prices).solution
        grown = self._grown[prices]
        selected = self._fitter.select(grown, prices, limit)
        pool = selected.pool
        refitted = self._fitter.refit(selected, prices).pool if shares.any() else pool
        penalised, unpenalised = pool.on(self._held_out).columns.scores(np.array([pool.coef, refitted.coef]))
        scores = penalised + shares[:, None] * (unpenalised - penalised)
        losses = self._fitter.objective.losses(np.broadcast_to(self._held_out.y, scores.shape), scores)
        return int(limit.sizes(pool).sum()), int(grown.pool.in_use().sum()) - 1, losses


class Folds:
    """The tasks' rows are in one order, and their losses are added up."""

    def __init__(self, tasks: Sequence[Task], search: Search, debias_shares: Sequence[float], seed: int) -> None:
        rows, self._shares = tasks[0].rows, np.array(debias_shares)
        if len(rows) < _FOLDS:
            raise DataError(f"lambda0 auto needs at least {_FOLDS} rows, and there are {len(rows)}. Give it a number.")
        assigned = _assign_folds(rows, seed)
        masks = [assigned == fold for fold in range(min(_FOLDS, -(-_FOLDS * _ENOUGH_HELD_OUT // len(rows))))]
        weights = np.concatenate([rows.weights[mask] for mask in masks])
        self._weights = weights / weights.sum()
        search = replace(search, relative_tolerance=_TOLERANCE)
        self._folds = [[_Fold(task, mask, search) for task in tasks] for mask in masks]
        self._constant_losses = _joined([[part.constant_losses for part in fold] for fold in self._folds])
        self.highest_gain = max(part.highest_gain for fold in self._folds for part in fold)

    def trial(self, prices: Prices, limit: Limit) -> Trial:
        """With the best of the debias shares."""
        results = [[part.score(prices, limit, self._shares) for part in fold] for fold in self._folds]
        sizes = np.array([[result[:2] for result in fold] for fold in results]).mean(axis=0)
        losses = _joined([[result[2] for result in fold] for fold in results])
        gains = (self._constant_losses - losses) / (self._weights @ self._constant_losses or 1.0)
        # Single precision turns ties that rounding has broken back into ties.
        scores = (gains @ self._weights).astype(np.float32)
        best = int(scores.argmax())
        terms, grown = float(sizes[:, 0].sum()), float(sizes[:, 1].mean())
        return Trial(prices, limit, float(self._shares[best]), terms, grown, gains[best], float(scores[best]))

    def noise(self, one: Trial, other: Trial) -> float:
        """The standard error of the difference of their scores, taken row by row."""
        return float(np.linalg.norm(self._weights * (one.gains - other.gains - (one.score - other.score))))


def _joined(losses: Sequence[Sequence[FloatArray]]) -> FloatArray:
    """Added up over each fold's outputs, and laid end to end."""
    return np.concatenate([np.sum(of_fold, axis=0) for of_fold in losses], axis=-1)


def _assign_folds(rows: Cases, seed: int) -> IntArray:
    """Each run of rows with neighbouring targets is dealt out over the folds, so that the folds are alike."""
    runs = -(-len(rows) // _FOLDS)
    deals = np.random.default_rng(seed).permuted(np.tile(np.arange(_FOLDS), (runs, 1)), axis=1)
    assigned = np.empty(len(rows), dtype=np.intp)
    assigned[rows.y.argsort(kind="stable")] = deals.ravel()[: len(rows)]
    return assigned
