"""`lambda0: auto`: the shortest table whose cross-validated score is within noise of the best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.errors import DataError
from linfit.models.base.folds import deal
from linfit.models.rules.binning import BinnedData
from linfit.models.rules.fitting import Fitter, SizeLimit, Task, side_by_side
from linfit.models.rules.objectives import Restricted
from linfit.models.rules.pool import PenaltyWeights, Pool
from linfit.models.rules.search import Search

_FOLDS = 5
# At first, only as many folds are scored as hold this many rows. The rest are too if the signal is weak: if the best
# score is under this many of its standard errors.
_ENOUGH_HELD_OUT, _CLEAR_SIGNAL = 3000, 10
# With many classes or quantiles, each fold is many fits, and at first there are only about this many in all.
_MAX_FITS = 30
# A fold's fit is only scored, so it ignores gains below this share of lambda0, and Newton's method stops early.
_TOLERANCE = 0.1
_PRECISION = 0.3
# The last rounds of a long search gain next to nothing, so a fold's fit stops short of them.
_FOLD_PROGRESS = 1e-3
DEBIAS_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
# Round numbers from 0.5 down, with lambda1 a fifth of lambda0.
_PENALTIES = tuple(
    PenaltyWeights(float(f"{digit}e-{power}"), float(f"{2 * digit}e-{power + 1}"))
    for power in range(1, 7)
    for digit in (5, 2, 1)
)
_LONG_TABLE, _LONG_TO_REFIT = 120, 20
_SIZES = (100, 60, 40, 20)
# A share of the best score that is not worth a longer table, however sure it is.
_SLIGHT = 3e-3
# The path ends after this many penalties in a row that add nothing.
_PATIENCE = 2


@dataclass(frozen=True)
class Trial:
    penalty: PenaltyWeights
    limit: SizeLimit
    debias: float
    terms: float  # in a fold's table, on average, over all outputs
    grown: float  # the same for one output, before the limit
    gains: FloatArray  # how far each held-out row's loss is below the constant model's, over that model's mean loss
    score: float  # their mean


@dataclass(frozen=True)
class Choice:
    penalty: PenaltyWeights
    debias: float
    limit: SizeLimit
    path: tuple[dict[str, Any], ...] = ()
    starts: tuple[Pool, ...] = ()  # for each output, the terms that one fold found at this penalty

    def path_with(self, saved: int) -> tuple[dict[str, Any], ...]:
        """By size. The chosen row has that of the table fitted to all rows, in place of the folds' mean."""
        steps = (step | {"terms": saved} if step["chosen"] else step for step in self.path)
        return tuple(sorted(steps, key=lambda step: step["terms"]))


