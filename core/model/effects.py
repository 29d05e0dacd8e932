"""Each feature's effect on a sum of terms, against the average training row."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from linfit.model.predictor import Predictor
from linfit.models.base.arrays import FloatArray
from linfit.models.base.dates import MONTHS, WEEKDAYS
from linfit.models.base.distribution import Distribution
from linfit.models.base.encoder import Feature
from linfit.models.base.frame import MISSING, Column, Frame, Kind
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Fill, Fit, Margin, Output, Term, cut_values

# Points along a smoother's curve: all of it, and the outline that a table shows.
CURVE_POINTS, OUTLINE_POINTS = 101, 11
# Whole numbers that span fewer than this are each a point of the curve.
FEW_VALUES = 32


@dataclass(frozen=True)
class Effect:
    column: str
    kind: Kind
    x: FloatArray | Sequence[str]  # the corners of a line, two at each cut point; or levels, most frequent first
    y: FloatArray
    missing: float | None = None  # the effect of a missing value, if training had any
    other: float | None = None  # the effect of the levels that `x` does not list, if training had any
    importance: float = 0.0  # the effect's standard deviation over the training rows, roughly: it orders the features


def additive_terms(output: Output) -> dict[str, list[Term]]:
    """By column, the terms that read no other."""
    by_column: dict[str, list[Term]] = {}
    for term in output.terms:
        if term.coefficient and len(columns := term.columns) == 1:
            by_column.setdefault(columns.pop(), []).append(term)
    return by_column


def interactions_of(output: Output) -> list[Term]:
    return [term for term in output.terms if term.coefficient and len(term.columns) > 1]


def starting_value(output: Output) -> float:
    """The sum for a row on which every column has its average effect, and no interaction holds."""
    means = (term.mean for terms in additive_terms(output).values() for term in terms)
    return sum(term.coefficient for term in output.terms if term.is_intercept) + sum(means)


def with_intercept(output: Output) -> Output:
    has_one = any(term.is_intercept for term in output.terms)
    return output if has_one else replace(output, terms=(Term(0.0), *output.terms))


def as_shown(predictor: Predictor) -> Predictor:
    """For reading only: a scorecard's terms are put in points, so that their sum is the score.

    A card's lines are shown as they stand, and not against their means, since they are what people edit and sign.
    """
    if (points := predictor.points) is None:
        return predictor

    def in_points(fit: Fit) -> Fit:
        output = with_intercept(fit.outputs[0])
        size = points.factor
        terms = (
            replace(
                term,
                coefficient=points.of(term),
                mean=0.0 if predictor.is_card else size * term.mean,
                importance=abs(size) * term.importance,
            )
            for term in output.terms
        )
        return replace(fit, outputs=(replace(output, terms=tuple(terms)),))

    return predictor.with_fits({key: in_points(fit) for key, fit in predictor.fits.items()})


def whole_terms(output: Output) -> dict[str, list[Term]]:
    """By column, the terms of its partial dependence: an interaction is averaged over its other columns."""
    by_column, rules = additive_terms(output), interactions_of(output)
    estimates = _estimated_shares(output) if not all(rule.margins for rule in rules) else {}
    for rule in rules:
        for margin in rule.margins or _estimated_margins(rule, estimates):
            size = rule.coefficient * margin.others
            own = replace(rule.split(margin.column)[0], coefficient=size, mean=size * margin.own)
            spread = rule.importance if own.column else abs(size) * math.sqrt(abs(margin.own * (1 - margin.own)))
            by_column.setdefault(margin.column, []).append(replace(own, importance=spread))
    return by_column


def _estimated_shares(output: Output) -> dict[frozenset[object], float]:
    """For terms without margins: how often each column's conditions hold, if the columns are independent.

    A term's support is then the product of its parts' shares. Least squares on the logarithms finds the shares
    nearest to a half that fit all the supports.
    """
    terms = [term for term in output.terms if term.conditions and term.support]
    parts = [{frozenset(term.split(name)[0].conditions) for name in term.columns} - {frozenset()} for term in terms]
    distinct = list(dict.fromkeys(part for found in parts for part in found))
    incidence = np.array([[part in found for part in distinct] for found in parts], dtype=float)
    if not incidence.size:
        return {}
    excess = np.log2([term.support or 1.0 for term in terms]) + incidence.sum(axis=1)
    shares = 2 ** (np.linalg.lstsq(incidence, excess, rcond=None)[0] - 1)
    return dict(zip(distinct, shares.tolist(), strict=True))


def _estimated_margins(rule: Term, shares: Mapping[frozenset[object], float]) -> Iterable[Margin]:
    known = {name: shares.get(frozenset(rule.split(name)[0].conditions)) for name in sorted(rule.columns)}
    support = math.prod(min(share or 0.5, 1.0) for share in known.values()) if rule.support is None else rule.support
    whole = support if rule.column is None else rule.mean / rule.coefficient
    for name, estimate in known.items():
        share = min(max(estimate or (1.0 if name == rule.column else 0.5), support), 1.0)
        others = (support if name == rule.column else whole) / share
        yield Margin(name, whole / others if others else 0.0, others)


def effect_at(terms: Sequence[Term], feature: Feature, fill: Fill, x: FloatArray | Sequence[str]) -> FloatArray:
    """The sum of one column's terms, less the `mean` of each, so that 0 is the average training row.

    After the values at `x` come two more: for a level that no term names, and for a missing value.
    """
    if feature.kind == "categorical":
        # No cell is read as the empty text, so no term names it.
        column = Column("categorical", np.array([*range(len(x) + 1), MISSING], dtype=np.int32), (*map(str, x), ""))
    else:
        column = Column(feature.kind, np.append(x, [np.nan, np.nan]))
    return Evaluator(Frame({feature.name: column}, len(x) + 2), fill).total(terms) - sum(t.mean for t in terms)


def effect_of(terms: Sequence[Term], feature: Feature, fill: Fill, distribution: Distribution | None = None) -> Effect:
    x = feature.levels if feature.kind == "categorical" else _corners(terms, feature.range, distribution)
    values = effect_at(terms, feature, fill, x)
    other, missing = values[-2:].tolist()
    return Effect(
        feature.name,
        feature.kind,
        x,
        values[:-2],
        missing if feature.has_missing else None,
        other if feature.hidden or feature.pooled else None,
        importance_of(terms, feature, fill, distribution),
    )


def importance_of(terms: Sequence[Term], feature: Feature, fill: Fill, distribution: Distribution | None) -> float:
    """Without a distribution, the terms are taken to be uncorrelated."""
    if distribution is None or len(terms) < 2:
        return math.hypot(*(term.importance for term in terms))
    x: FloatArray | Sequence[str]
    if feature.kind == "categorical":
        x, shares = list(distribution.levels), np.array(list(distribution.levels.values()))
    else:
        x, shares = _bin_middles(distribution, feature.range)
    weights = np.append(shares, [distribution.other, distribution.missing])
    values = effect_at(terms, feature, fill, x)[weights > 0]
    return math.sqrt(weights[weights > 0] @ values**2)


def _bin_middles(distribution: Distribution, ends: Sequence[float]) -> tuple[FloatArray, FloatArray]:
    """The middle and the share of each bin, when the range is cut at all the cuts that were measured."""
    reach = {math.inf: 1 - distribution.missing}
    for bins in (distribution.deciles, distribution.histogram, distribution.pieces):
        reach |= zip(bins.cuts, np.cumsum(bins.shares).tolist(), strict=False)
    cuts = sorted(reach)
    edges = np.clip([-math.inf, *cuts], *(ends or (cuts[0], cuts[-2]) if len(cuts) > 1 else (0, 0)))
    middles = edges[:-1] / 2 + edges[1:] / 2
    return np.ceil(middles) if distribution.whole else middles, np.diff([0.0, *(reach[cut] for cut in cuts)])


def _corners(terms: Sequence[Term], ends: Sequence[float], distribution: Distribution | None) -> FloatArray:
    """A column of whole numbers is drawn at those alone: between them, a step and a slope can make false peaks."""
    cuts = cut_values(terms)
    if distribution and distribution.whole and ends:
        if ends[1] - ends[0] < FEW_VALUES:
            return np.arange(ends[0], ends[1] + 1)
        return np.unique(np.clip([*ends, *np.floor(cuts), *np.floor(cuts) + 1], ends[0], ends[1]))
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
