"""What code written for scikit-lego expects of the classes, and its base class for a loss of your own."""

import copy
import inspect
import traceback
from dataclasses import dataclass, field, make_dataclass, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np

from linfit.io.typed import in_memory, is_data_frame
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import ConfigError
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.options import Option, build, fields_of
from linfit.models.base.terms import Fit
from linfit.models.custom_loss import CUSTOM_LOSS, CustomLossOptions, LossFunctions, fit_custom_loss, refuse_base_class
from linfit.sklearn.base import Classifier, Regressor, SharedOptions

_ANY_PLAIN_VALUE = int | float | bool | None | str | tuple[float, ...]


class LegoRegressor(Regressor):
    @property
    def convergence_status_(self) -> str:
        fit = self.fit_
        if fit.smoother is not None:
            return "Computed directly: there is nothing to converge."
        if not fit.converged:
            return f"Stopped early: the search was still gaining after round {fit.iterations}."
        bound = "best found" if fit.gap is None else f"optimal to a relative gap of {fit.gap:.1e}"
        return f"Converged: {bound}."


class LegoSmoother(LegoRegressor):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> Self:
        """Keeps the training rows as `X_` and `y_`."""
        X = in_memory(X) if is_data_frame(X) else X
        self._train(X, y, sample_weight, exposure)
        is_numeric = list(self.model_.roles.features.values()) == ["number"] * self.n_features_in_
        self.X_, self.y_ = np.asarray(X) if is_numeric else X, np.asarray(y, dtype=float).ravel()
        return self


@dataclass(frozen=True)
class BinaryModel:
    """One binary problem's answer, in the shapes of scikit-learn's LogisticRegression."""

    coef_: FloatArray  # 1 × the terms
    intercept_: FloatArray


class LegoClassifier(Classifier):
    """scikit-lego wraps its classifiers in one-against-the-rest: hence `estimators_`, and `estimator__C` in grids."""

    def set_params(self, **params: Any) -> Self:
        return super().set_params(**{name.removeprefix("estimator__"): value for name, value in params.items()})

    def _publish(self, fit: Fit) -> None:
        super()._publish(fit)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        self.estimators_ = [BinaryModel(self.coef_[[k]], self.intercept_[[k]]) for k in range(len(self.coef_))]


class BaseScipyMinimizeRegressor(LegoRegressor):
    """A linear model that minimises a subclass's own loss with `scipy.optimize.minimize`."""

    declaration = replace(CUSTOM_LOSS, options=CustomLossOptions)
    # During a fit the solver applies the penalty itself, and the loss gets this constant in its place.
    _stand_in: float | None = None

    @classmethod
    def _declare(cls, reference: str) -> Estimator:
        """The estimator for a config that names this class as `reference`."""
        if cls._get_objective is BaseScipyMinimizeRegressor._get_objective:
            refuse_base_class()
        return _declaration(cls, reference)

    def _get_objective(self, X: FloatArray, y: FloatArray, sample_weight: FloatArray) -> LossFunctions:
        """The loss and its gradient, as functions of the parameters. With `fit_intercept`, X ends in a column of 1s."""
        refuse_base_class()

    def _regularized_loss(self, params: FloatArray) -> float:
        """The elastic-net penalty, for the loss to add in. It skips the intercept."""
        if self._stand_in is not None:
            return self._stand_in
        l1, l2 = self._strengths(len(params))
        return float(l1 @ np.abs(params) + 0.5 * l2 @ np.square(params))

    def _regularized_grad_loss(self, params: FloatArray) -> FloatArray:
        """The penalty's gradient, for the loss's gradient to add in."""
        if self._stand_in is not None:
            return np.zeros(len(params))
        l1, l2 = self._strengths(len(params))
        return l1 * np.sign(params) + l2 * params

    def _strengths(self, width: int) -> tuple[FloatArray, FloatArray]:
        options = self._options()
        alphas = options.alpha * (np.arange(width) < width - options.fit_intercept)
        return alphas * options.l1_ratio, alphas * (1 - options.l1_ratio)

    def _name(self) -> str:
        return f"{type(self).__module__}:{type(self).__name__}"

    def _options(self) -> Any:
        """A subclass's constructor may leave some of the options out."""
        names = fields_of(CustomLossOptions)
        return build(CustomLossOptions, {name: getattr(self, name) for name in names if hasattr(self, name)})

    def _fit(self, problem: Problem, options: Any) -> Fit:
        def make_loss(
            X: FloatArray, y: FloatArray, weights: FloatArray, alpha: float, stand_in: float
        ) -> LossFunctions:
            twin = copy.copy(self)
            twin.alpha, twin._stand_in = alpha, stand_in
            return twin._get_objective(X, y, weights)

        return fit_custom_loss(problem, options, make_loss)


def _declaration(subclass: type[BaseScipyMinimizeRegressor], reference: str) -> Estimator:
    parameters = [
        p for p in inspect.signature(subclass).parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    if subclass.__init__ is BaseScipyMinimizeRegressor.__init__:
        # A config has keys of its own for these.
        parameters = [p for p in parameters if p.name not in fields_of(SharedOptions)]
    fields = [_field_for(parameter, subclass) for parameter in parameters if _is_plain(parameter.default)]
    options = make_dataclass(f"{subclass.__name__}Options", fields, bases=(Options,), frozen=True, kw_only=True)
    return replace(CUSTOM_LOSS, name=reference, options=options, fit=partial(_fit_subclass, subclass), positional=())


def _is_plain(default: Any) -> bool:
    """Whether a config and a model file can hold the value. Other arguments keep their defaults."""
    if isinstance(default, tuple):
        return all(isinstance(item, int | float) for item in default)
    return default is inspect.Parameter.empty or isinstance(default, int | float | str | None)


def _field_for(parameter: inspect.Parameter, subclass: type) -> tuple[str, Any, Any]:
    """A constructor argument as an option. A new one takes its type from its default."""
    default, known = parameter.default, fields_of(CustomLossOptions).get(parameter.name)
    kinds: dict[type, Any] = {bool: bool, int: int | float, float: float | None, str: str | None}
    kind = known.type if known else kinds.get(type(default), _ANY_PLAIN_VALUE)
    option = known.option if known else Option(f"An argument of {subclass.__name__}.")
    return parameter.name, Annotated[kind, option], field() if default is parameter.empty else field(default=default)


def _fit_subclass(subclass: type[BaseScipyMinimizeRegressor], problem: Problem, options: Options) -> Fit:
    estimator = subclass(**vars(options))
    estimator.n_features_in_ = len(problem.features)
    try:
        return estimator._fit(problem, estimator._options())
    except Exception as error:
        own = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == inspect.getfile(subclass)
        ]
        if not own:
            raise
        place = f"{own[-1].filename}:{own[-1].lineno}"
        raise ConfigError(f"{place}: {subclass.__name__} raised {type(error).__name__}: {error}") from error
