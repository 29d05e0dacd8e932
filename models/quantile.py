"""Quantile regression: mean(max(q·r, (q − 1)·r)) + P. LAD is the case q = 0.5."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linfit.models.design import Design
from linfit.models.errors import DataError
from linfit.models.estimator import Estimator
from linfit.models.linear import POSITIONAL, LinearOptions, linear_fit
from linfit.models.options import Option, OptionError
from linfit.models.problem import Problem
from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.pinball.solver import QuantileSolver
from linfit.models.solvers.pinball.task import pinball
from linfit.models.solvers.scipy_start import scipy_start
from linfit.models.solvers.solution import Solution
from linfit.models.terms import Fit, quantile_name

QUANTILE_OPTION = Option(
    "The level to fit, or a list of levels. 0 and 1 give the tightest plane below or above all rows.",
    ge=0,
    le=1,
    hint="For the 90th percentile, write 0.9.",
)


def checked_levels(quantile: float | tuple[float, ...]) -> tuple[float, ...]:
    """The option `quantile` as rising levels."""
    levels = tuple(sorted(quantile)) if isinstance(quantile, tuple) else (quantile,)
    if not levels:
        raise OptionError("quantile", "is an empty list. Give at least one level.")
    if len(set(map(quantile_name, levels))) < len(levels):
        raise OptionError("quantile", "lists a level twice. Give each once.")
    return levels


@dataclass(frozen=True, kw_only=True)
class LadOptions(LinearOptions):
    def quantiles(self) -> tuple[float, ...]:
        return (0.5,)


@dataclass(frozen=True, kw_only=True)
class QuantileOptions(LinearOptions):
    quantile: Annotated[float | tuple[float, ...], QUANTILE_OPTION] = 0.5

    def __post_init__(self) -> None:
        checked_levels(self.quantile)

    def quantiles(self) -> tuple[float, ...]:
        return checked_levels(self.quantile)


def fit_quantiles(problem: Problem, options: LinearOptions) -> Fit:
    design = Design(problem, options.fit_intercept)
    rows, penalty, levels = design.rows, options.penalty(design), options.quantiles()
    shared = QuantileSolver(rows, penalty)

    def solve(level: float) -> Solution:
        def loss(y: FloatArray, fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
            return pinball(y - fitted, level), np.where(y > fitted, -level, 1 - level)

        start = None if options.method is None else scipy_start(rows, loss, penalty, options.method)
        solution = shared.solve(level, start)
        # With an intercept there is always a plane on one side of every row. Without one there may be none.
        if level in (0, 1) and not rows.intercept and solution.gap == np.inf:
            raise DataError(
                f"Quantile {level:g} needs a plane {'above' if level else 'below'} every row, and none was found "
                "through the origin. Set fit_intercept to true, or choose a quantile between 0 and 1."
            )
        return solution

    if not isinstance(getattr(options, "quantile", None), tuple):
        return linear_fit(design, {"prediction": solve(levels[0])})
    return linear_fit(design, {quantile_name(level): solve(level) for level in levels}, "sorted")


QUANTILE = Estimator(
    name="QuantileRegression",
    summary="The plane below which a given share of the rows lies, for one share or several.",
    options=QuantileOptions,
    fit=fit_quantiles,
    positional=(*POSITIONAL, "quantile"),
    in_passes=True,
)
LAD = Estimator(
    name="LADRegression",
    summary="Least absolute deviations: the median plane, which outliers cannot pull.",
    options=LadOptions,
    fit=fit_quantiles,
    positional=POSITIONAL,
    in_passes=True,
)
