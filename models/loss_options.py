"""The options that choose a regression's family."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Literal

from linfit.models.base.estimator import Options
from linfit.models.base.families import FAMILIES, Family, family_of
from linfit.models.base.options import Option, OptionError
from linfit.models.base.terms import quantile_name

if TYPE_CHECKING:
    AnyLoss = str
else:
    AnyLoss = Literal[tuple(FAMILIES)]


def checked_levels(quantile: float | tuple[float, ...]) -> tuple[float, ...]:
    """The option `quantile` as rising levels."""
    levels = tuple(sorted(quantile)) if isinstance(quantile, tuple) else (quantile,)
    if not levels:
        raise OptionError("quantile", "is an empty list. Give at least one level.")
    if len(set(map(quantile_name, levels))) < len(levels):
        raise OptionError("quantile", "lists a level twice. Give each once.")
    return levels


@dataclass(frozen=True, kw_only=True)
class LossOptions(Options):
    """For an estimator that takes any loss."""

    loss: Annotated[AnyLoss, Option("What the fit minimises.")] = "squared"
    quantile: Annotated[
        float | tuple[float, ...] | None,
        Option(
            "For loss quantile: the level to fit, or a list of levels. The default is 0.5.",
            gt=0,
            lt=1,
            hint="For the 90th percentile, write 0.9.",
        ),
    ] = None
    overestimation_punishment_factor: Annotated[
        float | None,
        Option("For loss imbalanced: how many times as much an overestimate costs. The default is 1.", gt=0),
    ] = None

    def __post_init__(self) -> None:
        refuse_other_losses_options(self, self.loss)
        self.quantiles()

    def quantiles(self) -> tuple[float, ...]:
        return checked_levels(0.5 if self.quantile is None else self.quantile) if self.loss == "quantile" else ()

    def family(self) -> Family:
        return family_of(vars(self), self.quantiles())


def refuse_other_losses_options(options: Options, loss: str) -> None:
    for other, family in FAMILIES.items():
        for field in fields(family):
            if field.init and other != loss and getattr(options, field.name, None) is not None:
                raise OptionError(
                    field.name, f"has no effect when loss is {loss}. Set loss to {other}, or leave it out."
                )
