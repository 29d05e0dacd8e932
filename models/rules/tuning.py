"""`lambda0="auto"`: the shortest table whose cross-validated score is within noise of the best."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from linfit.models.rules.fitting import Limit
from linfit.models.rules.folds import Folds, Trial
from linfit.models.rules.pool import Prices

DEBIAS_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
# Round numbers from 0.5 down, with lambda1 a fifth of lambda0.
_PRICES = tuple(
    Prices(float(f"{digit}e-{power}"), float(f"{2 * digit}e-{power + 1}"))
    for power in range(1, 7)
    for digit in (5, 2, 1)
)
_LONG_TABLE = 120
_SIZES = (100, 60, 40, 20)
# A difference in score that is not worth a longer table, however sure it is.
_SLIGHT = 2e-3
# The path ends after this many prices in a row that add nothing.
_PATIENCE = 2


@dataclass(frozen=True)
class Choice:
    prices: Prices
    debias: float
    limit: Limit
    path: tuple[dict[str, Any], ...] = ()


def choose(folds: Folds, limit: Limit, near_limit: int) -> Choice:
    """The path of prices ends at the latest where tables outgrow the search's `near_limit`."""
    trials = _falling_prices(folds, limit, max(near_limit, _LONG_TABLE))
    trials += _shorter_tables(folds, _best(trials))
    best = _best(trials)
    close = [trial for trial in trials if not _is_worse(trial, best, folds)]
    chosen = min(close, key=lambda trial: (trial.terms, -trial.score))
    path = tuple(
        {
            "lambda0": trial.prices.rule,
            "max_rules": trial.limit.terms,
            "debias": trial.debias,
            "terms": round(trial.terms),
            "score": trial.score,
            "chosen": trial is chosen,
        }
        for trial in sorted(trials, key=lambda trial: round(trial.terms))
        if round(trial.terms) or trial is chosen
    )
    return Choice(chosen.prices, chosen.debias, chosen.limit, path)


def _falling_prices(folds: Folds, limit: Limit, longest: int) -> list[Trial]:
    first, *rest = [prices for prices in _PRICES if prices.rule < 0.6 * folds.highest_gain] or _PRICES[:1]
    trials, misses = [folds.trial(first, limit)], 0
    for prices in rest:
        best, trial = _best(trials), folds.trial(prices, limit)
        trials.append(trial)
        # Until rules enter, a score that stands still says nothing.
        misses = misses + 1 if trial.grown >= 1 and trial.score < best.score + _SLIGHT / 2 else 0
        overfits = _is_worse(trial, best, folds) or (trial.score < best.score and trial.grown > 2 * best.grown)
        if misses == _PATIENCE or trial.grown >= longest or (overfits and best.grown >= 1):
            break
    return trials


def _shorter_tables(folds: Folds, best: Trial) -> Iterator[Trial]:
    """A long table cut down is usually more accurate than one that a high price has kept short."""
    for size in _SIZES:
        if size < 0.8 * best.grown and (best.limit.terms is None or size < best.limit.terms):
            yield (trial := folds.trial(best.prices, replace(best.limit, terms=size)))
            if _is_worse(trial, best, folds):
                return


def _best(trials: list[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.score)


def _is_worse(trial: Trial, best: Trial, folds: Folds) -> bool:
    return best.score - trial.score > max(_SLIGHT, folds.noise(best, trial))
