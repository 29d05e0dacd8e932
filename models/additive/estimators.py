"""Additive tables: a search chooses the lines on a sample, and a certified ridge fit on all rows gives their values."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from linfit.models.additive.options import AdditiveOptions, ClassifierOptions, RegressionOptions
from linfit.models.additive.selection import Selector
from linfit.models.additive.table import RidgeProblem
from linfit.models.base.errors import Note, listed
from linfit.models.base.estimator import Estimator, Problem
from linfit.models.base.families import LOGISTIC, Family, Pinball, Units
from linfit.models.base.options import OptionError
from linfit.models.base.terms import Fit, Output
from linfit.models.class_splits import split_classes
from linfit.models.fair import BinaryProblem
from linfit.models.linear import joint_fit
from linfit.models.min_ratio import fit_within_bound
from linfit.models.sample import draw_sample
from linfit.models.solvers.quantile.solver import QuantileSolver
from linfit.models.solvers.smooth import SmoothProblem
from linfit.models.solvers.solution import Solution


def fit_regression(problem: Problem, options: RegressionOptions) -> Fit:
    options.check_columns(problem.encoder.features)
    family = options.family()
    sample = draw_sample(problem, zeros_apart=family.link == "log")
    y, units = family.standardized(sample.y, sample.weights)
    losses, solved = family.outputs(), {}
    # Of several quantiles, the most central has the most evidence, and so leads.
    names = sorted(losses, key=lambda name: abs(getattr(losses[name], "quantile", 0.5) - 0.5))
    selections = Selector(problem, sample, options).select(y, [losses[name] for name in names])
    for name, loss in losses.items():
        table = RidgeProblem(problem, selections[names.index(name)], units)
        solved[name] = table, _solve(table, loss)
    return _fit(problem, options, family.link, solved)


def _solve(table: RidgeProblem, family: Family) -> Solution:
    if isinstance(family, Pinball):
        return QuantileSolver(table.rows(), table.penalty).solve(family.quantile)
    return SmoothProblem(table.rows(), family, table.penalty).solve()


def fit_classifier(problem: Problem, options: ClassifierOptions) -> Fit:
    """The lines are chosen without the fairness bound, and their values under it."""
    options.check_columns(problem.encoder.features)
    if options.monotone and len(problem.classes) > 2:
        raise OptionError("monotone", f"needs two classes, and {problem.target!r} has {len(problem.classes)}.")
    options.favourable(problem.classes)
    sample, (link, splits) = draw_sample(problem), split_classes(problem.classes)
    selector, parts = Selector(problem, sample, options), {}
    for split in splits:
        (selection,) = selector.select(1.0 * (sample.y == split.positive), [LOGISTIC])
        table = RidgeProblem(problem, selection, Units())
        parts[split.name] = table, BinaryProblem(problem, options, table.rows(), split, table.penalty)

    def fit_at(threshold: float | None) -> Fit:
        return _fit(
            problem, options, link, {name: (table, part.solve(threshold)) for name, (table, part) in parts.items()}
        )

    if not problem.sensitive:
        return fit_at(None)
    return fit_within_bound(problem, options, fit_at, lambda: np.concatenate([p.free for _, p in parts.values()]))[0]


def _fit(
    problem: Problem, options: AdditiveOptions, link: str, solved: Mapping[str, tuple[RidgeProblem, Solution]]
) -> Fit:
    tables, solutions = zip(*solved.values(), strict=True)
    outputs = tuple(Output(name, table.terms(solution.coef)) for name, (table, solution) in solved.items())
    contradicted = {name for table in tables for name in table.selection.contradicted}
    chosen = {
        "smoothing": float(f"{np.median([table.selection.smoothing for table in tables]):.3g}"),
        "interactions": max(sum(len(term.columns) > 1 for term in output.terms) for output in outputs),
    }
    fit = joint_fit(outputs, solutions, link, tuple(_notes(problem, options, outputs, contradicted)))
    return replace(fit, chosen={name: value for name, value in chosen.items() if getattr(options, name) == "auto"})


def _notes(
    problem: Problem, options: AdditiveOptions, outputs: tuple[Output, ...], contradicted: set[str]
) -> Iterator[Note]:
    used = {name for output in outputs for term in output.terms for name in term.columns}
    if against := [name for name in options.monotone or () if name in contradicted]:
        about = f"the chance of {problem.classes[1]}" if problem.classes else problem.target
        yield Note(f"In the data, {about} clearly goes against monotone for: {listed(against)}.", warning=True)
    if not used and not against:
        yield Note("No column explains more than chance would, so the prediction is a constant.", warning=True)
    elif unused := [feature.name for feature in problem.features if feature.name not in {*used, *against}]:
        yield Note(f"Left out, as adding nothing: {listed(unused, limit=40)}.")
    for name in options.cuts or {}:
        feature = problem.encoder.features[name]
        if len(options.knots(feature)) < len(set((options.cuts or {})[name])):
            yield Note(f"Some cuts of {name!r} have no training rows beyond them, and are left out.", warning=True)


ADDITIVE_REGRESSION = Estimator(
    name="AdditiveRegression",
    summary="One short curve or list for each column, and a few rules, which add up to the prediction.",
    options=RegressionOptions,
    fit=fit_regression,
    positional=(),
    form="additive",
    fills_numbers=False,
    out_of_core=True,
)
ADDITIVE_CLASSIFIER = replace(
    ADDITIVE_REGRESSION,
    name="AdditiveClassifier",
    summary="One short curve or list for each column, and a few rules, which add up to the log-odds.",
    options=ClassifierOptions,
    fit=fit_classifier,
    task="classification",
)
