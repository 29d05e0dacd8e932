"""Every estimator, with the settings and the peer that it has in the breadth suites."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import pandas as pd

import linfit
from configs.huber import HuberRegression

_ROLES = ["y", "won", "s", "w", "g"]


@dataclass(frozen=True)
class Contender:
    name: str  # as a config names it
    params: dict[str, Any] = field(default_factory=dict)
    target: str = "y"
    peer: str = "sklego.linear_model"  # a module with a class of the same name, or module:Class

    @property
    def is_custom(self) -> bool:
        return ":" in self.name

    def own_class(self) -> type:
        return HuberRegression if self.is_custom else getattr(linfit, self.name)

    def peer_class(self) -> type:
        module, _, name = self.peer.partition(":")
        found = getattr(import_module(module), name or self.name)
        return _with_huber_loss(found) if self.is_custom else found

    def features(self, table: pd.DataFrame) -> pd.DataFrame | None:
        """None if the estimator refuses this table."""
        kept = self.params.get("sensitive_cols", ())
        X = table.drop(columns=[name for name in _ROLES if name in table and name not in kept])
        is_refused = self.name == "ProbWeightRegression" and X.select_dtypes("number").dropna().shape != X.shape
        return None if is_refused else X


def _with_huber_loss(base: type) -> type:
    return type("HuberRegression", (base,), {"delta": 1.0, "_get_objective": HuberRegression._get_objective})


_BOUND = {"covariance_threshold": 0.05, "sensitive_cols": ["s"]}
CONTENDERS = {
    "Quantile": Contender("QuantileRegression", {"quantile": 0.75}),
    "LAD": Contender("LADRegression"),
    "Imbalanced": Contender("ImbalancedLinearRegression", {"overestimation_punishment_factor": 4}),
    "Simplex": Contender("ProbWeightRegression"),
    "Own loss": Contender("huber:HuberRegression", peer="sklego.linear_model:BaseScipyMinimizeRegressor"),
    "Dead zone": Contender("DeadZoneRegressor"),
    "LOWESS": Contender("LowessRegression", {"sigma": 20}),
    "Parity": Contender("DemographicParityClassifier", _BOUND, "won"),
    "Opportunity": Contender("EqualOpportunityClassifier", _BOUND | {"positive_target": 1}, "won"),
    "Rules": Contender("LinearRuleRegression", peer="imodels:RuleFitRegressor"),
    "Logistic rules": Contender("LogisticRuleRegression", target="won", peer="imodels:RuleFitClassifier"),
}
