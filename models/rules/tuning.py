"""`lambda0="auto"`: cross-validation along a path of falling prices, and over how far to debias."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linfit.models.errors import DataError
from linfit.models.rules.cases import Cases
from linfit.models.rules.fitting import Fitter, Limit, Task
from linfit.models.rules.pool import Pool, Prices
from linfit.models.rules.search import Search
from linfit.models.solvers.arrays import BoolArray, FloatArray, IntArray

DEBIAS_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_PRICES = tuple(
    Prices(float(f"{digit}e-{power}"), float(f"{2 * digit}e-{power + 1}"))
    for power in range(1, 7)
    for digit in (5, 2, 1)
)
_FOLDS = 5
# Folds are scored until this many rows have been, by when more would hardly change the choice.
_ENOUGH_HELD_OUT = 10_000
# A difference in score that is not worth a longer table, however sure it is.
_SLIGHT = 1e-3
# The path ends where the search keeps this many terms, or after this many prices in a row that add nothing.
_LONGEST_TABLE = 150
_PATIENCE = 2
# A fold's fit is only scored, so it ignores gains below this share of lambda0, and Newton's method stops early.
_FOLD_TOLERANCE = 0.1
_FOLD_PRECISION = 0.3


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
    gains: FloatArray  # how far each held-out row's loss is below the constant model's, over that model's mean loss
    score: float  # their mean


class _Fold:
    """One output's fits on the rows outside a fold, scored on the rows inside."""

    def __init__(self, task: Task, inside: BoolArray, search: Search, limit: Limit) -> None:
        self._held_out, self._limit, self._judge = task.rows.take(inside.nonzero()[0]), limit, task.objective
        objective = replace(task.objective.stand_in(), precision=_FOLD_PRECISION)
        self._fitter = Fitter(task.rows.take((~inside).nonzero()[0]), objective, search, limit)
        cases = self._fitter.cases
        constant = objective.solve(Pool.of(cases, [], [()], np.array([objective.constant(cases)])), np.zeros(1))
        self.constant_losses = self._judge.losses(self._held_out.y, constant.pool.coef.repeat(len(self._held_out)))
        self.highest_gain = float(np.abs(constant.gradient).sum()) / 2  # that of a rule that splits it by sign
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
        losses = self._judge.losses(np.broadcast_to(self._held_out.y, scores.shape), scores)
        return int(self._limit.sizes(pool).sum()), losses


def cross_validate(tasks: Sequence[Task], search: Search, limit: Limit, shares: Sequence[float], seed: int) -> Choice:
    """One choice for all outputs, whose rows are in one order. Rules pass from price to price, within a fold."""
    rows = tasks[0].rows
    if len(rows) < _FOLDS:
        raise DataError(f"lambda0 auto needs at least {_FOLDS} rows, and there are {len(rows)}. Give it a number.")
    assigned = _assign_folds(rows, seed)
    masks = [assigned == fold for fold in range(min(_FOLDS, -(-_FOLDS * _ENOUGH_HELD_OUT // len(rows))))]
    weights = np.concatenate([rows.weights[mask] for mask in masks])
    weights /= weights.sum()
    search = replace(search, relative_tolerance=_FOLD_TOLERANCE)
    folds = [[_Fold(task, mask, search, limit) for task in tasks] for mask in masks]
    trials = _until_no_better(_trials(folds, np.array(shares), weights), weights)
    best = max(trials, key=lambda trial: np.float32(trial.score))
    close = [trial for trial in trials if not _is_worse(trial, best, weights)]
    chosen = min(close, key=lambda trial: (trial.terms, -np.float32(trial.score)))
    path = tuple(
        {
            "lambda0": trial.prices.rule,
            "debias": trial.debias,
            "terms": round(trial.terms),
            "score": trial.score,
            "chosen": trial is chosen,
        }
        for trial in trials
        if trial.terms or trial is chosen
    )
    return Choice(chosen.prices, chosen.debias, path)


def _assign_folds(rows: Cases, seed: int) -> IntArray:
    """Each run of rows with neighbouring targets is dealt out over the folds, so that the folds are alike."""
    runs = -(-len(rows) // _FOLDS)
    deals = np.random.default_rng(seed).permuted(np.tile(np.arange(_FOLDS), (runs, 1)), axis=1)
    assigned = np.empty(len(rows), dtype=np.intp)
    assigned[rows.y.argsort(kind="stable")] = deals.ravel()[: len(rows)]
    return assigned


def _trials(folds: Sequence[Sequence[_Fold]], shares: FloatArray, weights: FloatArray) -> Iterator[_Trial]:
    """Each price in turn, with its best debias share."""
    parts = [part for fold in folds for part in fold]
    constant_losses = np.concatenate([np.sum([part.constant_losses for part in fold], axis=0) for fold in folds])
    constant_loss = float(weights @ constant_losses)
    highest = max(part.highest_gain for part in parts)
    for prices in [prices for prices in _PRICES if prices.rule < 0.6 * highest] or _PRICES[:1]:
        results = [[part.try_prices(prices, shares) for part in fold] for fold in folds]
        terms = sum(size for fold in results for size, _ in fold) / len(folds)
        losses = np.concatenate([np.sum([losses for _, losses in fold], axis=0) for fold in results], axis=1)
        gains = (constant_losses - losses) / (constant_loss or 1.0)
        # Single precision turns ties that rounding has broken back into ties.
        best = int((gains @ weights).astype(np.float32).argmax())
        yield _Trial(prices, float(shares[best]), terms, gains[best], float(gains[best] @ weights))
        if np.mean([part.grown_terms for part in parts]) >= _LONGEST_TABLE:
            return


def _until_no_better(path: Iterator[_Trial], weights: FloatArray) -> list[_Trial]:
    trials, misses = [next(path)], 0
    for trial in path:
        best = max(trials, key=lambda earlier: earlier.score)
        trials.append(trial)
        # Until rules enter, a score that stands still says nothing.
        misses = misses + 1 if trial.terms >= 1 and trial.score < best.score + _SLIGHT else 0
        if misses == _PATIENCE or (best.terms >= 1 and _is_worse(trial, best, weights)):
            break
    return trials


def _is_worse(trial: _Trial, best: _Trial, weights: FloatArray) -> bool:
    """By more than a trifle, and more than the standard error of the row-by-row difference."""
    shortfall = best.score - trial.score
    return bool(shortfall > max(_SLIGHT, float(np.linalg.norm(weights * (best.gains - trial.gains - shortfall)))))
