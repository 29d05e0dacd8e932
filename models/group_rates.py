"""How often each group is selected, and the ratio of the lowest rate to the highest."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.encoder import Feature
from linfit.models.base.errors import Note
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import Frame
from linfit.models.base.scores import apply_link, chunks, matrix_scores, scores
from linfit.models.base.terms import Fill, Fit
from linfit.models.base.threads import thread_map
from linfit.models.design import sensitive_values
from linfit.models.fairness import FairnessOptions

# Smaller groups are marked as too small to judge, but they still count in a ratio.
SMALL_GROUP = 30
# A numeric column with more distinct values than this is a measurement, and has no groups to compare.
MAX_NUMERIC_GROUPS = 20
_MAX_CODE = 2**16


@dataclass(frozen=True)
class GroupRates:
    """One entry for each group that has rows. The tallies of separate chunks of rows add up with `+`."""

    groups: FloatArray  # each group's number or code, in rising order
    rows: IntArray
    weight: FloatArray
    selected: FloatArray  # the weight of the selected rows

    @property
    def rates(self) -> FloatArray:
        return self.selected / self.weight

    @property
    def ratio(self) -> float | None:
        """None where nobody is selected: that meets no limit."""
        return float(self.rates.min() / self.rates.max()) if self.selected.any() else None

    def __add__(self, other: "GroupRates") -> "GroupRates":
        groups, positions = np.unique(np.concatenate([self.groups, other.groups]), return_inverse=True)
        rows, weight, selected = (
            np.bincount(positions, np.concatenate(pair), len(groups))
            for pair in [(self.rows, other.rows), (self.weight, other.weight), (self.selected, other.selected)]
        )
        return GroupRates(groups, rows.astype(np.intp), weight * 1.0, selected * 1.0)


def group_rates(groups: FloatArray, selected: BoolArray, weights: FloatArray | None = None) -> GroupRates:
    """`groups` holds each row's number or code, and NaN where it is unknown. Those rows are left out.

    For a rate among some of the rows, as in equal opportunity, pass only those.
    """
    known = ~np.isnan(groups) if weights is None else ~np.isnan(groups) & (weights > 0)
    if not known.all():
        groups, selected, weights = groups[known], selected[known], None if weights is None else weights[known]
    values, positions = _distinct(groups)
    rows = np.bincount(positions, minlength=len(values))
    weight = rows if weights is None else np.bincount(positions, weights, len(values))
    chosen = np.bincount(positions, selected if weights is None else selected * weights, len(values))
    present = rows > 0
    return GroupRates(values[present], rows[present], weight[present] * 1.0, chosen[present] * 1.0)


def worst_ratio(columns: list[GroupRates]) -> float | None:
    """The ratio for several sensitive columns: the lowest of theirs."""
    return min((ratio for column in columns if (ratio := column.ratio) is not None), default=None)


def _distinct(groups: FloatArray) -> tuple[FloatArray, IntArray]:
    """Values that include all the distinct ones, and each row's position among them. Small codes need no sort."""
    if len(groups) and groups.min() >= 0 and (highest := groups.max()) < _MAX_CODE:
        codes = groups.astype(np.intp)
        if (codes == groups).all():
            return np.arange(highest + 1.0), codes
    return np.unique(groups, return_inverse=True)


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
    return {
        key: of for key, of in rates.items() if key[0].kind == "categorical" or len(of.groups) <= MAX_NUMERIC_GROUPS
    }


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
