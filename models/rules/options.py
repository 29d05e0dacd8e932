"""The options of the two rule models."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from linfit.models.base.estimator import Options
from linfit.models.base.options import Option, OptionError, fields_of
from linfit.models.fairness import OptionalFairness
from linfit.models.linear import LossOptions

Lambda0 = Annotated[
    float | Literal["auto"],
    Option("The cost of a rule. auto chooses it, and how far to debias, by cross-validation.", ge=0),
]
Lambda1 = Annotated[float, Option("The cost of each condition in a rule; under auto, a fifth of lambda0.", ge=0)]


@dataclass(frozen=True, kw_only=True)
class RuleOptions(Options):
    lambda0: Lambda0 = 0.05
    lambda1: Lambda1 = 0.01
    useOrd: Annotated[bool, Option("Also offer each number and date column as a linear term.")] = False
    debias: Annotated[
        bool | float,
        Option("Refit the chosen terms without the penalty. A share goes that far towards the refit.", ge=0, le=1),
    ] = True
    K: Annotated[int, Option("The most rules to add in one round.", ge=1, le=1000, rare=True)] = 30
    iterMax: Annotated[int, Option("The most rounds.", ge=1, rare=True)] = 200
    B: Annotated[
        int,
        Option(
            "The width of the beam. A wider search gives a lower objective and a longer table.",
            ge=1,
            le=10_000,
            rare=True,
        ),
    ] = 3
    wLB: Annotated[
        float, Option("In the beam, the weight of a rule's bound against its own value.", ge=0, le=1, rare=True)
    ] = 0.5
    stopEarly: Annotated[bool, Option("Stop deepening the beam once it has found a rule.", rare=True)] = False
    eps: Annotated[
        float, Option("The least gain for a rule to enter, relative to the target's scale.", ge=0, rare=True)
    ] = 1e-6
    max_rules: Annotated[
        int | None, Option("The most terms beside the intercept, for each class or quantile.", ge=0)
    ] = None
    max_conditions: Annotated[int, Option("The most conditions in a rule.", ge=1)] = 10
    min_support: Annotated[float, Option("The smallest share of the rows that a rule may cover.", ge=0, le=1)] = 0.0
    numThresh: Annotated[int, Option("Cut points for each number or date column.", ge=1, le=250)] = 9

    def __post_init__(self) -> None:
        if self.lambda0 == "auto" and self.lambda1 != fields_of(type(self))["lambda1"].default:
            raise OptionError("lambda1", "is chosen by lambda0 auto. Leave it out, or give lambda0 a number.")


@dataclass(frozen=True, kw_only=True)
class LinearRuleOptions(LossOptions, RuleOptions):
    def __post_init__(self) -> None:
        RuleOptions.__post_init__(self)
        LossOptions.__post_init__(self)


@dataclass(frozen=True, kw_only=True)
class LogisticRuleOptions(OptionalFairness, RuleOptions):
    lambda0: Lambda0 = 0.005
    lambda1: Lambda1 = 0.001

    retired: ClassVar[dict[str, str]] = {
        "init0": "The search always starts from the intercept alone, so leave it out.",
        "maxSolverIter": "The solver always runs to its optimum, so leave it out.",
    }

    def __post_init__(self) -> None:
        RuleOptions.__post_init__(self)
        OptionalFairness.__post_init__(self)
