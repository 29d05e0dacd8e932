"""The options of a fairness bound, shared by the fair classifiers and the logistic rules."""

from dataclasses import dataclass
from typing import Annotated, Literal

from linfit.models.estimator import Options
from linfit.models.options import Option

Criterion = Literal["demographic_parity", "equal_opportunity"]


@dataclass(frozen=True, kw_only=True)
class FairnessOptions(Options):
    covariance_threshold: Annotated[
        float | Literal["unset"] | None,
        Option("Bound on the covariance of each sensitive column with the decision value; null for none.", ge=0),
    ] = "unset"
    min_ratio: Annotated[
        float | None,
        Option("In place of a threshold: the lowest group's rate over the highest's must reach this.", gt=0, le=1),
    ] = None
    sensitive_cols: Annotated[
        tuple[int | str, ...] | None,
        Option("The sensitive columns, by name or by position among the features."),
    ] = None
    train_sensitive_cols: Annotated[bool, Option("Use the sensitive columns as features too.")] = False
    positive_target: Annotated[str | None, Option("The target's label for the favourable outcome.")] = None

    def criterion(self) -> Criterion | None:
        """Which rates the bound is about."""
        return None
