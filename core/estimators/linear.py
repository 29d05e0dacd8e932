"""The linear regressors that need nothing beyond their declaration."""

from linfit.estimators.base import Regressor
from linfit.models.imbalanced import IMBALANCED
from linfit.models.quantile import LAD, QUANTILE
from linfit.models.simplex import SIMPLEX


class QuantileRegression(Regressor):
    """Minimises mean(max(q·r, (q − 1)·r)) plus an elastic-net penalty, for one quantile q or several."""

    declaration = QUANTILE


class LADRegression(Regressor):
    """Least absolute deviations: quantile regression at the median."""

    declaration = LAD


class ImbalancedLinearRegression(Regressor):
    """Least squares in which overestimates weigh `overestimation_punishment_factor` times as much."""

    declaration = IMBALANCED


class ProbWeightRegression(Regressor):
    """Least squares with weights that add up to 1 and no intercept, for blending other models' predictions."""

    declaration = SIMPLEX
