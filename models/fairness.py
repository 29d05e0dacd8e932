"""The options of a fairness bound, shared by the fair classifiers and the logistic rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from linfit.models.errors import suggest
from linfit.models.estimator import Options
from linfit.models.options import Option, OptionError

Criterion = Literal["demographic_parity", "equal_opportunity"]

# Between two such labels, the true one is plainly the favourable one. As in Python, 1 and true are the same.
_TRUTHS = {"0": False, "1": True, "false": False, "true": True}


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

    @property
    def threshold(self) -> float | None:
        """The covariance bound that was given, if any."""
        return None if isinstance(self.covariance_threshold, str) else self.covariance_threshold

    @property
    def is_bounded(self) -> bool:
        return self.threshold is not None or self.min_ratio is not None

    def __post_init__(self) -> None:
        bound = "covariance_threshold" if self.min_ratio is None else "min_ratio"
        if self.criterion() is None:
            if self.is_bounded:
                raise OptionError(bound, "needs fairness: demographic_parity or equal_opportunity.")
            return
        if self.covariance_threshold == "unset" and self.min_ratio is None:
            raise OptionError(
                bound, "or min_ratio is required. Give one, such as min_ratio 0.8, or a threshold of null for no bound."
            )
        if self.threshold is not None and self.min_ratio is not None:
            raise OptionError(bound, "chooses covariance_threshold, so give only one of the two.")
        if self.is_bounded and not self.sensitive_cols:
            raise OptionError("sensitive_cols", f"is required with {bound}. Name the columns that it is about.")
        if self.criterion() == "equal_opportunity" and self.positive_target is None:
            raise OptionError("positive_target", "is required for equal opportunity. Give the favourable label.")

    def favourable(self, classes: Sequence[str]) -> int | None:
        """The position of the favourable label in `classes`, or None where it is neither given, plain nor needed."""
        label, truths = self.positive_target, [_TRUTHS.get(name.casefold()) for name in classes]
        is_yes_or_no = set(truths) == {False, True}
        if label in classes:
            return classes.index(label)
        if is_yes_or_no and (truth := True if label is None else _TRUTHS.get(label.casefold())) is not None:
            return truths.index(truth)
        if label is not None:
            raise OptionError("positive_target", f"is {label!r}, which no row has. {suggest(label, classes)}")
        if self.min_ratio is not None:
            raise OptionError(
                "positive_target",
                "is required with min_ratio: give the label of the favourable outcome. "
                "A ratio of refusals can pass where the ratio of approvals fails.",
            )
        return None
