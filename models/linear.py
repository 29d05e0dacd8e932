"""The linear models. Each minimises the mean of its loss plus an elastic-net penalty."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError, Note, listed
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.families import FAMILIES, LOGISTIC, Family, family_of
from linfit.models.base.frame import Frame
from linfit.models.base.options import Option, OptionError
from linfit.models.base.terms import Fit, Output, quantile_name
from linfit.models.class_splits import separation_notes, split_classes
from linfit.models.design import Design
from linfit.models.solvers.black_box import scipy_start
from linfit.models.solvers.quantile.solver import QuantileSolver
from linfit.models.solvers.smooth import SmoothProblem, solve_simplex_least_squares
from linfit.models.solvers.solution import Penalty, Solution, require_optimum

if TYPE_CHECKING:
    AnyLoss: TypeAlias = str
    MeanLoss: TypeAlias = str
else:
    AnyLoss = Literal[tuple(FAMILIES)]
    # The other two have linear estimators of their own.
    MeanLoss = Literal[tuple(name for name in FAMILIES if name not in ("quantile", "imbalanced"))]

Power = Annotated[
    float | None,
    Option("For loss tweedie: the variance grows as the mean to this power. The default is 1.5.", ge=1, le=2),
]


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
    power: Power = None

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


ScipyMethod = Literal["SLSQP", "TNC", "L-BFGS-B"]
POSITIONAL = ("alpha", "l1_ratio", "fit_intercept", "copy_X", "positive", "method")


@dataclass(frozen=True, kw_only=True)
class ElasticNetOptions(Options):
    alpha: Annotated[float, Option("Strength of the elastic-net penalty.", ge=0)] = 0.0
    l1_ratio: Annotated[float, Option("Share of the penalty that is L1; the rest is L2.", ge=0, le=1)] = 0.0
    fit_intercept: Annotated[bool, Option("Fit an intercept. It is never penalised.")] = True
    positive: Annotated[bool, Option("Keep the coefficients of numeric columns at or above zero.")] = False

    def penalty(self, design: Design) -> Penalty:
        return design.penalty(self.alpha * self.l1_ratio, self.alpha * (1 - self.l1_ratio), self.positive)

    def family(self) -> Family:
        return family_of(vars(self), self.quantiles())

    def start(self, design: Design, family: Family) -> FloatArray | None:
        """Coefficients for the solver to begin from, in place of its own."""
        return None


@dataclass(frozen=True, kw_only=True)
class LinearOptions(ElasticNetOptions):
    """With two more that scikit-lego's regressors take."""

    copy_X: Annotated[bool, Option("X is left unchanged whichever is given.", rare=True)] = True
    method: Annotated[
        ScipyMethod | None, Option("A SciPy method to run first. The exact solver finishes from its answer.", rare=True)
    ] = None

    def start(self, design: Design, family: Family) -> FloatArray | None:
        if self.method is None:
            return None
        return scipy_start(
            design.rows, lambda y, score: family.derivatives(y, score)[:2], self.penalty(design), self.method
        )


def linear_fit(
    design: Design, solutions: Mapping[str, Solution], link: str = "identity", notes: tuple[Note, ...] = ()
) -> Fit:
    """One output for each named solution."""
    outputs = tuple(design.output(name, solution.coef) for name, solution in solutions.items())
    redundant = [column for solution in solutions.values() for column in solution.redundant]
    return joint_fit(outputs, solutions.values(), link, (*design.redundancy_notes(redundant), *notes))


def joint_fit(outputs: tuple[Output, ...], solutions: Collection[Solution], link: str, notes: tuple[Note, ...]) -> Fit:
    """Of outputs that were solved apart. A solution that has a bound must meet the tolerance."""
    gaps = [solution.gap for solution in solutions if solution.gap is not None]
    for gap in gaps:
        require_optimum(gap)
    return Fit(
        outputs=outputs,
        link=link,
        objective=float(sum(solution.objective for solution in solutions)),
        gap=float(max(gaps)) if len(gaps) == len(solutions) else None,
        notes=notes,
        iterations=max(solution.iterations for solution in solutions),
    )


def has_no_minimum(solved: SmoothProblem) -> bool:
    """On the way to a limit, each Newton step moves some score by about 1, however small the gain."""
    return solved.next_shift > 0.1


@dataclass(frozen=True, kw_only=True)
class RegressionOptions(ElasticNetOptions):
    loss: Annotated[MeanLoss, Option("What the fit minimises. All but squared predict exp(sum).")] = "squared"
    power: Power = None

    def __post_init__(self) -> None:
        refuse_other_losses_options(self, self.loss)


def fit_smooth(problem: Problem, options: ElasticNetOptions) -> Fit:
    design, family = Design(problem, options.fit_intercept, few_passes=True), options.family()
    smooth = SmoothProblem(design.rows, family, options.penalty(design))
    solution = smooth.solve(start=options.start(design, family))
    notes = (_zeros_note(problem),) if family.no_minimum and has_no_minimum(smooth) else ()
    return linear_fit(design, {"prediction": solution}, family.link, notes)


