"""LOWESS as a scikit-learn estimator."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from linfit.estimators.base import Regressor
from linfit.models.lowess import LOWESS
from linfit.models.problem import Problem
from linfit.models.terms import Fit


class LowessRegression(Regressor):
    """A weighted mean, or a weighted plane, of the training rows near each point. `X_` and `y_` are those rows."""

    declaration = LOWESS

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        self.__dict__.pop("X_", None)
        self._given_X, self.y_ = X, np.asarray(y, dtype=float).ravel()
        return self

    @cached_property
    def X_(self) -> Any:
        """Converted when first asked for, since on a small frame that takes a quarter as long as the fit."""
        try:
            return np.asarray(self._given_X, dtype=float)
        except (TypeError, ValueError):  # a frame with text
            return self._given_X

    def _publish(self, fit: Fit, problem: Problem) -> None:
        """There are no coefficients to publish."""
        self.convergence_status_ = "Computed directly: there is nothing to converge."
