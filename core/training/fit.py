"""Fitting a predictor to one set of rows: the pooled model, the groups' models, and calibration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linfit.config.job import Job
from linfit.config.keys import Config
from linfit.evaluation.metrics import best_constant
from linfit.model.predictor import Predictor
from linfit.model.roles import MIN_GROUP_ROWS, GroupKey, Roles, group_text, split_rows
from linfit.models.base.arrays import FloatArray
from linfit.models.base.encoder import Encoder, learn_features
from linfit.models.base.errors import DataError, LinfitError, Note, counted, listed
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.frame import Frame, Source
from linfit.models.base.scores import scores
from linfit.models.base.terms import Fill, Fit, Output, Term
from linfit.training.parallel import run_all
from linfit.training.splits import hold_out
from linfit.training.term_statistics import measure_terms, with_intervals

CALIBRATION_SHARE = 0.2
# An interval from n rows covers up to 2 / (n + 1) too much, so a group with fewer borrows all groups' rows.
_MIN_CALIBRATION_ROWS = 100


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    problem: Problem  # of the pooled fit, so without the rows that were set aside for calibration
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Recipe:
    """How to get from rows to a predictor. A fold follows the same recipe as the saved model."""

    config: Config
    estimator: Estimator
    options: Options
    roles: Roles
    for_saving: bool = False  # also measure the terms and run inference, which predictions do not need

    @classmethod
    def of(cls, job: Job, options: Options, roles: Roles, for_saving: bool = False) -> "Recipe":
        """For one of the job's candidates, with `positive_target` spelt as the data spells it."""
        if getattr(options, "positive_target", None) is not None:
            options = replace(options, positive_target=roles.positive)  # type: ignore[call-arg]
        return cls(job.config, job.estimator, options, roles, for_saving)

    def fit(self, source: Source, fill: Fill | None = None) -> Fitted:
        """The fill values are learned from the rows, unless they are given."""
        if not self.config.calibrate:
            return self._fit_all(source, fill)
        assert isinstance(source, Frame)
        held = hold_out(source, self.roles, CALIBRATION_SHARE, self.config.seed)
        fitted = self._fit_all(source.take(np.flatnonzero(~held)), fill)
        predictor = calibrated(fitted.predictor, source.take(np.flatnonzero(held)), self.options.quantiles())
        return replace(fitted, predictor=replace(predictor, calibration_rows=int(held.sum())))

    def _fit_all(self, source: Source, fill: Fill | None) -> Fitted:
        problem = self._problem(source, fill)
        pooled = self._fit_one(problem, is_pooled=True)
        groups, group_notes = self._fit_groups(problem.frame, problem.fill) if self.roles.by else ({}, [])
        predictor = Predictor(
            estimator=self.estimator.name,
            form=self.estimator.form,
            params={**vars(self.options), **pooled.chosen},
            quantiles=self.options.quantiles(),
            roles=self.roles,
            encoder=problem.encoder,
            pooled=pooled,
            groups=groups,
            baseline=best_constant(problem, self.options),
        )
        pooling_notes = [
            Note(f"Column {f.name!r} has many levels: all but the {len(f.levels):,} most frequent are pooled.")
            for f in problem.features
            if f.pooled
        ]
        own_notes = [replace(note, text="In the pooled model: " * bool(groups) + note.text) for note in pooled.notes]
        return Fitted(predictor, problem, (*pooling_notes, *own_notes, *group_notes))

    def _problem(self, source: Source, fill: Fill | None) -> Problem:
        return make_problem(source, self.roles, self.estimator, self.config.data.standardize, self.config.seed, fill)

    def _fit_one(self, problem: Problem, is_pooled: bool = False) -> Fit:
        fit = self.estimator.fit(problem, self.options)
        if not self.for_saving:
            return fit
        fit = measure_terms(fit, problem, self._described(fit, problem.source, is_pooled))
        if inference := self.config.inference:
            fit = with_intervals(fit, problem, self.estimator, self.options, inference.resamples, self.roles.cluster)
        return fit

    def _described(self, fit: Fit, source: Source, is_pooled: bool) -> list[str]:
        """The features whose distribution the fit keeps. A group needs them only for an additive table's shares."""
        if self.estimator.form == "linear" and isinstance(source, Frame) and source.matrix is not None:
            return []  # sorting a class's matrix would take as long as fitting it
        if is_pooled and (self.roles.by or fit.smoother is not None):
            return list(self.roles.features)
        if not is_pooled and self.estimator.form != "additive":
            return []
        used = {name for output in fit.outputs for term in output.terms for name in term.columns}
        return [name for name in self.roles.features if name in used]

    def _fit_groups(self, frame: Frame, fill: Fill) -> tuple[dict[GroupKey, Fit], list[Note]]:
        groups = split_rows(frame, self.roles.by)
        target = frame[self.roles.target]
        small = [key for key, rows in groups.items() if len(rows) < MIN_GROUP_ROWS]
        lacking = [
            key
            for key, rows in groups.items()
            if len(rows) >= MIN_GROUP_ROWS
            and self.roles.classes
            and len(target.take(rows).level_counts()) < len(self.roles.classes)
        ]
        keys = sorted(groups.keys() - {*small, *lacking}, key=group_text)
        tasks = (partial(self._fit_group, key, frame.take(groups[key]), fill) for key in keys)
        fits = dict(zip(keys, run_all("Fitting groups", tasks, len(keys)), strict=True))
        notes = [
            Note(
                f"The pooled model serves {counted(len(found), 'group')} {why}: {listed(map(group_text, found))}.",
                quotes_data=True,
            )
            for why, found in {f"with under {MIN_GROUP_ROWS} rows": small, "that lack a class": lacking}.items()
            if found
        ]
        return fits, notes + _group_notes(fits)

    def _fit_group(self, key: GroupKey, frame: Frame, fill: Fill) -> Fit:
        """All groups share the fill values, so that the model has one list of them."""
        try:
            return self._fit_one(self._problem(frame, fill))
        except LinfitError as error:
            located = LinfitError(f"In group {group_text(key)}: {error}")
            located.exit_code = error.exit_code
            raise located from None


