"""Logistic regression under a fairness bound, and the search for the loosest bound that reaches `min_ratio`.

It minimises Σv·logloss + ‖w‖₁/C, or + ½‖w‖₂²/C, within the bound.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Annotated, Any, Literal, TypeVar

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.decisions import Decision, decide
from linfit.models.base.errors import DataError, Note, RequirementError, SolverError, counted
from linfit.models.base.estimator import Estimator, Problem
from linfit.models.base.families import LOGISTIC, Family
from linfit.models.base.frame import Frame
from linfit.models.base.options import Option, OptionError
from linfit.models.base.scores import chunks, matrix_scores, predictions
from linfit.models.base.terms import Fill, Fit
from linfit.models.base.threads import own_threads, thread_map
from linfit.models.class_splits import Split, separation_notes, split_classes
from linfit.models.design import Design
from linfit.models.fairness import Contrasts, FairnessOptions, counted_classes
from linfit.models.group_rates import MAX_NUMERIC_GROUPS, Criterion, Selection
from linfit.models.linear import has_no_minimum, linear_fit
from linfit.models.solvers.rows import Block, Rows
from linfit.models.solvers.smooth import SmoothProblem
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True)
class FairOptions(FairnessOptions):
    C: Annotated[float, Option("The inverse of the penalty's strength.", gt=0)] = 1.0
    penalty: Annotated[Literal["l1", "l2", "none"] | None, Option("The norm of the penalty.")] = "l1"
    fit_intercept: Annotated[bool, Option("Fit an intercept. It is never penalised.")] = True
    max_iter: Annotated[
        int, Option("The most Newton steps for one fit. Needing more is an error.", ge=1, rare=True)
    ] = 100
    multi_class: Annotated[
        Literal["ovr", "ovo"], Option("For more than two classes: each against the rest, or every pair.")
    ] = "ovr"
    n_jobs: Annotated[
        int | None, Option("How many binary problems to solve at once; -1 for one per core.", rare=True)
    ] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_jobs == 0:
            raise OptionError("n_jobs", "is 0, but must be at least 1, or -1 for one per core.")


@dataclass(frozen=True, kw_only=True)
class ParityOptions(FairOptions):
    def criterion(self) -> Criterion:
        return "demographic_parity"


@dataclass(frozen=True, kw_only=True)
class OpportunityOptions(FairOptions):
    def criterion(self) -> Criterion:
        return "equal_opportunity"


class BinaryProblem:
    """mean(loss) + penalty for one output, solved at one threshold after another.

    The blocks of `rows` hold class positions and the sensitive columns. `count` is how many of them the split takes.
    """

    def __init__(
        self,
        problem: Problem,
        options: FairnessOptions,
        rows: Rows,
        split: Split,
        penalty: Penalty,
        family: Family = LOGISTIC,
        count: int | None = None,
    ) -> None:
        self._problem, self._options, self._rows, self._split = problem, options, rows, split
        self.smooth = SmoothProblem(rows.transformed(split.block, count), family, penalty)

    @cached_property
    def _bound(self) -> tuple[Contrasts, FloatArray]:
        """The sensitive contrasts, and their covariances with each conditioned column."""
        options, rows, conditioned = self._options, self._rows, self.smooth.conditioned
        classes = counted_classes(options.criterion(), options.favourable(self._problem.classes), self._split)
        contrasts = Contrasts.learn(rows, self._problem.sensitive, classes)
        return contrasts, contrasts.covariances(rows.transformed(conditioned.change.block), conditioned.scale)

    def solve(self, threshold: float | None, max_iter: int | None = None) -> Solution:
        constraints = None
        if threshold is not None:
            contrasts, covariances = self._bound
            constraints = contrasts.constraints(covariances, threshold, self.free if threshold < 0 else None)
        solution = self.smooth.solve(constraints, max_iterations=max_iter)
        if solution.iterations == max_iter and not (solution.gap or 0.0) <= TOLERANCE:
            raise SolverError(f"The fit had not reached its optimum after {counted(max_iter, 'step')}. Raise max_iter.")
        return solution

    @cached_property
    def free(self) -> FloatArray:
        """The covariances of the fit without a bound."""
        return self._bound[1] @ self.smooth.conditioned.change.enter(self.solve(None).coef)


def fit_fair(problem: Problem, options: FairOptions) -> Fit:
    return fit_and_measure(problem, options)[0]


def fit_and_measure(problem: Problem, options: FairOptions) -> tuple[Fit, Selection]:
    design = Design(problem, options.fit_intercept)
    link, splits = split_classes(problem.classes, options.multi_class)
    sizes = dict(zip(splits, _sizes(problem, design.rows, splits), strict=True))

    def prepared(split: Split) -> BinaryProblem:
        count, weight = sizes[split]
        if not count:
            raise DataError(f"No training row belongs to {split.name}. Use multi_class ovr, or merge rare classes.")
        # The solver takes the mean of the loss, and the objective its sum.
        strength = 1 / (options.C * weight)
        penalty = design.penalty(strength * (options.penalty == "l1"), strength * (options.penalty == "l2"))
        return BinaryProblem(problem, options, design.rows, split, penalty, count=int(count))

    parts = _side_by_side(prepared, splits, options.n_jobs)

    def fit_at(threshold: float | None) -> Fit:
        found = _side_by_side(lambda part: part.solve(threshold, options.max_iter), parts, options.n_jobs)
        solutions = {
            split.name: replace(solution, objective=solution.objective * sizes[split][1])
            for split, solution in zip(splits, found, strict=True)
        }
        unpenalised = zip(solutions, parts, strict=True) if options.penalty in ("none", None) else ()
        separated = [name for name, part in unpenalised if has_no_minimum(part.smooth)]
        return linear_fit(design, solutions, link, separation_notes(separated, "A penalty gives a minimum."))

    return fit_within_bound(problem, options, fit_at, lambda: np.concatenate([part.free for part in parts]))


def _sizes(problem: Problem, rows: Rows, splits: Sequence[Split]) -> list[FloatArray]:
    """For each binary problem, its number of rows and their weight. It takes a pass only where it must."""
    if problem.weight is None and splits[0].classes is None:
        return [np.full(2, float(rows.count))] * len(splits)
    count = len(problem.classes)

    def sums(block: Block) -> tuple[Any, ...]:
        codes = block.y.astype(np.intp)
        return np.bincount(codes, minlength=count), np.bincount(codes, block.weights, count)

    by_class = np.column_stack(rows.sum(sums)).astype(float)
    return [by_class[list(split.classes or range(count))].sum(axis=0) for split in splits]


def _side_by_side(function: Callable[[T], R], items: Sequence[T], jobs: int | None) -> list[R]:
    """One at a time, the threads share each problem's rows. Otherwise each thread takes whole problems."""
    if jobs is None or jobs == 1:
        return list(map(function, items))
    with own_threads(jobs if jobs > 0 else max(1, (os.cpu_count() or 1) + 1 + jobs)):
        return list(thread_map(function, items))


