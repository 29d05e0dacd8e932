"""Which metrics a model reports, and which one tuning goes by."""

from collections.abc import Collection
from dataclasses import fields

from linfit.models.base.estimator import Estimator, Options
from linfit.models.fairness import FairnessOptions

RATIOS = ("parity_ratio", "opportunity_ratio")
HIGHER_IS_BETTER = ("r2", "accuracy", "auc")


def metric_names(estimator: Estimator, options: Options) -> tuple[str, ...]:
    family = options.family()
    if estimator.task == "classification":
        return ("accuracy", "auc", *family.metrics, *(RATIOS if _has_groups(options) else ()))
    return (*family.metrics, *(() if family.point_prediction is None else ("r2", "rmse", "mae")))


def tuning_metric(estimator: Estimator, options: Options, tuned: Collection[str]) -> str:
    """The family's own metric, unless the candidates differ in it."""
    family = options.family()
    if _has_groups(options):
        return "accuracy"
    is_shared = not any(field.name in tuned for field in fields(family))
    return family.metrics[0] if family.metrics and is_shared else "rmse"


def _has_groups(options: Options) -> bool:
    return isinstance(options, FairnessOptions) and bool(options.sensitive_cols)
