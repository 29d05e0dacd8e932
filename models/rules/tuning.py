"""`lambda0="auto"`: cross-validation along a path of falling prices, and over how far to debias."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linfit.models.errors import DataError
from linfit.models.rules.cases import Cases
from linfit.models.rules.fitting import Fitter, Limit, Task
from linfit.models.rules.pool import Prices
from linfit.models.rules.search import Search
from linfit.models.solvers.arrays import FloatArray, IntArray

DEBIAS_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_CONDITIONS_PER_RULE = 5  # lambda1 is lambda0 over this
_LAMBDAS = tuple(float(f"{digit}e-{power}") for power in range(1, 7) for digit in (5, 3, 2, 1))[1:]
_FOLDS = 5
# Folds are scored until this many rows have been, by when more would hardly change the choice.
_ENOUGH_HELD_OUT = 10_000
# The path ends at tables this long, or after this many prices in a row that add less than _SLIGHT to the score.
_LONGEST_TABLE = int(os.environ.get("LONG", 150))
_PATIENCE = int(os.environ.get("PAT", 2))
_SLIGHT = 1e-3
SE = float(os.environ.get("SE", 1))


@dataclass(frozen=True)
class Choice:
    prices: Prices
    debias: float
    path: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class _Trial:
    prices: Prices
    debias: float
    terms: float  # in a fold's table, on average, over all outputs
    losses: FloatArray  # of each held-out row
    loss: float


class _Fold:
    """One output's fits on the rows outside a fold, scored on the rows inside."""

    def __init__(self, task: Task, inside: np.ndarray, search: Search, limit: Limit) -> None:
        self._held_out, self._limit = task.rows.take(inside.nonzero()[0]), limit
        self._objective = task.objective.stand_in()
        self._fitter = Fitter(task.rows.take((~inside).nonzero()[0]), self._objective, search, limit)
        self.grown_terms = 0

    def try_prices(self, prices: Prices, shares: FloatArray) -> tuple[int, FloatArray]:
        """The table's size, and its losses: debias shares × held-out rows."""
        grown = self._fitter.grow(prices).solution
        self.grown_terms = int(grown.pool.in_use().sum())
        selected = self._fitter.select(grown, prices)
        pool = selected.pool
        refitted = self._fitter.refit(selected, prices).pool if shares.any() else pool
        penalised, unpenalised = pool.on(self._held_out).columns.scores(np.array([pool.coef, refitted.coef]))
        scores = penalised + shares[:, None] * (unpenalised - penalised)
        losses = self._objective.losses(np.broadcast_to(self._held_out.y, scores.shape), scores)
        return int(self._limit.sizes(pool).sum()), losses


def cross_validate(tasks: Sequence[Task], search: Search, limit: Limit, shares: Sequence[float], seed: int) -> Choice:
    """One choice for all outputs, whose rows are in one order. Rules pass from price to price, but not between folds."""
    rows = tasks[0].rows
    if len(rows) < _FOLDS:
        raise DataError(f"lambda0 auto needs at least {_FOLDS} rows, and n_samples={len(rows)}. Give a number.")
    assigned = _assign_folds(rows, seed)
    masks = [assigned == fold for fold in range(min(_FOLDS, -(-_FOLDS * _ENOUGH_HELD_OUT // len(rows))))]
    weights = np.concatenate([rows.weights[mask] for mask in masks])
    weights /= weights.sum()
    folds = [[_Fold(task, mask, search, limit) for task in tasks] for mask in masks]
    trials = list(_walk(folds, np.array(shares), weights, len(tasks)))
    chosen, constant = _smallest_within_noise(trials, weights), trials[0].loss
    path = tuple(
        {
            "lambda0": trial.prices.rule,
            "debias": trial.debias,
            "terms": round(trial.terms),
            "score": 1 - trial.loss / constant if constant else 0.0,
            "chosen": trial is chosen,
        }
        for trial, following in zip(trials, [*trials[1:], None], strict=True)
        if trial is chosen or following is None or following.terms
    )
    return Choice(chosen.prices, chosen.debias, path)


def _assign_folds(rows: Cases, seed: int) -> IntArray:
    """Each run of rows with neighbouring targets is dealt out over the folds, so that the folds are alike."""
    runs = -(-len(rows) // _FOLDS)
    deals = np.random.default_rng(seed).permuted(np.tile(np.arange(_FOLDS), (runs, 1)), axis=1)
    assigned = np.empty(len(rows), dtype=np.intp)
    assigned[rows.y.argsort(kind="stable")] = deals.ravel()[: len(rows)]
    return assigned


def _walk(folds: Sequence[Sequence[_Fold]], shares: FloatArray, weights: FloatArray, outputs: int) -> Iterator[_Trial]:
    """Each price with its best debias share, starting from one at which no term enters."""
    constant = best = np.inf
    misses = 0
    for cost in (np.inf, *_LAMBDAS):
        prices = Prices(min(cost, 1e6), float(f"{min(cost, 1e6) / _CONDITIONS_PER_RULE:.6g}"))
        results = [[part.try_prices(prices, shares) for part in fold] for fold in folds]
        terms = sum(size for fold in results for size, _ in fold) / len(folds)
        losses = np.concatenate([sum(losses for _, losses in fold) for fold in results], axis=1)
        means = losses @ weights
        place = int(means.astype(np.float32).argmin())
        yield _Trial(prices, float(shares[place]), terms, losses[place], float(means[place]))
        if cost == np.inf:
            constant = means[place]
        misses = 0 if means[place] < best - _SLIGHT * constant or terms < outputs else misses + 1
        best = min(best, means[place])
        longest = np.mean([part.grown_terms for fold in folds for part in fold])
        if misses == _PATIENCE or longest >= _LONGEST_TABLE or not constant:
            return


def _smallest_within_noise(trials: Sequence[_Trial], weights: FloatArray) -> _Trial:
    """Noise is the standard error of the row-by-row difference from the best trial."""
    best = min(trials, key=lambda trial: trial.loss)

    def is_close(trial: _Trial) -> bool:
        excess = trial.loss - best.loss
        noise = np.linalg.norm(weights * (trial.losses - best.losses - excess))
        return bool(excess <= SE * noise + 1e-9 * trials[0].loss)

    return min(filter(is_close, trials), key=lambda trial: (trial.terms, trial.loss))
