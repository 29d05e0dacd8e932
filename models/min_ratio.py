"""Measuring whom a fair fit selects, and the search for the loosest bound that reaches `min_ratio`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.decisions import Decision, decide
from linfit.models.base.errors import DataError, Note, RequirementError
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import Frame
from linfit.models.base.scores import chunks, matrix_scores, predictions
from linfit.models.base.terms import Fill, Fit
from linfit.models.base.threads import thread_map
from linfit.models.fairness import FairnessOptions
from linfit.models.group_rates import MAX_NUMERIC_GROUPS, SelectionRates

_CLOSE = 1e-6  # log-odds, far above any rounding error in them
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


@dataclass(frozen=True)
class _Measured:
    """A fit, and its decisions on the training rows."""

    fit: Fit
    given: IntArray  # rows given each class
    selection: SelectionRates  # under the options' criterion: of the favourable class, or of each if that is unknown

    @property
    def ratio(self) -> float:
        """For `min_ratio`, which has a favourable class."""
        (key,) = self.selection.rates
        return self.selection.ratio(*key) or 0.0


def fit_within_bound(
    problem: Problem,
    options: FairnessOptions,
    fit_at: Callable[[float | None], Fit],
    covariances: Callable[[], FloatArray],
) -> tuple[Fit, SelectionRates]:
    """The fit, which under `min_ratio` has the threshold in `chosen`, and whom it selects.

    `fit_at(threshold)` fits under that bound, or none, and should start from its last answer. A negative threshold is
    as `Contrasts.constraints` describes it. `covariances()` gives those of the fit without a bound, for every
    constraint and output; it is called right after that fit.
    """
    # A label that is needed but not given is refused before any fit.
    options.favourable(problem.classes)
    first = _measure(problem, options, fit_at(options.threshold))
    too_many, too_few = _columns_with_no_ratio(problem, first.selection)
    if options.min_ratio is None:
        notes = [Note(f"{text}, so it has no ratio.") for text in too_many] + [Note(f"{t}.", True) for t in too_few]
        return _with_notes(problem, options, first, notes)
    if too_many:
        raise DataError(f"{too_many[0]}. Put them in bands, or give covariance_threshold instead.")
    if too_few:
        raise RequirementError(f"{too_few[0]}, so no ratio can reach min_ratio. Check the training rows.")
    tried: dict[float | None, _Measured] = {None: first}

    def ratio_at(threshold: float) -> float:
        tried[threshold] = _measure(problem, options, fit_at(threshold))
        return tried[threshold].ratio

    threshold = None
    if first.ratio < options.min_ratio:
        threshold = loosest_threshold(ratio_at, options.min_ratio, _ladder(np.abs(covariances())), first.ratio)
    best = tried[threshold]
    fit = replace(best.fit, chosen={**best.fit.chosen, "covariance_threshold": threshold})
    reached = f"The ratio on the training rows is {best.ratio:.4f}, which meets your limit of {options.min_ratio:g}."
    notes = [_PAST_ZERO_NOTE] if threshold is not None and threshold < 0 else []
    return _with_notes(problem, options, replace(best, fit=fit), [*notes, Note(reached)])


def _measure(problem: Problem, options: FairnessOptions, fit: Fit) -> _Measured:
    """One pass. The decisions come from the terms as `predict` adds them up, so the ratio holds for the saved model."""
    favourable, count = options.favourable(problem.classes), len(problem.classes)
    criteria = [options.criterion() or "demographic_parity"]
    labels = range(count) if favourable is None else [favourable]
    saved = problem.rounded(fit)

    def of_chunk(chunk: Frame) -> tuple[IntArray, SelectionRates]:
        decisions, truth = _decisions(saved, chunk, problem.fill, problem.decision), problem.targets(chunk)
        sensitive = {feature.name: chunk[feature.name] for feature in problem.sensitive}
        selection = SelectionRates.count(sensitive, decisions, truth, problem.weights(chunk), criteria, labels)
        return np.bincount(decisions, minlength=count), selection

    by_frame = problem.source.map(lambda frame: list(thread_map(of_chunk, list(chunks(frame)))))
    given, selections = zip(*(part for parts in by_frame for part in parts), strict=True)
    return _Measured(fit, reduce(add, given), reduce(add, selections))


def _decisions(fit: Fit, frame: Frame, fill: Fill, decision: Decision | None = None) -> IntArray:
    """On a plain matrix one product decides all rows but those too close to call."""
    if decision or fit.link != "logistic" or (values := matrix_scores(fit, frame)) is None:
        return decide(predictions(fit, frame, fill), decision)
    odds, intercept = values[:, 0], sum(term.coefficient for term in fit.outputs[0].terms if term.is_intercept)
    decisions = (odds > 0).astype(np.intp)
    if len(close := np.flatnonzero(np.abs(odds) < _CLOSE * (1 + abs(intercept)))):
        decisions[close] = _decisions(fit, frame.take(close), fill)
    return decisions


def _columns_with_no_ratio(problem: Problem, selection: SelectionRates) -> tuple[list[str], list[str]]:
    """The start of a sentence on each column with too many groups, and on each with too few."""
    measurements = [feature.name for feature in problem.sensitive if feature.name not in selection.columns]
    lone = {name for columns in selection.rates.values() for name, rates in columns.items() if len(rates.groups) < 2}
    too_many = f"has more than {MAX_NUMERIC_GROUPS} distinct values, too many for groups"
    return (
        [f"Sensitive column {name!r} {too_many}" for name in measurements],
        [f"Sensitive column {name!r} has no two groups to compare" for name in sorted(lone)],
    )


def _with_notes(
    problem: Problem, options: FairnessOptions, found: _Measured, notes: list[Note]
) -> tuple[Fit, SelectionRates]:
    if np.count_nonzero(found.given) == 1:
        label = problem.classes[int(found.given.argmax())]
        advice = "Loosen the bound or the penalty" if options.is_bounded else "Loosen the penalty"
        notes.append(Note(f"The model predicts one class, {label}, for every training row. {advice}.", warning=True))
    return replace(found.fit, notes=(*found.fit.notes, *notes)), found.selection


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


def _ladder(free: FloatArray) -> list[float]:
    """Even steps down from the largest covariance, then shrinking ones until they bind the smallest, then 0.

    Scores with no covariance can still select at unequal rates, which is the reason to go past 0.
    """
    if not free.any():
        return [0.0]
    even = free.max() * np.arange(_STEPS, 1, -1) / _STEPS
    lowest = max(free[free > 0].min(), 1e-9 * free.max()) / _STEPS
    count = min(_MAX_TAIL, int(np.ceil(2 * np.log2(even[-1] / lowest))))
    beyond = (-free.max() * _PAST_ZERO).tolist()
    return [*even.tolist(), *np.geomspace(even[-1], lowest, count + 1)[1:].tolist(), 0.0, *beyond]
