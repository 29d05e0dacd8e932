"""Stand-ins for a sensitive column: features and terms that tell which group a row is in."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from linfit.evaluation.auc import AreaUnderCurve
from linfit.evaluation.intervals import wilson
from linfit.model.predictor import Predictor
from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.errors import Note, listed
from linfit.models.base.frame import Column, Frame
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Term, term_text, value_text
from linfit.models.group_rates import MAX_NUMERIC_GROUPS, SMALL_GROUP
from linfit.text import MISSING_TEXT, percent

Entry = dict[str, Any]

SAMPLE_ROWS = 100_000
# From this AUC a feature is a stand-in as a whole.
STRONG_AUC = 0.75
# A set of rows stands in for a group if its share of the group is, beyond doubt, this far from the usual share to 100%.
_NEARLY_ALL = 0.75
_LEAST_SUPPORT = 0.01
_FOLDS, _BINS, _MAX_GROUPS, _MAX_LEVELS = 5, 20, 20, 5000
# A level's share of a group is pulled towards the overall share, as by this many more rows.
_PRIOR_ROWS = 5
_NAMED = 5


def feature_stand_ins(frame: Frame, sensitive: Mapping[str, Column], features: Sequence[str]) -> list[Entry]:
    """For each sensitive column and feature, how well the feature alone predicts the group. Strongest first."""
    picks = _sample(frame.rows)
    binned = {name: _binned(frame[name].take(picks)) for name in features}
    entries: list[Entry] = []
    for name, column in sensitive.items():
        groups = _Groups(column.take(picks))
        found = [
            {"sensitive": name, "feature": feature, **_strength(*binned[feature], groups)}
            for feature in features
            if feature != name
        ]
        entries += sorted(found, key=lambda entry: -(entry["auc"] or 0))
    return entries


def term_stand_ins(predictor: Predictor, frame: Frame, sensitive: Mapping[str, Column]) -> list[Entry]:
    """The terms that hold almost only for one group, or whose number predicts the group well."""
    picks = _sample(frame.rows)
    frame, kinds = frame.take(picks), predictor.roles.features
    terms = {Term(1.0, *term.shape): None for term in predictor.terms if term.coefficient}
    evaluator, entries = Evaluator(frame, predictor.fill), []
    for name, column in sensitive.items():
        groups = _Groups(column.take(picks))
        others = [term for term in terms if name not in term.columns]
        found = [
            {"term": term_text(term, kinds), **telling}
            for term in others
            if term.conditions
            and term.column is None
            and (telling := groups.nearly_all_of(evaluator.holds(term.conditions)))
        ]
        found.sort(key=lambda entry: entry["usual_share"] - entry["share"])
        for slope in dict.fromkeys(term.column for term in others if term.column):
            if ((auc := _strength(*_binned(frame[slope]), groups)["auc"]) or 0) >= STRONG_AUC:
                found.append({"term": slope, "auc": auc})
        entries += [{"sensitive": name, **entry} for entry in found]
    return entries


def stand_in_text(entry: Mapping[str, Any]) -> str:
    if "auc" in entry:
        return f"predicts it with an AUC of {entry['auc']:.2f}"
    return f"{percent(entry['share'], 0)} {entry['group']}, against {percent(entry['usual_share'], 0)} of all rows"


def stand_in_notes(predictor: Predictor, frame: Frame) -> list[Note]:
    """For a fair model and its training rows, or a sample of them."""
    sensitive = {name: frame[name] for name in predictor.roles.sensitive}
    by_column: dict[str, list[str]] = {}
    for entry in term_stand_ins(predictor, frame, sensitive) if sensitive else ():
        by_column.setdefault(entry["sensitive"], []).append(f"{entry['term']} ({stand_in_text(entry)})")
    return [
        Note(f"The model sees {name} through stand-ins: {listed(terms, _NAMED)}.", warning=True)
        for name, terms in by_column.items()
    ]


class _Groups:
    """The largest groups of a sensitive column. A measurement, such as age, is split at its quartiles."""

    def __init__(self, column: Column) -> None:
        codes, labels = _binned(column, 4, MAX_NUMERIC_GROUPS)
        self.known = ~column.missing()
        self.codes = np.minimum(codes[self.known], _MAX_GROUPS) if column.kind == "categorical" else codes[self.known]
        self.sizes = np.bincount(self.codes, minlength=1)
        self.judged = np.flatnonzero(self.sizes[:_MAX_GROUPS] >= SMALL_GROUP)
        self.judged = self.judged[self.sizes[self.judged] < len(self.codes)]
        self.labels = labels

    def nearly_all_of(self, holds: BoolArray) -> Entry | None:
        return self.most_telling(np.bincount(self.codes[holds[self.known]], minlength=len(self.sizes))[None])[1]

    def most_telling(self, counts: np.ndarray) -> tuple[int, Entry | None]:
        """Of sets of rows × groups, the set that is most surely of one group, if that is nearly all of it."""
        rows = counts.sum(axis=1)
        large = np.flatnonzero(rows >= max(SMALL_GROUP, _LEAST_SUPPORT * len(self.codes)))
        if not len(large) or not len(self.judged):
            return 0, None
        usual, shares = self.sizes[self.judged] / len(self.codes), counts[large][:, self.judged] / rows[large, None]
        least = wilson(shares, rows[large, None])[0]
        gains = np.where((least - usual) / (1 - usual) >= _NEARLY_ALL, least - usual, 0.0)
        at, group = np.unravel_index(gains.argmax(), gains.shape)
        if not gains[at, group]:
            return 0, None
        found = {"rows": int(rows[large[at]]), "share": float(shares[at, group]), "usual_share": float(usual[group])}
        return int(large[at]), {"group": self.labels[self.judged[group]], **found}


def _strength(bins: IntArray, labels: Sequence[str], groups: _Groups) -> Entry:
    """The AUC of each group against the rest, averaged by size, and the bin that tells most.

    Each fold is predicted from the others. Within its own rows, a column of ids would predict anything.
    """
    shape = (_FOLDS, len(labels), len(groups.sizes))
    folds = np.random.default_rng(0).integers(0, _FOLDS, len(groups.codes))
    cells = np.ravel_multi_index((folds, bins[groups.known], groups.codes), shape)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape).astype(float)
    areas = np.array(
        [(groups.sizes[group], area) for group in groups.judged.tolist() for area in _areas(counts, group)]
    )
    at, telling = groups.most_telling(counts.sum(axis=0))
    return {
        "auc": float(np.average(areas[:, 1], weights=areas[:, 0])) if len(areas) else None,
        "most_telling": telling and {"value": labels[at], **telling},
    }


def _areas(counts: FloatArray, group: int) -> Iterator[float]:
    """One for each fold, from folds × bins × groups."""
    inside, rows = counts[:, :, group], counts.sum(axis=2)
    seen_inside, seen = inside.sum(axis=0) - inside, rows.sum(axis=0) - rows
    usual = seen_inside.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    curve = AreaUnderCurve(inside.size, segmented=True)
    shares = (seen_inside + _PRIOR_ROWS * usual) / (seen + _PRIOR_ROWS)
    curve.add(shares.ravel(), inside.ravel(), (rows - inside).ravel(), np.arange(_FOLDS).repeat(inside.shape[1]))
    return (area for area in curve.values()[1:].tolist() if not np.isnan(area))


def _binned(column: Column, count: int = _BINS, as_levels: int = _BINS) -> tuple[IntArray, list[str]]:
    """Each row's bin, and their labels: the levels, most frequent first, or ranges of equally many rows."""
    if column.kind == "categorical":
        counts = column.level_counts()
        levels = sorted(counts, key=lambda level: (-counts[level], level))[:_MAX_LEVELS]
        return column.positions_in(levels, len(levels), len(levels) + 1), [*levels, "(rare levels)", MISSING_TEXT]
    present = np.sort(column.values[~column.missing()])
    tops = np.unique(present)
    if len(tops) > as_levels:
        tops = np.unique(present[np.arange(1, count + 1) * len(present) // count - 1])
    bottoms = present[np.append(0, present.searchsorted(tops, side="right"))[:-1]]
    ends = (dict.fromkeys(pair) for pair in zip(bottoms.tolist(), tops.tolist(), strict=True))
    labels = [" to ".join(value_text(end, column.kind) for end in pair) for pair in ends]
    return tops.searchsorted(column.values), [*labels, MISSING_TEXT]


def _sample(rows: int) -> slice | IntArray:
    return slice(None) if rows <= SAMPLE_ROWS else np.sort(np.random.default_rng(0).choice(rows, SAMPLE_ROWS, False))
