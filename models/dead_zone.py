"""A linear fit in which errors up to a threshold are free: mean(g(e) where e > threshold, else 0)."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np

from linfit.models.base.errors import DataError, counted
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.options import Option, OptionError
from linfit.models.base.terms import Fit
from linfit.models.design import Design
from linfit.models.linear import linear_fit
from linfit.models.solvers.dead_zone.search import search_dead_zone
from linfit.models.solvers.dead_zone.zone import Zone, continuous_fit

_POWERS = {"constant": 0, "linear": 1, "quadratic": 2}


@dataclass(frozen=True, kw_only=True)
class DeadZoneOptions(Options):
    retired: ClassVar[dict[str, str]] = dict.fromkeys(
        ("stepsize", "check_grad"), "There is no gradient descent to tune: the search chooses its own steps. Remove it."
    )

    threshold: Annotated[float, Option("The largest error that costs nothing.", ge=0)] = 0.3
    relative: Annotated[bool, Option("Measure each error as a share of the target.")] = False
    effect: Annotated[
        Literal["linear", "quadratic", "constant"], Option("What a larger error costs: its size, its square, or 1.")
    ] = "linear"
    fit_intercept: Annotated[bool, Option("Fit an intercept.")] = False
    continuous: Annotated[
        bool, Option("Charge only for the part of an error above the threshold, which makes the fit certified.")
    ] = False
    n_iter: Annotated[int, Option("Most moves in the search for the loss that is not continuous.", ge=1, rare=True)] = (
        2000
    )

    def __post_init__(self) -> None:
        if self.continuous and self.effect == "constant":
            raise OptionError(
                "continuous", "is true, but a constant cost always jumps. Use effect linear or quadratic."
            )


def fit_dead_zone(problem: Problem, options: DeadZoneOptions) -> Fit:
    if options.relative and (zeros := int(np.sum(problem.targets(problem.frame) == 0))):
        raise DataError(
            f"relative divides each error by the target, which is zero in {counted(zeros, 'row')}. "
            "Leave those rows out, or set relative to false."
        )
    design = Design(problem, options.fit_intercept)
    zone = Zone(options.threshold, options.relative, _POWERS[options.effect])
    # A zone of no width leaves no jump, unless the cost is constant.
    if options.continuous or (zone.power and not zone.threshold):
        solution = continuous_fit(design.rows, zone)
    else:
        solution = search_dead_zone(design.layout.block(problem.frame), zone, options.n_iter, problem.seed)
    return linear_fit(design, {"prediction": solution})


DEAD_ZONE = Estimator(
    name="DeadZoneRegressor",
    summary="A linear fit in which errors up to a threshold cost nothing.",
    options=DeadZoneOptions,
    fit=fit_dead_zone,
    positional=("threshold", "relative", "effect"),
)
