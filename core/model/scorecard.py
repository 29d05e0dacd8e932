"""A scorecard's terms as the lines of its card, so that the card, the CSV and the reasons show the same points."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from linfit.model.effects import additive_terms, effect_at, interactions_of, with_intercept
from linfit.models.base.decisions import Points
from linfit.models.base.encoder import MAX_LISTED_LEVELS, Encoder, Feature
from linfit.models.base.terms import Condition, Fit, Term, cut_values

_Line = tuple[tuple[Condition, ...], float]


def as_card(fit: Fit, points: Points, encoder: Encoder) -> Fit:
    """One term for each band or level, counted from the column's average in whole points.

    `fit` has whole points and measured terms. Every training row keeps its score. A kind of value that training never
    saw, such as a new level, gets 0 points: the average.
    """
    output = with_intercept(fit.outputs[0])
    intercept, terms = output.terms[0], []
    start = points.of(intercept)
    for name, own in additive_terms(output).items():
        average = round(points.factor * sum(term.mean for term in own))
        start += average
        feature, in_points = encoder.features[name], [Term(points.of(term), term.conditions) for term in own]
        lines = list((_levels if feature.kind == "categorical" else _bands)(in_points, feature))
        if feature.has_missing:
            lines.append(((Condition(name, "is missing"),), effect_at(in_points, feature, {}, np.empty(0))[-1]))
        terms += [Term(float(value - average) / points.factor + 0.0, conditions) for conditions, value in lines]
    card = (Term(points.coefficient(intercept, start)), *terms, *interactions_of(output))
    return replace(fit, outputs=(replace(output, terms=card),))


def _bands(terms: Sequence[Term], feature: Feature) -> Iterator[_Line]:
    name, cuts = feature.name, cut_values(terms)
    values = effect_at(terms, feature, {}, np.array([*cuts, np.inf]))[:-2]
    for value, run in groupby(range(len(values)), key=lambda band: values[band]):
        bands = list(run)
        above = [Condition(name, ">", cuts[bands[0] - 1])] if bands[0] else []
        up_to = [Condition(name, "<=", cuts[bands[-1]])] if bands[-1] < len(cuts) else []
        yield (*above, *up_to) or (Condition(name, "is not missing"),), value


def _levels(terms: Sequence[Term], feature: Feature) -> Iterator[_Line]:
    """Levels that no term named share one line if they are many, which keeps them out of the model file."""
    name, named = feature.name, {test.value for term in terms for test in term.conditions}
    has_others = feature.pooled or len(set(feature.levels) - named) > MAX_LISTED_LEVELS
    levels = [level for level in feature.levels if level in named or not has_others]
    *values, others, _ = effect_at(terms, feature, {}, levels)
    for level, value in zip(levels, values, strict=True):
        yield (Condition(name, "==", level),), value
    if has_others:
        yield tuple(Condition(name, "!=", level) for level in levels) or (Condition(name, "is not missing"),), others
