"""A classifier under its fairness options: at a given threshold, or at the loosest that reaches `min_ratio`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError, Note, RequirementError
from linfit.models.base.estimator import Problem
from linfit.models.base.terms import Fit
from linfit.models.fairness import FairnessOptions
from linfit.models.group_rates import Selection, measure_selection, no_groups_text, selection_notes, ungrouped

_STEPS = 16
_MAX_TAIL = 32
_PAST_ZERO = np.geomspace(1 / 64, 1, 13)
_ZOOMS = 3
_PRECISION = 1e-3  # of the threshold, relative to it
_MAX_HALVINGS = 14
_PAST_ZERO_NOTE = Note(
    "A covariance of 0 does not reach min_ratio, so the threshold is negative: "
    "on average, the scores now favour the groups that they would otherwise disfavour."
)


def fit_within_bound(
    problem: Problem,
    options: FairnessOptions,
    fit_at: Callable[[float | None], Fit],
    covariances: Callable[[], FloatArray],
    past_zero: bool = False,
) -> tuple[Fit, Selection]:
    """The fit, which under `min_ratio` has the threshold in `chosen`, and whom it selects.

    `fit_at(threshold)` fits under that bound, or none, and should start from its last answer. `covariances()` gives
    those of the fit without a bound, for every constraint and output; it is called right after that fit.
    `past_zero` says that `fit_at` takes negative thresholds too, as `Contrasts.constraints` describes them.
    """
    # A missing or misspelt label is refused before any fit.
    options.favourable(problem.classes)
    fit = fit_at(options.threshold)
    selection = measure_selection(problem, options, fit)
    if options.min_ratio is None:
        return _with_notes(problem, options, fit, selection), selection
    if features := ungrouped(problem, selection):
        raise DataError(f"{no_groups_text(features[0])}. Put them in bands, or give covariance_threshold instead.")
    tried: dict[float | None, tuple[Fit, Selection]] = {None: (fit, selection)}

    def ratio_at(threshold: float) -> float:
        candidate = fit_at(threshold)
        tried[threshold] = candidate, measure_selection(problem, options, candidate)
        return tried[threshold][1].ratio or 0.0

    threshold, free_ratio = None, selection.ratio or 0.0
    if free_ratio < options.min_ratio:
        ladder = _ladder(np.abs(covariances()), past_zero)
        threshold = loosest_threshold(ratio_at, options.min_ratio, ladder, free_ratio)
    fit, selection = tried[threshold]
    fit = replace(fit, chosen={**fit.chosen, "covariance_threshold": threshold})
    if threshold is not None and threshold < 0:
        fit = replace(fit, notes=(*fit.notes, _PAST_ZERO_NOTE))
    return _with_notes(problem, options, fit, selection), selection


def _with_notes(problem: Problem, options: FairnessOptions, fit: Fit, selection: Selection) -> Fit:
    return replace(fit, notes=(*fit.notes, *selection_notes(problem, options, selection)))


def loosest_threshold(
    ratio_at: Callable[[float], float], goal: float, ladder: list[float], first_ratio: float
) -> float:
    """`ladder` holds falling thresholds. The first binds nothing, and its ratio is short of `goal`.

    The ratio need not rise steadily as the bound tightens: it can peak and fall again. So this scans from loose to
    tight, looks closer around the best ratio if none reaches the goal, and bisects above the first that does.
    """
    ratios = {ladder[0]: first_ratio}

    def reaches(threshold: float) -> bool:
        if threshold not in ratios:
            ratios[threshold] = ratio_at(threshold)
        return ratios[threshold] >= goal

    candidates = ladder
    for _ in range(1 + _ZOOMS):
        if (tight := next(filter(reaches, candidates), None)) is not None:
            break
        tried = sorted(ratios, reverse=True)
        peak = int(np.argmax([ratios[threshold] for threshold in tried]))
        candidates = np.linspace(tried[max(peak - 1, 0)], tried[min(peak + 1, len(tried) - 1)], _STEPS + 1).tolist()
    else:
        raise RequirementError(
            f"No covariance bound reaches min_ratio {goal:g} on the training rows. The best ratio reached is "
            f"{np.floor(max(ratios.values()) * 1e4) / 1e4:g}. "
            "Lower min_ratio, merge small groups, or try a stronger penalty."
        )
    loose = min(threshold for threshold in ratios if threshold > tight)
    for _ in range(_MAX_HALVINGS):
        if loose - tight <= _PRECISION * abs(loose):
            break
        middle = (tight + loose) / 2
        tight, loose = (middle, loose) if reaches(middle) else (tight, middle)
    return tight


def _ladder(free: FloatArray, past_zero: bool) -> list[float]:
    """Even steps down from the largest covariance, then shrinking ones until they bind the smallest, then 0.

    Scores with no covariance can still select at unequal rates, which is the reason to go past 0.
    """
    if not free.any():
        return [0.0]
    even = free.max() * np.arange(_STEPS, 1, -1) / _STEPS
    lowest = max(free[free > 0].min(), 1e-9 * free.max()) / _STEPS
    count = min(_MAX_TAIL, int(np.ceil(2 * np.log2(even[-1] / lowest))))
    beyond = (-free.max() * _PAST_ZERO).tolist() if past_zero else []
    return [*even.tolist(), *np.geomspace(even[-1], lowest, count + 1)[1:].tolist(), 0.0, *beyond]
