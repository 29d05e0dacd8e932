"""Least squares with a different cost on each side: ½·mean(s·r²) + P, where s is the factor for r < 0, else 1."""

from dataclasses import dataclass
from typing import Annotated

from linfit.models.design import Design
from linfit.models.estimator import Estimator
from linfit.models.linear import POSITIONAL, LinearOptions, linear_fit
from linfit.models.options import Option
from linfit.models.problem import Problem
from linfit.models.solvers.losses import Imbalanced
from linfit.models.solvers.scipy_start import scipy_start
from linfit.models.solvers.smooth import SmoothProblem
from linfit.models.terms import Fit


@dataclass(frozen=True, kw_only=True)
class ImbalancedOptions(LinearOptions):
    overestimation_punishment_factor: Annotated[
        float, Option("How many times as much an overestimate costs as an underestimate of the same size.", gt=0)
    ] = 1.0


def fit_imbalanced(problem: Problem, options: ImbalancedOptions) -> Fit:
    design = Design(problem, options.fit_intercept)
    loss, penalty = Imbalanced(options.overestimation_punishment_factor), options.penalty(design)
    start = None
    if options.method is not None:
        start = scipy_start(design.rows, lambda y, fitted: loss.derivatives(y, fitted)[:2], penalty, options.method)
    return linear_fit(design, {"prediction": SmoothProblem(design.rows, loss, penalty).solve(start=start)})


IMBALANCED = Estimator(
    name="ImbalancedLinearRegression",
    summary="Least squares in which overestimates and underestimates have different costs.",
    options=ImbalancedOptions,
    fit=fit_imbalanced,
    positional=(*POSITIONAL, "overestimation_punishment_factor"),
    in_passes=True,
)
