"""A blend of other models' predictions: minimise Σv·r² with Σw = 1, w ≥ 0 if asked, and no intercept."""

from dataclasses import dataclass
from typing import Annotated

from linfit.models.design import Design
from linfit.models.estimator import Estimator, Options
from linfit.models.linear import linear_fit
from linfit.models.options import Option
from linfit.models.problem import Problem
from linfit.models.solvers.blend import solve_blend
from linfit.models.terms import Fit


@dataclass(frozen=True, kw_only=True)
class SimplexOptions(Options):
    non_negative: Annotated[bool, Option("Keep every weight at or above zero.")] = True


def fit_simplex(problem: Problem, options: SimplexOptions) -> Fit:
    design = Design(problem, intercept=False)
    return linear_fit(design, {"prediction": solve_blend(design.rows, options.non_negative)})


SIMPLEX = Estimator(
    name="ProbWeightRegression",
    summary="Blends other models' predictions, with weights that add up to 1.",
    options=SimplexOptions,
    fit=fit_simplex,
    positional=("non_negative",),
    numeric_only=True,
    in_passes=True,
)
