"""What the linear regressors share: their options, and the way from solutions to a fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from linfit.models.design import Design
from linfit.models.errors import Note, SolverError
from linfit.models.estimator import Options
from linfit.models.options import Option
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution
from linfit.models.terms import Fit, Link

ScipyMethod = Literal["SLSQP", "TNC", "L-BFGS-B"]
POSITIONAL = ("alpha", "l1_ratio", "fit_intercept", "copy_X", "positive", "method")


@dataclass(frozen=True, kw_only=True)
class LinearOptions(Options):
    alpha: Annotated[float, Option("Strength of the elastic-net penalty.", ge=0)] = 0.0
    l1_ratio: Annotated[float, Option("Share of the penalty that is L1; the rest is L2.", ge=0, le=1)] = 0.0
    fit_intercept: Annotated[bool, Option("Fit an intercept. It is never penalised.")] = True
    copy_X: Annotated[bool, Option("X is left unchanged whichever is given.")] = True
    positive: Annotated[bool, Option("Keep the coefficients of numeric columns at or above zero.")] = False
    method: Annotated[
        ScipyMethod | None, Option("A SciPy method to run first. The exact solver finishes from its answer.")
    ] = None

    def penalty(self, design: Design) -> Penalty:
        return design.penalty(self.alpha * self.l1_ratio, self.alpha * (1 - self.l1_ratio), self.positive)


def linear_fit(
    design: Design, solutions: Mapping[str, Solution], link: Link = "identity", notes: tuple[Note, ...] = ()
) -> Fit:
    """One output per named solution. A solution that has a bound must meet the tolerance."""
    for solution in solutions.values():
        require_optimum(solution.gap)
    gaps = [solution.gap for solution in solutions.values() if solution.gap is not None]
    redundant = [column for solution in solutions.values() for column in solution.redundant]
    return Fit(
        outputs=tuple(design.output(name, solution.coef) for name, solution in solutions.items()),
        link=link,
        objective=float(sum(solution.objective for solution in solutions.values())),
        gap=float(max(gaps)) if len(gaps) == len(solutions) else None,
        notes=(*design.redundancy_notes(redundant), *notes),
        iterations=max(solution.iterations for solution in solutions.values()),
    )


def require_optimum(gap: float | None) -> None:
    if gap is not None and not gap <= TOLERANCE:
        raise SolverError(
            f"The solver stopped at a relative gap of {gap:.1e}, above its tolerance of {TOLERANCE:.0e}. "
            "Look for nearly identical columns or extreme values, or add a small penalty."
        )