def choose(folds: "Folds", limit: SizeLimit, near_limit: int) -> Choice:
    """The path of penalties ends at the latest where the next tables would outgrow the search's `near_limit`."""
    longest = max(5 * near_limit // 6, _LONG_TABLE)
    trials = _falling_penalties(folds, limit, longest)
    if folds.widen_for(_best(trials)):
        trials = _falling_penalties(folds, limit, longest)
    trials += _shorter_tables(folds, _best(trials))
    best = _best(trials)
    close = [trial for trial in trials if not _is_worse(trial, best, folds)]
    chosen = min(close, key=lambda trial: (trial.terms, -trial.score))
    path = tuple(
        {
            "lambda0": trial.penalty.rule,
            "max_rules": trial.limit.terms,
            "debias": trial.debias,
            "terms": round(trial.terms),
            "score": trial.score,
            "chosen": trial is chosen,
        }
        for trial in trials
        if round(trial.terms) or trial is chosen
    )
    return Choice(chosen.penalty, chosen.debias, chosen.limit, path, folds.pools(chosen.penalty))


def _falling_penalties(folds: "Folds", limit: SizeLimit, longest: int) -> list[Trial]:
    first, *rest = [penalty for penalty in _PENALTIES if penalty.rule < 0.6 * folds.highest_gain] or _PENALTIES[:1]
    trials, misses = [folds.trial(first, limit)], 0
    for penalty in rest:
        best = _best(trials)
        # Once a refit only overfits, that of a longer table will too.
        trial = folds.trial(penalty, limit, refits=best.debias > 0 or best.grown < _LONG_TO_REFIT)
        trials.append(trial)
        # Until rules enter, a score that stands still says nothing.
        misses = misses + 1 if trial.grown >= 1 and trial.score < best.score * (1 + _SLIGHT / 2) else 0
        overfits = _is_worse(trial, best, folds) or (trial.score < best.score and trial.grown > 2 * best.grown)
        if misses == (1 if folds.are_few else _PATIENCE) or trial.grown >= longest or (overfits and best.grown >= 1):
            break
    return trials


def _shorter_tables(folds: "Folds", best: Trial) -> Iterator[Trial]:
    """A long table cut down is usually more accurate than one that a high penalty has kept short."""
    for size in _SIZES:
        if size < 0.8 * best.grown and (best.limit.terms is None or size < best.limit.terms):
            yield (trial := folds.trial(best.penalty, replace(best.limit, terms=size)))
            if _is_worse(trial, best, folds):
                return


def _best(trials: list[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.score)


def _is_worse(trial: Trial, best: Trial, folds: "Folds") -> bool:
    return best.score - trial.score > max(_SLIGHT * best.score, folds.noise(best, trial))


class Folds:
    """The tasks' rows are in one order, and their losses are added up."""

    def __init__(self, tasks: Sequence[Task], search: Search, debias_shares: Sequence[float], seed: int) -> None:
        rows, self._shares = tasks[0].rows, np.array(debias_shares)
        if len(rows) < _FOLDS:
            raise DataError(f"lambda0 auto needs at least {_FOLDS} rows, and there are {len(rows)}. Give it a number.")
        self._tasks, self._search = tasks, replace(search, relative_tolerance=_TOLERANCE, least_progress=_FOLD_PROGRESS)
        self._assigned = _assign_folds(rows, seed)
        self._count = int(self._assigned.max()) + 1
        self._folds: list[list[_Fold]] = []
        units = len(rows) if rows.units is None else int(rows.units.max()) + 1
        self._usual = min(self._count, math.ceil(_FOLDS * _ENOUGH_HELD_OUT / units))
        self._use(min(self._usual, math.ceil(_MAX_FITS / len(tasks))))

    @property
    def are_few(self) -> bool:
        """Whether there are so many outputs that folds are being saved."""
        return len(self._folds) < self._usual

    def widen_for(self, best: Trial) -> bool:
        """Bring in the other folds, if there are any and those in use are too few to judge by."""
        if len(self._folds) == self._count or best.score > _CLEAR_SIGNAL * self._standard_error(best.gains):
            return False
        self._use(self._count)
        return True

    def _use(self, count: int) -> None:
        masks = [self._assigned == fold for fold in range(count)]
        held_out = self._tasks[0].rows.take(np.concatenate([mask.nonzero()[0] for mask in masks]))
        self._weights, self._units = held_out.shares, held_out.units
        self._folds += [[_Fold(task, mask, self._search) for task in self._tasks] for mask in masks[len(self._folds) :]]
        self._constant_losses = _joined([[part.constant_losses for part in fold] for fold in self._folds])
        self.highest_gain = max(part.highest_gain for fold in self._folds for part in fold)

    def trial(self, penalty: PenaltyWeights, limit: SizeLimit, refits: bool = True) -> Trial:
        """With the best of the debias shares, or unless it `refits`, the least."""
        shares = self._shares if refits else self._shares[:1]
        fits = [partial(part.score, penalty, limit, shares) for fold in self._folds for part in fold]
        scored = iter(side_by_side(fits, len(self._assigned)))
        results = [[next(scored) for _ in fold] for fold in self._folds]
        sizes = np.array([[result[:2] for result in fold] for fold in results]).mean(axis=0)
        losses = _joined([[result[2] for result in fold] for fold in results])
        gains = (self._constant_losses - losses) / (self._weights @ self._constant_losses or 1.0)
        # Single precision turns ties that rounding has broken back into ties.
        scores = (gains @ self._weights).astype(np.float32)
        best = int(scores.argmax())
        terms, grown = float(sizes[:, 0].sum()), float(sizes[:, 1].mean())
        return Trial(penalty, limit, float(self._shares[best]), terms, grown, gains[best], float(scores[best]))

    def pools(self, penalty: PenaltyWeights) -> tuple[Pool, ...]:
        return tuple(part.grown[penalty].pool for part in self._folds[0])

    def noise(self, one: Trial, other: Trial) -> float:
        """The standard error of the difference of their scores, taken in pairs.

        Folds that were left out to save time must not buy a shorter table, so it is that of the usual number.
        """
        return self._standard_error(one.gains - other.gains) * min(len(self._folds) / self._usual, 1.0) ** 0.5

    def _standard_error(self, values: FloatArray) -> float:
        """Of their weighted mean. The rows of one unit are not independent, and count together."""
        parts = self._weights * (values - self._weights @ values)
        return float(np.linalg.norm(parts if self._units is None else np.bincount(self._units, parts)))


class _Fold:
    """One output's fits on the rows outside a fold, scored on the rows inside."""

    def __init__(self, task: Task, inside: BoolArray, search: Search) -> None:
        self._held_out = task.rows.take(inside.nonzero()[0])
        objective = replace(task.objective.stand_in(), precision=_PRECISION, is_guide=True)
        self._fitter = Fitter(task.rows.take((~inside).nonzero()[0]), objective, search)
        self.grown: dict[PenaltyWeights, Restricted] = {}
        data = self._fitter.data
        constant = objective.solve(Pool.of(data, [], [()], np.array([objective.constant(data)])), np.zeros(1))
        self.constant_losses = objective.losses(self._held_out.y, constant.pool.coef.repeat(len(self._held_out)))
        self.highest_gain = float(np.abs(constant.gradient).sum()) / 2  # that of a rule that splits it by sign

    def score(self, penalty: PenaltyWeights, limit: SizeLimit, shares: FloatArray) -> tuple[int, int, FloatArray]:
        """The table's size after and before the limit, and its losses: debias shares × held-out rows."""
        if penalty not in self.grown:
            self.grown[penalty] = self._fitter.grow(penalty).solution
        grown = self.grown[penalty]
        selected = self._fitter.select(grown, penalty, limit)
        pool = selected.pool
        refitted = self._fitter.refit(selected, penalty).pool if shares.any() else pool
        penalised, unpenalised = pool.on(self._held_out).columns.scores(np.array([pool.coef, refitted.coef]))
        scores = penalised + shares[:, None] * (unpenalised - penalised)
        losses = self._fitter.objective.losses(np.broadcast_to(self._held_out.y, scores.shape), scores)
        return int(limit.sizes(pool).sum()), int(grown.pool.in_use().sum()) - 1, losses


def _joined(losses: Sequence[Sequence[FloatArray]]) -> FloatArray:
    """Added up over each fold's outputs, and laid end to end."""
    return np.concatenate([np.sum(of_fold, axis=0) for of_fold in losses], axis=-1)


def _assign_folds(rows: BinnedData, seed: int) -> IntArray:
    """Each run of rows with neighbouring targets is dealt out over the folds, so that the folds are alike."""
    if rows.units is not None:
        return deal(rows.units, _FOLDS, seed)
    runs = -(-len(rows) // _FOLDS)
    random = np.random.default_rng(seed)
    deals = random.permuted(np.tile(np.arange(_FOLDS), (runs, 1)), axis=1)
    assigned = np.empty(len(rows), dtype=np.intp)
    # Equal rows lie side by side. Dealt in that order they would make the folds copies, which hides overfitting.
    order = random.permutation(len(rows))
    assigned[order[rows.y[order].argsort(kind="stable")]] = deals.ravel()[: len(rows)]
    return assigned