def _group_notes(fits: dict[GroupKey, Fit], limit: int = 5) -> list[Note]:
    """The groups' notes, each once. Hundreds of groups must not give hundreds of lines."""
    groups_of: dict[Note, list[str]] = {}
    for key, fit in fits.items():
        for note in fit.notes:
            groups_of.setdefault(note, []).append(group_text(key))
    notes = [Note(f"In group {listed(groups, 3)}: {note.text}", note.warning) for note, groups in groups_of.items()]
    notes.sort(key=lambda note: not note.warning)
    rest = notes[limit:]
    return notes[:limit] + ([Note(f"{counted(len(rest), 'more note')} on groups.", rest[0].warning)] if rest else [])


def make_problem(
    source: Source,
    roles: Roles,
    estimator: Estimator,
    standardize: bool = False,
    seed: int = 0,
    fill: Fill | None = None,
) -> Problem:
    """Everything in the problem is learned from these rows alone, but for a `fill` that is handed in."""
    kinds = roles.features
    encoder = (
        estimator.encoder(source, kinds)
        if fill is None or estimator.numeric_only
        else Encoder(learn_features(source, kinds), fill)
    )
    return Problem(
        source=source,
        encoder=encoder,
        target=roles.target,
        weight=roles.weight,
        classes=roles.classes,
        sensitive=tuple(learn_features(source, roles.sensitive).values()) if roles.sensitive else (),
        standardize=standardize,
        seed=seed,
    )


def calibrated(predictor: Predictor, held: Frame, quantiles: Sequence[float]) -> Predictor:
    """Split conformal: shift each quantile until the held-out rows fall below it at its nominal rate."""
    roles = predictor.roles
    targets = held[roles.target].values[:, None]
    weights = held[roles.weight].values if roles.weight else np.ones(held.rows)
    if not _is_enough(held.rows, quantiles):
        raise DataError(
            f"calibrate has {counted(held.rows, 'held-out row')}, too few to place quantiles as far out as "
            f"{quantiles[0]:g} and {quantiles[-1]:g}. Give more rows, or remove calibrate."
        )
    residuals = targets - predictor.scores(held)
    shared = _shifts(residuals, weights, quantiles)
    if not predictor.groups:
        return replace(predictor, pooled=_shifted(predictor.pooled, shared))
    own = {
        key: _shifts(residuals[rows], weights[rows], quantiles)
        for key, rows in predictor.assign(held)
        if len(weights[rows]) >= _MIN_CALIBRATION_ROWS and _is_enough(len(weights[rows]), quantiles)
    }
    # The pooled model serves groups that it has never seen, so it is calibrated on the rows of all of them.
    pooled = _shifts(targets - scores(predictor.pooled, held, predictor.fill), weights, quantiles)
    return replace(
        predictor,
        pooled=_shifted(predictor.pooled, pooled),
        groups={key: _shifted(fit, own.get(key, shared)) for key, fit in predictor.groups.items()},
    )


def _rank(count: int, quantile: float) -> int:
    """Which of `count` sorted residuals, from 1, a new one falls below at this rate, rounded outwards."""
    exact = round((count + 1) * quantile, 9)
    return math.floor(exact) if quantile < 0.5 else math.ceil(exact)


def _is_enough(count: int, quantiles: Sequence[float]) -> bool:
    return all(1 <= _rank(count, quantile) <= count for quantile in quantiles)


def _shifts(residuals: FloatArray, weights: FloatArray, quantiles: Sequence[float]) -> list[float]:
    count = len(weights)
    return [
        float(np.quantile(column, (_rank(count, quantile) - 0.5) / count, weights=weights, method="inverted_cdf"))
        for column, quantile in zip(residuals.T, quantiles, strict=True)
    ]


def _shifted(fit: Fit, shifts: Sequence[float]) -> Fit:
    """The shift goes into the intercept, so that the table still adds up to the prediction."""

    def shifted(output: Output, shift: float) -> Output:
        has_intercept = bool(output.terms) and output.terms[0].is_intercept
        intercept, *others = output.terms if has_intercept else (Term(0.0), *output.terms)
        moved = replace(
            intercept,
            coefficient=intercept.coefficient + shift,
            mean=intercept.mean + shift,
            interval=intercept.interval and (intercept.interval[0] + shift, intercept.interval[1] + shift),
        )
        return replace(output, terms=(moved, *others), calibration=shift)

    return replace(fit, outputs=tuple(map(shifted, fit.outputs, shifts)))
