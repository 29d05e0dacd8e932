"""Each feature's additive effect: the sum of the terms that read that column alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linfit.model.calendar import MONTHS, WEEKDAYS
from linfit.models.base.arrays import FloatArray
from linfit.models.base.encoder import Feature
from linfit.models.base.frame import MISSING, Column, Frame, Kind
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Fill, Output, Term

# Points along a smoother's curve: all of it, and the outline that a table shows.
CURVE_POINTS, OUTLINE_POINTS = 101, 11


@dataclass(frozen=True)
class Effect:
    column: str
    kind: Kind
    x: FloatArray | Sequence[str]  # the corners of a line, two at each cut point; or levels, most frequent first
    y: FloatArray
    missing: float | None = None  # the effect of a missing value, if training had any
    importance: float = 0.0  # orders the features


def additive_terms(output: Output) -> dict[str, list[Term]]:
    """By column, the terms that read no other."""
    by_column: dict[str, list[Term]] = {}
    for term in output.terms:
        if term.coefficient and len(columns := term.columns) == 1:
            by_column.setdefault(columns.pop(), []).append(term)
    return by_column


def effect_of(terms: Sequence[Term], feature: Feature, fill: Fill) -> Effect:
    """The sum of one column's terms, less the `mean` of each, so that 0 is the average training row."""
    x: FloatArray | Sequence[str]
    if feature.kind == "categorical":
        x = feature.levels
        column = Column("categorical", np.array([*range(len(x)), MISSING], dtype=np.int32), feature.levels)
    else:
        x = _corners(terms, feature.range)
        column = Column(feature.kind, np.append(x, np.nan))
    values = Evaluator(Frame({feature.name: column}, len(x) + 1), fill).total(terms) - sum(t.mean for t in terms)
    missing = float(values[-1]) if feature.has_missing else None
    return Effect(feature.name, feature.kind, x, values[:-1], missing, math.hypot(*(t.importance for t in terms)))


def _corners(terms: Sequence[Term], ends: Sequence[float]) -> FloatArray:
    cuts = [float(test.value or 0) for term in terms for test in term.conditions if test.op in ("<=", ">")]
    low, high = min([*ends, *cuts], default=0.0), max([*ends, *cuts], default=0.0)
    # A step at the very end of the axis would have no width on one side.
    margin = (high - low) / 25 or max(abs(low), 1.0) / 25
    low, high = low - margin * (low in cuts or low == high), high + margin * (high in cuts or low == high)
    return np.unique([low, high, *cuts, *np.nextafter(cuts, np.inf)])


def natural_order(levels: Sequence[str]) -> list[str] | None:
    """The levels in their own order, if they have one: numbers, weekdays, months or quarters."""
    for names in (WEEKDAYS, MONTHS, ("Q1", "Q2", "Q3", "Q4")):
        if set(levels) <= set(names):
            return sorted(levels, key=names.index)
    try:
        return sorted(levels, key=float)
    except ValueError:
        return None