def _zeros_note(problem: Problem) -> Note:
    """It names the levels on which the target is always 0. A combination of columns can be the cause too."""
    features = [feature for feature in problem.features if feature.kind == "categorical"]

    def seen_above_zero(frame: Frame) -> set[tuple[str, str]]:
        rows = np.flatnonzero(problem.targets(frame))
        return {(f.name, level) for f in features for level in frame[f.name].take(rows).level_counts()}

    seen = set().union(*problem.source.map(seen_above_zero))
    names = [f"{f.name} == {level}" for f in features for level in f.levels if (f.name, level) not in seen]
    rows = f"every row where {listed(names)}" if names else "all of some rows that the features single out"
    text = (
        f"The target is 0 on {rows}, so the loss has no minimum. The fit stopped within tolerance of its limit and "
        "predicts nearly 0 there. For a rate that can be used, merge levels or set alpha."
    )
    return Note(text, quotes_data=bool(names))


LINEAR = Estimator(
    name="LinearRegression",
    summary="Least squares, or Poisson, gamma or Tweedie regression for counts, costs and rates.",
    options=RegressionOptions,
    fit=fit_smooth,
    positional=(),
    out_of_core=True,
)


@dataclass(frozen=True, kw_only=True)
class LogisticOptions(ElasticNetOptions):
    def family(self) -> Family:
        return LOGISTIC


def fit_logistic(problem: Problem, options: LogisticOptions) -> Fit:
    design = Design(problem, options.fit_intercept, few_passes=True)
    (link, splits), penalty = split_classes(problem.classes), options.penalty(design)
    solutions, separated = {}, []
    for split in splits:
        smooth = SmoothProblem(design.rows.transformed(split.block), LOGISTIC, penalty)
        solutions[split.name] = smooth.solve()
        if not options.alpha and has_no_minimum(smooth):
            separated.append(split.name)
    return linear_fit(design, solutions, link, separation_notes(separated, "A small alpha gives a minimum."))


LOGISTIC_REGRESSION = Estimator(
    name="LogisticRegression",
    summary="The log-odds of a class as a sum of terms; with more than two, each class against the rest.",
    options=LogisticOptions,
    fit=fit_logistic,
    positional=(),
    task="classification",
    out_of_core=True,
)


@dataclass(frozen=True, kw_only=True)
class LadOptions(LinearOptions):
    def quantiles(self) -> tuple[float, ...]:
        return (0.5,)


@dataclass(frozen=True, kw_only=True)
class QuantileOptions(LinearOptions):
    quantile: Annotated[
        float | tuple[float, ...],
        Option(
            "The level to fit, or a list of levels. 0 and 1 give the tightest plane below or above all rows.",
            ge=0,
            le=1,
            hint="For the 90th percentile, write 0.9.",
        ),
    ] = 0.5

    def __post_init__(self) -> None:
        checked_levels(self.quantile)

    def quantiles(self) -> tuple[float, ...]:
        return checked_levels(self.quantile)


def fit_quantiles(problem: Problem, options: LinearOptions) -> Fit:
    design = Design(problem, options.fit_intercept)
    rows, family = design.rows, options.family()
    solver = QuantileSolver(rows, options.penalty(design))

    def solve(level: float, part: Family) -> Solution:
        solution = solver.solve(level, options.start(design, part))
        # With an intercept there is always a plane on one side of every row. Without one there may be none.
        if level in (0, 1) and not rows.intercept and solution.gap == np.inf:
            raise DataError(
                f"Quantile {level:g} needs a plane {'above' if level else 'below'} every row, and none was found "
                "through the origin. Set fit_intercept to true, or choose a quantile between 0 and 1."
            )
        return solution

    outputs = zip(options.quantiles(), family.outputs().items(), strict=True)
    return linear_fit(design, {name: solve(level, part) for level, (name, part) in outputs}, family.link)


QUANTILE = Estimator(
    name="QuantileRegression",
    summary="The plane below which a given share of the rows lies, for one share or several.",
    options=QuantileOptions,
    fit=fit_quantiles,
    positional=(*POSITIONAL, "quantile"),
    out_of_core=True,
)
LAD = Estimator(
    name="LADRegression",
    summary="Least absolute deviations: the median plane, which outliers cannot pull.",
    options=LadOptions,
    fit=fit_quantiles,
    positional=POSITIONAL,
    out_of_core=True,
)


@dataclass(frozen=True, kw_only=True)
class ImbalancedOptions(LinearOptions):
    overestimation_punishment_factor: Annotated[
        float, Option("How many times as much an overestimate costs as an underestimate of the same size.", gt=0)
    ] = 1.0


IMBALANCED = Estimator(
    name="ImbalancedLinearRegression",
    summary="Least squares in which overestimates and underestimates have different costs.",
    options=ImbalancedOptions,
    fit=fit_smooth,
    positional=(*POSITIONAL, "overestimation_punishment_factor"),
    out_of_core=True,
)


@dataclass(frozen=True, kw_only=True)
class SimplexOptions(Options):
    non_negative: Annotated[bool, Option("Keep every weight at or above zero.")] = True


def fit_simplex(problem: Problem, options: SimplexOptions) -> Fit:
    design = Design(problem, intercept=False)
    return linear_fit(design, {"prediction": solve_simplex_least_squares(design.rows, options.non_negative)})


SIMPLEX = Estimator(
    name="ProbWeightRegression",
    summary="Blends other models' predictions, with weights that add up to 1.",
    options=SimplexOptions,
    fit=fit_simplex,
    positional=("non_negative",),
    numeric_only=True,
    out_of_core=True,
)
