"""Whom a fitted classifier selects on its training rows, group by group, and what the user should know about it."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from linfit.models.design import sensitive_values
from linfit.models.errors import Note
from linfit.models.evaluation import apply_link, chunks, matrix_scores, scores
from linfit.models.fairness import FairnessOptions
from linfit.models.frame import Frame
from linfit.models.group_rates import MAX_NUMERIC_GROUPS, GroupRates, group_rates, worst_ratio
from linfit.models.problem import Feature, Problem
from linfit.models.solvers.arrays import IntArray
from linfit.models.solvers.threads import thread_map
from linfit.models.terms import Fill, Fit

_CLOSE = 1e-6  # log-odds, far above any rounding error in them


@dataclass(frozen=True)
class Selection:
    decisions: IntArray  # rows given each class
    # By sensitive column and class. A numeric column with too many values to form groups is absent.
    rates: dict[tuple[Feature, int], GroupRates]

    def __add__(self, other: "Selection") -> "Selection":
        merged = {key: rates + other.rates[key] for key, rates in self.rates.items() if key in other.rates}
        return Selection(self.decisions + other.decisions, _with_groups(merged))

    @property
    def ratio(self) -> float | None:
        """The worst column's."""
        return worst_ratio(list(self.rates.values()))


def _with_groups(rates: dict[tuple[Feature, int], GroupRates]) -> dict[tuple[Feature, int], GroupRates]:
    return {key: of for key, of in rates.items() if key[0].kind == "label" or len(of.groups) <= MAX_NUMERIC_GROUPS}


def measure_selection(problem: Problem, options: FairnessOptions, fit: Fit) -> Selection:
    """One pass. The decisions come from the terms as `predict` adds them up, so the ratio holds for the saved model."""
    favourable = options.favourable(problem.classes)
    labels = range(len(problem.classes)) if favourable is None else [favourable]
    among_deserving = options.criterion() == "equal_opportunity"

    def measure(chunk: Frame) -> Selection:
        decisions = _decisions(fit, chunk, problem.fill)
        counts = np.bincount(decisions, minlength=len(problem.classes))
        groups, weights = sensitive_values(problem, chunk), problem.weights(chunk)
        if groups is None:
            return Selection(counts, {})
        rows = np.flatnonzero(problem.targets(chunk) == favourable) if among_deserving else slice(None)
        rates = {
            (feature, label): group_rates(
                values[rows], decisions[rows] == label, weights if weights is None else weights[rows]
            )
            for feature, values in zip(problem.sensitive, groups.T, strict=True)
            for label in labels
        }
        return Selection(counts, _with_groups(rates))

    def measure_frame(frame: Frame) -> Selection:
        return reduce(Selection.__add__, thread_map(measure, list(chunks(frame))))

    return reduce(Selection.__add__, problem.source.map(measure_frame))


def _decisions(fit: Fit, frame: Frame, fill: Fill) -> IntArray:
    """On a plain matrix one product decides all rows but those too close to call."""
    if fit.link != "logistic" or (values := matrix_scores(fit, frame)) is None:
        return apply_link(fit.link, scores(fit, frame, fill)).argmax(axis=1)
    odds, intercept = values[:, 0], sum(term.coefficient for term in fit.outputs[0].terms if term.is_intercept)
    decisions = (odds > 0).astype(np.intp)
    if len(close := np.flatnonzero(np.abs(odds) < _CLOSE * (1 + abs(intercept)))):
        decisions[close] = _decisions(fit, frame.take(close), fill)
    return decisions


def selection_notes(problem: Problem, options: FairnessOptions, selection: Selection) -> tuple[Note, ...]:
    notes = [Note(f"{no_groups_text(feature)}, so it has no ratio.") for feature in ungrouped(problem, selection)]
    lone = {feature.name for (feature, _), rates in selection.rates.items() if len(rates.groups) < 2}
    notes += [Note(f"Sensitive column {name!r} has no two groups to compare.", warning=True) for name in sorted(lone)]
    if options.min_ratio is not None:
        reached = f"The ratio on the training rows is {selection.ratio:.4f}"
        notes.append(Note(f"{reached}, which meets your limit of {options.min_ratio:g}."))
    if np.count_nonzero(selection.decisions) == 1:
        label = problem.classes[int(selection.decisions.argmax())]
        advice = "Loosen the bound or the penalty" if options.is_bounded else "Loosen the penalty"
        notes.append(Note(f"The model predicts one class, {label}, for every training row. {advice}.", warning=True))
    return tuple(notes)


def ungrouped(problem: Problem, selection: Selection) -> list[Feature]:
    grouped = {feature for feature, _ in selection.rates}
    return [feature for feature in problem.sensitive if feature not in grouped]


def no_groups_text(feature: Feature) -> str:
    return f"Sensitive column {feature.name!r} has more than {MAX_NUMERIC_GROUPS} distinct values, too many for groups"