_POSITIONAL = ("sensitive_cols", "C", "penalty", "fit_intercept", "max_iter", "train_sensitive_cols")

DEMOGRAPHIC_PARITY = Estimator(
    name="DemographicParityClassifier",
    summary="Logistic regression that limits how far its decisions follow the sensitive columns.",
    options=ParityOptions,
    fit=fit_fair,
    positional=("covariance_threshold", *_POSITIONAL),
    task="classification",
    out_of_core=True,
)
EQUAL_OPPORTUNITY = Estimator(
    name="EqualOpportunityClassifier",
    summary="Logistic regression that keeps decisions on the favourable label's rows from following the groups.",
    options=OpportunityOptions,
    fit=fit_fair,
    positional=("covariance_threshold", "positive_target", *_POSITIONAL),
    task="classification",
    out_of_core=True,
)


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
    selection: Selection  # under the options' criterion: of the favourable class, or of each if that is unknown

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
) -> tuple[Fit, Selection]:
    """The fit, which under `min_ratio` has the threshold in `chosen`, and whom it selects.

    `fit_at(threshold)` fits under that bound, or none, and should start from its last answer. A negative threshold is
    as `Contrasts.constraints` describes it. `covariances()` gives those of the fit without a bound, for every
    constraint and output; it is called right after that fit.
    """
    # A missing or misspelt label is refused before any fit.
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

    def of_chunk(chunk: Frame) -> tuple[IntArray, Selection]:
        decisions, truth = _decisions(saved, chunk, problem.fill, problem.decision), problem.targets(chunk)
        sensitive = {feature.name: chunk[feature.name] for feature in problem.sensitive}
        selection = Selection.count(sensitive, decisions, truth, problem.weights(chunk), criteria, labels)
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


def _columns_with_no_ratio(problem: Problem, selection: Selection) -> tuple[list[str], list[str]]:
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
) -> tuple[Fit, Selection]:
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
