"""What code written for scikit-lego expects of the classes, beyond scikit-learn's own interface."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from linfit.io.data_frame import in_memory, is_data_frame
from linfit.models.base.arrays import FloatArray
from linfit.models.base.terms import Fit
from linfit.sklearn.base import Classifier, Regressor


class LegoRegressor(Regressor):
    @property
    def convergence_status_(self) -> str:
        fit = self.fit_
        if fit.smoother is not None:
            return "Computed directly: there is nothing to converge."
        if not fit.converged:
            return f"Stopped early: the search was still gaining after round {fit.iterations}."
        if not fit.converged:
            return "Stopped early: the search reached its limit, with more to gain."
        bound = "best found" if fit.gap is None else f"optimal to a relative gap of {fit.gap:.1e}"
        return f"Converged: {bound}."


class LegoSmoother(LegoRegressor):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keeps the training rows as `X_` and `y_`."""
        X = in_memory(X) if is_data_frame(X) else X
        super().fit(X, y, sample_weight)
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
