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
from linfit.models.fair import fit_within_bound
from linfit.models.fairness import counted_classes
from linfit.models.rules.binning import BinnedData
from linfit.models.rules.fitting import Task
from linfit.models.rules.learner import Encoding, Learner
from linfit.models.rules.objectives import FairLogLoss, Objective, PenalizedLogit, QuantileObjective, smooth_objective
from linfit.models.rules.options import LinearRuleOptions, LogisticRuleOptions

# What did best in general on real data. The defaults of the options are the published ones.
RECOMMENDED = {"lambda0": "auto", "useOrd": True, "numThresh": 31, "max_conditions": 4, "max_rules": 150}


def fit_linear_rules(problem: Problem, options: LinearRuleOptions, linear_only: Collection[str] | None = None) -> Fit:
    """`linear_only` names the features that `useOrd` offers in place of all, and they then give no conditions."""
    encoding, family = Encoding(problem, options, linear_only), options.family()
    y, units = family.standardized(problem.targets(problem.frame), encoding.weights)
    rows = encoding.binned(y)
    tasks = [Task(name, rows, regression_objective(part, rows)) for name, part in family.outputs().items()]
    return Learner(encoding, tasks, options, problem.seed).fit(family.link, units)


def regression_objective(family: Family, rows: BinnedData) -> Objective:
    """For one output, with the target as the family has standardised it."""
    return QuantileObjective.of(family) if isinstance(family, Pinball) else smooth_objective(family, rows)


def fit_logistic_rules(
    problem: Problem, options: LogisticRuleOptions, linear_only: Collection[str] | None = None
) -> Fit:
    """`linear_only` is as for regression."""
    encoding, classes = Encoding(problem, options, linear_only), problem.targets(problem.frame)
    link, splits = split_classes(problem.classes)
    favourable, groups = options.favourable(problem.classes), sensitive_values(problem, problem.frame)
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
    if not problem.sensitive:
        return learner.fit(link, Units())
    return _fit_within_bound(problem, options, learner, link)


def _fit_within_bound(problem: Problem, options: LogisticRuleOptions, learner: Learner, link: str) -> Fit:
    def fit_at(threshold: float | None) -> Fit:
        for fitter in learner.fitters:
            if isinstance(fitter.objective, FairLogLoss):
                fitter.objective = replace(fitter.objective, threshold=threshold)
        return learner.fit(link, Units())

    def free_covariances() -> FloatArray:
        """Asked for only when the fit without a bound misses `min_ratio`, and so the search begins here."""
        found = []
        for fitter, pool in zip(learner.fitters, learner.pools, strict=True):
            assert isinstance(fitter.objective, FairLogLoss)
            found.append(fitter.objective.covariances(pool) @ pool.coef)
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
)
LOGISTIC_RULES = replace(
    LINEAR_RULES,
    name="LogisticRuleRegression",
    summary="A short table of rules whose coefficients add up to the log-odds.",
    options=LogisticRuleOptions,
    fit=fit_logistic_rules,
    task="classification",
)
