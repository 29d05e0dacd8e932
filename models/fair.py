"""Logistic regression under a fairness bound.

It minimises Σv·logloss + ‖w‖₁/C, or + ½‖w‖₂²/C, within the bound.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError, SolverError, counted
from linfit.models.base.estimator import Estimator, Problem
from linfit.models.base.families import LOGISTIC, Family
from linfit.models.base.options import Option, OptionError
from linfit.models.base.terms import Fit
from linfit.models.base.threads import own_threads, thread_map
from linfit.models.class_splits import Split, separation_notes, split_classes
from linfit.models.design import Design
from linfit.models.fairness import Contrasts, FairnessOptions, counted_classes
from linfit.models.group_rates import Criterion, SelectionRates
from linfit.models.linear import has_no_minimum, linear_fit
from linfit.models.min_ratio import fit_within_bound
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


def fit_and_measure(problem: Problem, options: FairOptions) -> tuple[Fit, SelectionRates]:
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
