"""From a classifier's probabilities to its decisions, and from its log-odds to a scorecard's points."""

import math
from dataclasses import dataclass, replace

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.links import find_link
from linfit.models.base.terms import Fit, Term

# Beyond these log-odds, a probability is 0 or 1 in double precision.
_CERTAIN = 800.0


@dataclass(frozen=True)
class Decision:
    """Of two classes, a row is given the positive one when its probability is at least the threshold."""

    positive: int  # a position among the classes
    threshold: float
    costs: tuple[float, ...] = ()  # of a false positive and of a false negative, if they set the threshold

    def cut_off(self) -> float:
        """The least log-odds of the positive class that reaches the threshold, to the last bit.

        Engines round exp() differently, so SQL decides by the log-odds, which they all add up alike.
        """
        link, sign = find_link("logistic"), 2 * self.positive - 1
        low, high = -_CERTAIN, _CERTAIN
        while low < (middle := (low + high) / 2) < high:
            reaches = link.apply([np.array([sign * middle])])[0, self.positive] >= self.threshold
            low, high = (low, middle) if reaches else (middle, high)
        return high


def positive_of(decision: Decision | None) -> int:
    """Of two classes, the one that figures are about: the decision's positive class, or else the second."""
    return decision.positive if decision else 1


def decide(probabilities: FloatArray, decision: Decision | None) -> IntArray:
    """Each row's class, as a position. With no `decision`, the likeliest."""
    if decision is None:
        return probabilities.argmax(axis=1)
    is_positive = probabilities[:, decision.positive] >= decision.threshold
    return np.where(is_positive, decision.positive, 1 - decision.positive)


@dataclass(frozen=True)
class Points:
    """score = base + double · log₂(good-to-bad odds / odds), which is `offset` + `factor` × the sum of the terms."""

    base: float
    odds: float
    double: float
    bad: int  # the position of the bad outcome among the two classes

    @property
    def factor(self) -> float:
        return (1 - 2 * self.bad) * self.double / math.log(2)

    @property
    def offset(self) -> float:
        return self.base - self.double * math.log2(self.odds)

    def of(self, term: Term) -> float:
        """The term's coefficient in points. The intercept takes the offset, and rounding error is left out."""
        points = self.factor * term.coefficient + self.offset * term.is_intercept
        return float(round(points)) if round(points) and abs(points - round(points)) < 1e-9 else points + 0.0

    def coefficient(self, term: Term, points: float) -> float:
        """The coefficient that gives the term these points."""
        return (points - self.offset * term.is_intercept) / self.factor + 0.0

    def are_whole(self, fit: Fit) -> bool:
        """Whether every score of the fit is a whole number."""
        terms = fit.outputs[0].terms
        has_offset = self.offset.is_integer() or any(term.is_intercept for term in terms)
        return has_offset and all(
            term.column is None and abs(self.of(term) - round(self.of(term))) < 1e-9 for term in terms
        )

    def off_the_tie(self, decision: Decision) -> Decision:
        """Where the threshold falls on a whole score, rounding error would decide rows with that score both ways."""
        score = self.offset + self.double * math.log2(1 / decision.threshold - 1)
        if abs(score - round(score)) > 1e-9:
            return decision
        return replace(decision, threshold=decision.threshold * (1 - 1e-12))

    def rounded(self, fit: Fit) -> Fit:
        """The fit with whole points for each term."""
        (output,) = fit.outputs
        terms = [replace(term, coefficient=self.coefficient(term, round(self.of(term)))) for term in output.terms]
        kept = tuple(term for term in terms if term.coefficient or term.is_intercept)
        return replace(fit, outputs=(replace(output, terms=kept),))
