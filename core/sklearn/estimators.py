"""The additive tables, the linear models, LOWESS and the fair classifiers as scikit-learn classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from linfit.models.additive.estimators import ADDITIVE_CLASSIFIER, ADDITIVE_REGRESSION
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import frame_of_matrix
from linfit.models.base.terms import Fit
from linfit.models.dead_zone import DEAD_ZONE
from linfit.models.fair import DEMOGRAPHIC_PARITY, EQUAL_OPPORTUNITY, fit_and_measure
from linfit.models.linear import IMBALANCED, LAD, LINEAR, LOGISTIC_REGRESSION, QUANTILE, SIMPLEX
from linfit.models.lowess import LOWESS
from linfit.sklearn.base import Classifier, Regressor
from linfit.sklearn.sklego import LegoClassifier, LegoRegressor, LegoSmoother


class AdditiveRegression(Regressor):
    """One short curve or list for each column, plus a few rules over several columns where they clearly pay."""

    declaration = ADDITIVE_REGRESSION


class AdditiveClassifier(Classifier):
    """The same table for the log-odds of a class, optionally under a fairness bound."""

    declaration = ADDITIVE_CLASSIFIER


class LinearRegression(Regressor):
    """Least squares or, with `loss`, Poisson, gamma or Tweedie regression. There is no penalty by default."""

    declaration = LINEAR


class LogisticRegression(Classifier):
    """Logistic regression, with no penalty by default. With more than two classes, each against the rest."""

    declaration = LOGISTIC_REGRESSION

    def _publish(self, fit: Fit) -> None:
        """In the shapes of scikit-learn's class of this name."""
        super()._publish(fit)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)


class QuantileRegression(LegoRegressor):
    """Minimises mean(max(q·r, (q − 1)·r)) plus an elastic-net penalty, for one quantile q or several."""

    declaration = QUANTILE


class LADRegression(LegoRegressor):
    """Least absolute deviations: quantile regression at the median."""

    declaration = LAD


class ImbalancedLinearRegression(LegoRegressor):
    """Least squares in which overestimates weigh `overestimation_punishment_factor` times as much."""

    declaration = IMBALANCED


class ProbWeightRegression(LegoRegressor):
    """Least squares with weights that add up to 1 and no intercept, for blending other models' predictions."""

    declaration = SIMPLEX


class DeadZoneRegressor(LegoRegressor):
    """A linear fit in which an error costs nothing up to `threshold`, and its size, its square or 1 beyond."""

    declaration = DEAD_ZONE


class LowessRegression(LegoSmoother):
    """A weighted mean, or a weighted plane, of the training rows near each point."""

    declaration = LOWESS


class _FairClassifier(LegoClassifier):
    """After `fit`, these describe the decisions on the training rows.

    `group_rates_[label][column][group]` is the share of a group that is given a label, and `ratios_[label]` is the
    lowest share over the highest in the worst column. They hold the favourable label, or every label if that is
    unknown. `covariance_threshold_` is the bound that was given, or that `min_ratio` chose.
    """

    def _fit(self, problem: Problem, options: Any) -> Fit:
        fit, selection = fit_and_measure(_with_feature_matrix(problem), options)
        self.covariance_threshold_ = fit.chosen.get("covariance_threshold", options.threshold)
        self.group_rates_: dict[Any, dict[str, dict[Any, float]]] = {}
        self.ratios_: dict[Any, float | None] = {}
        labels = dict(zip(self._levels, self.classes_.tolist(), strict=True))
        for criterion, position in selection.rates if selection.columns else ():
            self.group_rates_[labels[problem.classes[position]]] = selection.by_group(criterion, position)
            self.ratios_[labels[problem.classes[position]]] = selection.ratio(criterion, position)
        return fit


class DemographicParityClassifier(_FairClassifier):
    """Logistic regression with a bound on the covariance of its log-odds with each sensitive column."""

    declaration = DEMOGRAPHIC_PARITY


class EqualOpportunityClassifier(_FairClassifier):
    """Logistic regression with that covariance bounded among the rows whose label is `positive_target`."""

    declaration = EQUAL_OPPORTUNITY


def _with_feature_matrix(problem: Problem) -> Problem:
    """Give the frame a matrix of the features alone: a view, where the sensitive columns are at the ends."""
    frame, names = problem.frame, [feature.name for feature in problem.features]
    if frame.matrix is None or len(names) in (0, frame.matrix.shape[1]):
        return problem
    position = {name: j for j, name in enumerate(frame.columns)}
    used = [position[name] for name in names]
    is_run = used[-1] - used[0] + 1 == len(used)
    features = frame_of_matrix(
        frame.matrix[:, used[0] : used[-1] + 1] if is_run else frame.matrix.take(used, axis=1), names
    )
    others = {name: column for name, column in frame.columns.items() if name not in features.columns}
    return replace(problem, source=features.adding(others))
