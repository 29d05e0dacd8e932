"""All that is needed to predict. It is apart from the record of training, so that it can come from anywhere."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from linfit.io.formats import ColumnFormat
from linfit.model.roles import GroupKey, Roles, split_rows
from linfit.model.shared_terms import SharedTerms
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.decisions import Decision, Points, decide
from linfit.models.base.encoder import Encoder
from linfit.models.base.families import LOGISTIC, SQUARED, Family, family_of
from linfit.models.base.frame import Frame
from linfit.models.base.scores import apply_link, matrix_scores, predictions, scores
from linfit.models.base.terms import Fill, Fit, Term
from linfit.models.base.threads import own_threads

A = TypeVar("A", bound=np.ndarray)


@dataclass(frozen=True, kw_only=True)
class Predictor:
    estimator: str
    form: str  # as its `Estimator` declares
    params: Mapping[str, Any] = field(default_factory=dict)  # after tuning
    quantiles: tuple[float, ...] = ()
    roles: Roles
    encoder: Encoder
    pooled: Fit  # fitted to all rows; the only fit when there is no `by`
    groups: Mapping[GroupKey, Fit] = field(default_factory=dict)
    pooled_groups: frozenset[str] = frozenset()  # hashes of the groups that were seen, but have no fit of their own
    baseline: tuple[float, ...] = ()  # the best constant prediction, shaped like a row of `predict`
    group_baselines: Mapping[GroupKey, tuple[float, ...]] = field(default_factory=dict)  # each of `groups`' own
    calibration_rows: int = 0
    clip: tuple[float | None, float | None] = (None, None)  # the lowest and highest prediction
    decision: Decision | None = None
    points: Points | None = None
    edited: bool = False  # its terms come from an edited table, and not from a fit
    # How new data is read: as each column was in training, and under its `data.read` settings.
    formats: Mapping[str, ColumnFormat] = field(default_factory=dict)
    read: Mapping[str, Any] = field(default_factory=dict)

    @property
    def fill(self) -> Fill:
        return self.encoder.fill

    @property
    def family(self) -> Family:
        if self.roles.classes:
            return LOGISTIC
        # The `params` of a custom loss, `module:Class`, mean whatever its author meant.
        return SQUARED if ":" in self.estimator else family_of(self.params, self.quantiles)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that `linfit predict` writes."""
        if self.roles.classes:
            return ["prediction", *(f"p_{label}" for label in self.roles.classes), *(["score"] if self.points else [])]
        names = [output.name for output in self.pooled.outputs]
        return ["rate"] if self.roles.exposure and names == ["prediction"] else names

    @cached_property
    def has_whole_points(self) -> bool:
        return self.points is not None and all(map(self.points.are_whole, self.fits.values()))

    @property
    def is_card(self) -> bool:
        """A scorecard whose terms are the lines of its table, as `scorecard.as_card` makes them."""
        is_banded = self.has_whole_points or self.params.get("shape") == "bands"
        return self.points is not None and self.form == "additive" and is_banded

    @cached_property
    def used(self) -> dict[str, set[str]]:
        """The features that predictions depend on, each with the levels that its terms name."""
        if self.pooled.smoother is not None:
            return {name: set(feature.levels) for name, feature in self.encoder.features.items()}
        found: dict[str, set[str]] = {}
        for conditions, column in {term.shape for term in self.terms}:
            if column is not None:
                found.setdefault(column, set())
            for test in conditions:
                found.setdefault(test.column, set()).update([test.value] if isinstance(test.value, str) else [])
        return {name: found[name] for name in self.roles.features if name in found}

    @property
    def fits(self) -> dict[GroupKey | None, Fit]:
        """Every fit, with the pooled one last, under None."""
        return {**self.groups, None: self.pooled}  # type: ignore[dict-item]

    def with_fits(self, fits: Mapping[GroupKey | None, Fit]) -> "Predictor":
        """With these in place of `fits`."""
        return replace(self, pooled=fits[None], groups={key: fit for key, fit in fits.items() if key is not None})

    @property
    def terms(self) -> Iterator[Term]:
        """Of all the fits."""
        return (term for fit in self.fits.values() for term in fit.terms)

    @cached_property
    def shared_terms(self) -> SharedTerms | None:
        """Every pair of classes would be too many sums to hold at once."""
        is_plain = self.form == "linear" and self.pooled.link != "ovo"
        return SharedTerms.of(list(self.fits.values())) if is_plain else None

    def fit_positions(self, frame: Frame) -> IntArray:
        """For each row, the position in `fits` of the one that serves it."""
        positions, found = {key: at for at, key in enumerate(self.fits)}, np.empty(frame.rows, np.intp)
        for key, rows in self.assign(frame):
            found[rows] = positions[key]
        return found

    def assign(self, frame: Frame) -> Iterator[tuple[GroupKey | None, IntArray | slice]]:
        """Each key of `fits` with the rows that it serves."""
        if not self.groups or not frame.rows:
            yield None, slice(None)
            return
        others = []
        for key, rows in split_rows(frame, self.roles.by).items():
            if key in self.groups:
                yield key, rows
            else:
                others.append(rows)
        if others:
            yield None, np.concatenate(others)

    def per_row(self, frame: Frame, function: Callable[[Fit, Frame], A]) -> A:
        """`function` of each fit and the rows that it serves, put back in row order."""
        features = Frame({name: frame[name] for name in self.roles.features}, frame.rows)
        fits = self.fits
        parts = [(rows, function(fits[key], features.take(rows))) for key, rows in self.assign(frame)]
        first = parts[0][1]
        if isinstance(parts[0][0], slice):
            return first
        whole = np.empty_like(first, shape=(frame.rows, *first.shape[1:]))
        for rows, part in parts:
            whole[rows] = part
        return whole

    def scores(self, frame: Frame) -> FloatArray:
        """Rows × outputs: the sums of the terms."""
        if (sums := self._scores_at_once(frame)) is not None:
            return sums
        with own_threads():
            return self.per_row(frame, lambda fit, rows: scores(fit, rows, self.fill))

    def predict(self, frame: Frame) -> FloatArray:
        """Rows × predictions (one, or one for each quantile), or rows × class probabilities."""
        values = self._unclipped(frame)
        return values if self.clip == (None, None) else np.clip(values, *self.clip)

    def decide(self, probabilities: FloatArray) -> IntArray:
        """Each row's class, as a position in `roles.classes`."""
        return decide(probabilities, self.decision)

    def score(self, frame: Frame) -> FloatArray:
        """Each row's points on the scorecard."""
        assert self.points is not None
        score = self.points.offset + self.points.factor * self.scores(frame)[:, 0]
        return np.rint(score) if self.has_whole_points else score

    def _scores_at_once(self, frame: Frame) -> FloatArray | None:
        if not self.groups:
            return matrix_scores(self.pooled, frame)
        shared = self.shared_terms
        return None if shared is None else shared.scores(frame, self.fit_positions(frame), self.fill)

    def _unclipped(self, frame: Frame) -> FloatArray:
        if (sums := self._scores_at_once(frame)) is not None:
            # An overflow shows in the result, where the caller can name the row.
            with np.errstate(over="ignore", invalid="ignore"):
                return apply_link(self.pooled.link, sums)
        with own_threads():
            if self.pooled.smoother is None:
                return self.per_row(frame, lambda fit, rows: predictions(fit, rows, self.fill))
            from linfit.models.lowess import smooth

            return self.per_row(frame, lambda fit, rows: smooth(fit.smoother or {}, rows, self.fill)[:, None])
