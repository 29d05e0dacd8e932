"""The additive tables as scikit-learn classes."""

from linfit.models.additive.estimators import ADDITIVE_CLASSIFIER, ADDITIVE_REGRESSION
from linfit.sklearn.base import Classifier, Regressor


class AdditiveRegression(Regressor):
    """One short curve or list for each column, plus a few rules over several columns where they clearly pay."""

    declaration = ADDITIVE_REGRESSION


class AdditiveClassifier(Classifier):
    """The same table for the log-odds of a class, optionally under a fairness bound."""

    declaration = ADDITIVE_CLASSIFIER
