"""Which metrics a model reports, and which one tuning goes by."""

from collections.abc import Collection

from linfit.models.base.estimator import Estimator, Options
from linfit.models.fairness import FairnessOptions

FACTOR = "overestimation_punishment_factor"
RATIOS = ("parity_ratio", "opportunity_ratio")
HIGHER_IS_BETTER = ("r2", "accuracy", "auc")


def metric_names(estimator: Estimator, options: Options) -> tuple[str, ...]:
    if estimator.task == "classification":
        return ("accuracy", "auc", "log_loss", *(RATIOS if _has_groups(options) else ()))
    quantiles = options.quantiles()
    return (
        *(("pinball", "coverage") if quantiles else ()),
        *(("imbalanced_loss",) if getattr(options, FACTOR, None) not in (None, 1) else ()),
        # Among several quantiles, only the median is a prediction of the value itself.
        *(("r2", "rmse", "mae") if len(quantiles) < 2 or 0.5 in quantiles else ()),
    )


def tuning_metric(estimator: Estimator, options: Options, tuned: Collection[str]) -> str:
    """The estimator's own loss where it is reported and is the same for all candidates."""
    if estimator.task == "classification":
        return "accuracy" if _has_groups(options) else "log_loss"
    if options.quantiles():
        return "pinball"
    if "imbalanced_loss" in metric_names(estimator, options) and FACTOR not in tuned:
        return "imbalanced_loss"
    return "rmse"


def _has_groups(options: Options) -> bool:
    return isinstance(options, FairnessOptions) and bool(options.sensitive_cols)
