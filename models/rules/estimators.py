"""Sparse linear models over rules, each an AND of conditions (Wei, Dash, Gao and Günlük 2019).

They minimise mean(loss) + scale·Σ (lambda0 + lambda1·conditions)·|coefficient|. For regression the scale is half
the typical size of the loss's slope at the best constant, which makes lambda0 free of the target's units.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.estimator import Estimator, Problem
from linfit.models.base.families import LOGISTIC, Family, Pinball, Units
from linfit.models.base.terms import Fit
from linfit.models.class_splits import split_classes
from linfit.models.design import sensitive_values
from linfit.models.fairness import counted_classes
from linfit.models.min_ratio import fit_within_bound
from linfit.models.rules.binning import BinnedData
from linfit.models.rules.fitting import Task
from linfit.models.rules.learner import Encoding, Learner
from linfit.models.rules.objectives import FairLogLoss, Objective, PenalizedLogit, QuantileObjective, smooth_objective
from linfit.models.rules.options import LinearRuleOptions, LogisticRuleOptions
from linfit.models.rules.out_of_core import Refit, problem_to_search

# What did best in general on real data. The defaults of the options are the published ones.
RECOMMENDED = {"lambda0": "auto", "useOrd": True, "numThresh": 31, "max_conditions": 4, "max_rules": 150}


def fit_linear_rules(problem: Problem, options: LinearRuleOptions, linear_only: Collection[str] | None = None) -> Fit:
    """`linear_only` names the features that `useOrd` offers in place of all, and they then give no conditions."""
    family = options.family()
    searched = problem_to_search(problem, zeros_apart=family.link == "log")
    encoding = Encoding(searched, options, linear_only)
    y, units = family.standardized(searched.targets(searched.frame), encoding.weights)
    rows = encoding.binned(y)
    tasks = [Task(name, rows, regression_objective(part, rows)) for name, part in family.outputs().items()]
    learner = Learner(encoding, tasks, options, problem.seed)
    fit = learner.fit(family.link, units)
    return fit if searched.source.rows == problem.source.rows else Refit(problem, learner, family.link, units).fit()


def regression_objective(family: Family, rows: BinnedData) -> Objective:
    """For one output, with the target as the family has standardised it."""
    return QuantileObjective.of(family) if isinstance(family, Pinball) else smooth_objective(family, rows)


def fit_logistic_rules(
    problem: Problem, options: LogisticRuleOptions, linear_only: Collection[str] | None = None
) -> Fit:
    """`linear_only` is as for regression."""
    searched = problem_to_search(problem)
    encoding, classes = Encoding(searched, options, linear_only), searched.targets(searched.frame)
    link, splits = split_classes(problem.classes)
    favourable, groups = options.favourable(problem.classes), sensitive_values(searched, searched.frame)
    objectives: list[Objective] = [Objective(LOGISTIC)] * len(splits)
    if options.is_bounded and groups is not None:
        rows = encoding.binned(classes, np.vstack([groups.T, classes]))
        counted = [counted_classes(options.criterion(), favourable, split) for split in splits]
        objectives = [FairLogLoss(features=problem.sensitive, counted=c, threshold=options.threshold) for c in counted]
    else:
        rows = encoding.binned(classes)
    tasks = [
        Task(split.name, replace(rows, y=(rows.y == split.positive).astype(float)), objective)
        for split, objective in zip(splits, objectives, strict=True)
    ]
    learner = Learner(encoding, tasks, options, problem.seed)
    fit = _fit_within_bound(searched, options, learner, link) if problem.sensitive else learner.fit(link, Units())
    if searched.source.rows == problem.source.rows:
        return fit
    refit = Refit(problem, learner, link, Units(), (options, splits))
    return fit_within_bound(problem, options, refit.fit, refit.covariances)[0] if problem.sensitive else refit.fit()


def _fit_within_bound(problem: Problem, options: LogisticRuleOptions, learner: Learner, link: str) -> Fit:
    def fit_at(threshold: float | None) -> Fit:
        for fitter in learner.fitters:
            if isinstance(fitter.objective, FairLogLoss):
                fitter.objective = replace(fitter.objective, threshold=threshold)
        return learner.fit(link, Units())

    def free_covariances() -> FloatArray:
        """Asked for only when the fit without a bound misses `min_ratio`, and so the search begins here."""
        found = []
        for fitter, result in zip(learner.fitters, learner.results, strict=True):
            assert isinstance(fitter.objective, FairLogLoss)
            found.append(fitter.objective.covariances(result.pool) @ result.pool.coef)
            fitter.objective = replace(fitter.objective, family=PenalizedLogit(), free=found[-1])
        return np.concatenate(found)

    return fit_within_bound(problem, options, fit_at, free_covariances)[0]


LINEAR_RULES = Estimator(
    name="LinearRuleRegression",
    summary="A short table of rules whose coefficients add up to the prediction.",
    options=LinearRuleOptions,
    fit=fit_linear_rules,
    positional=("lambda0", "lambda1", "useOrd", "debias", "K", "iterMax", "B", "wLB", "stopEarly", "eps"),
    form="rules",
    fills_numbers=False,
    out_of_core=True,
)
LOGISTIC_RULES = replace(
    LINEAR_RULES,
    name="LogisticRuleRegression",
    summary="A short table of rules whose coefficients add up to the log-odds.",
    options=LogisticRuleOptions,
    fit=fit_logistic_rules,
    task="classification",
)
