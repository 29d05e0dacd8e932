"""The declaration that each estimator makes of itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from linfit.models.problem import Problem
from linfit.models.terms import Fit


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base of every estimator's options. See `linfit.models.options` for how fields are declared."""

    # Names that people bring from elsewhere, each with the advice that its error gives.
    retired: ClassVar[dict[str, str]] = {}

    def quantiles(self) -> tuple[float, ...]:
        """The quantiles that the outputs estimate, in rising order; empty for any other loss."""
        return ()


@dataclass(frozen=True, kw_only=True)
class Estimator:
    name: str
    summary: str  # one line, for `linfit models`
    options: type[Options]
    fit: Callable[[Problem, Any], Fit]
    positional: tuple[str, ...]  # the options that the Python class takes by position, in order
    task: Literal["regression", "classification"] = "regression"
    form: Literal["linear", "rules", "smoother"] = "linear"
    numeric_only: bool = False  # text, dates and gaps in the features are refused
    in_passes: bool = False  # it reads rows only through `Problem.source.map`, so they need not fit in memory
