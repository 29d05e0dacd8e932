"""A linear model under a loss that the user writes. `linfit.BaseScipyMinimizeRegressor` is the class to extend."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, NoReturn

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.errors import ConfigError, Note
from linfit.models.base.estimator import Estimator, Problem
from linfit.models.base.options import Option
from linfit.models.base.terms import Fit
from linfit.models.design import Design
from linfit.models.linear import POSITIONAL, LinearOptions, ScipyMethod, linear_fit
from linfit.models.solvers.black_box import BlackBox, minimize_black_box
from linfit.models.solvers.rows import weights_of

# The loss and its gradient, as functions of the parameters. The intercept is the last of them.
LossFunctions = tuple[Callable[[FloatArray], float], Callable[[FloatArray], FloatArray]]
# From X, y, the row weights, alpha, and a constant to stand in for the penalty where the user's loss adds that in.
MakeLoss = Callable[[FloatArray, FloatArray, FloatArray, float, float], LossFunctions]


@dataclass(frozen=True, kw_only=True)
class CustomLossOptions(LinearOptions):
    method: Annotated[ScipyMethod, Option("The SciPy method. If it stalls, SLSQP takes over.", rare=True)] = "SLSQP"


@dataclass(frozen=True, kw_only=True)
class _BaseClassOptions(CustomLossOptions):
    def __post_init__(self) -> None:
        refuse_base_class()


def refuse_base_class(*_: object) -> NoReturn:
    raise ConfigError(
        "BaseScipyMinimizeRegressor has no loss of its own. Subclass it, define _get_objective(self, X, y, "
        "sample_weight) to return the loss and gradient functions, and name the subclass: "
        "`estimator: package.module:Class`."
    )


def fit_custom_loss(problem: Problem, options: CustomLossOptions, make_loss: MakeLoss) -> Fit:
    design = Design(problem, options.fit_intercept)
    rows, penalty = design.rows, options.penalty(design)
    block = rows.sample(rows.count)
    # The user's functions have the intercept last, and the design has it first.
    order = (np.arange(rows.width) + options.fit_intercept) % rows.width
    X, y, weights = block.X.to_array(intercept_last=True), block.y.copy(), weights_of(block).copy()

    def loss_with(stand_in: float, alpha: float = options.alpha) -> BlackBox:
        return _checked(make_loss(X, y, weights, alpha, stand_in), order)

    loss, share = loss_with(0.0), _share_added(loss_with, rows.width) if options.alpha else 1.0
    penalty = replace(penalty, l1=share * penalty.l1, l2=share * penalty.l2)
    solution = minimize_black_box(rows, loss, penalty, options.method)
    ignores_alpha = not share and loss.value(solution.coef) == loss_with(0.0, alpha=0.0).value(solution.coef)
    warning = Note("alpha has no effect, because the loss does not add in self._regularized_loss(params).", True)
    return linear_fit(design, {"prediction": solution}, notes=(warning,) if ignores_alpha else ())


def _checked(functions: LossFunctions, order: IntArray) -> BlackBox:
    """`order` puts the design's coefficients in the order of the user's parameters."""
    if not (isinstance(functions, tuple | list) and len(functions) == 2 and all(map(callable, functions))):
        raise ConfigError("_get_objective must return two functions of the parameters: the loss and its gradient.")
    (loss, gradient), back = functions, np.argsort(order)

    def numbers(result: object, count: int, name: str) -> FloatArray:
        if (found := np.asarray(result, dtype=float).ravel()).size != count:
            raise ConfigError(
                f"The loss must give 1 number and its gradient {len(order)}, one for each column of X, "
                f"but the {name} gives {found.size}."
            )
        return found

    return BlackBox(
        lambda coef: numbers(loss(coef[order]), 1, "loss").item(),
        lambda coef: numbers(gradient(coef[order]), len(order), "gradient")[back],
    )


def _share_added(loss_with: Callable[[float], BlackBox], width: int) -> float:
    """The multiple of the penalty that the user's loss adds. Kept apart from the loss, L1 gives exact zeros."""
    zero = np.zeros(width)
    plain = loss_with(0.0).value(zero)
    # A power of two that dwarfs the loss, so that the difference keeps its digits.
    large = 2.0 ** np.frexp(1e6 * (1 + abs(plain)))[1]
    once, twice = ((loss_with(k * large).value(zero) - plain) / (k * large) for k in (1, 2))
    if once < 0 or abs(once - twice) > 1e-6 * once:
        raise ConfigError("The loss must add self._regularized_loss(params) to the rest, or a multiple of it.")
    return once


CUSTOM_LOSS = Estimator(
    name="BaseScipyMinimizeRegressor",
    summary="Your own loss: subclass this in Python, and name the subclass as package.module:Class.",
    options=_BaseClassOptions,
    fit=refuse_base_class,
    positional=POSITIONAL,
)
