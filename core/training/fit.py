"""Fitting a predictor to one set of rows: the pooled model, the groups' models, and calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linfit.config.job import Job
from linfit.config.keys import Config
from linfit.model.predictor import Predictor
from linfit.model.roles import MIN_GROUP_ROWS, GroupKey, Roles, group_text, split_rows
from linfit.model.scorecard import as_card
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.decisions import Decision, Points
from linfit.models.base.encoder import Encoder, learn_features
from linfit.models.base.errors import LinfitError, Note, counted, listed
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.families import Family
from linfit.models.base.frame import Frame, Source
from linfit.models.base.scores import apply_link
from linfit.models.base.terms import Fill, Fit
from linfit.progress import report_progress
from linfit.training.bootstrap import with_intervals
from linfit.training.calibration import calibrated
from linfit.training.parallel import run_all
from linfit.training.term_statistics import measure_terms

# Out-of-core, the best constant is taken from about this many evenly spaced rows.
_BASELINE_ROWS = 1_000_000


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    problem: Problem  # of the pooled fit
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Recipe:
    """How to get from rows to a predictor. A fold follows the same recipe as the saved model."""

    config: Config
    estimator: Estimator
    options: Options
    roles: Roles
    for_saving: bool = False  # also measure the terms and run inference, which predictions do not need
    decision: Decision | None = None

    @classmethod
    def of(
        cls, job: Job, options: Options, roles: Roles, for_saving: bool = False, decision: Decision | None = None
    ) -> "Recipe":
        """For one of the job's candidates, with `positive_target` spelt as the data spells it."""
        if getattr(options, "positive_target", None) is not None:
            options = replace(options, positive_target=roles.positive)  # type: ignore[call-arg]
        recipe = cls(job.config, job.estimator, options, roles, for_saving, decision)
        if decision and recipe.whole_points:
            return replace(recipe, decision=recipe.whole_points.off_the_tie(decision))
        return recipe

    @property
    def points(self) -> Points | None:
        keys = self.config.points
        return Points(**vars(keys), bad=self.decision.positive) if keys and self.decision else None

    @property
    def whole_points(self) -> Points | None:
        return self.points if getattr(self.options, "shape", None) == "bands" else None

    def fit(self, source: Source, fill: Fill | None = None) -> Fitted:
        """The fill values are learned from the rows, unless they are given."""
        fitted = self._fit_all(source, fill)
        if not self.config.calibrate:
            return fitted
        return replace(fitted, predictor=self._calibrated(fitted.predictor, fitted.problem.frame))

    def _calibrated(self, predictor: Predictor, frame: Frame) -> Predictor:
        settled = {name: value for name, value in predictor.pooled.chosen.items() if name in vars(self.options)}
        # Searching for the options again would take many times as long. Groups each have their own.
        options = self.options if self.roles.by else replace(self.options, **settled)
        recipe = replace(self, options=options, for_saving=False)
        return calibrated(predictor, frame, lambda rows: recipe._fit_all(rows, None).predictor, self.config.seed)

    def _fit_all(self, source: Source, fill: Fill | None) -> Fitted:
        problem = self._problem(source, fill)
        pooled = self._fit_one(problem, is_pooled=True)
        rows, serving_notes = _groups_to_fit(problem.frame, self.roles) if self.roles.by else ({}, [])
        groups = self._fit_groups(problem, rows) if rows else {}
        clip = self.config.clip
        baseline, *baselines = _best_constants(problem, self.options.family(), [slice(None), *rows.values()])
        predictor = Predictor(
            estimator=self.estimator.name,
            form=self.estimator.form,
            params={**vars(self.options), **pooled.chosen},
            quantiles=self.options.quantiles(),
            roles=self.roles,
            encoder=problem.encoder,
            pooled=pooled,
            groups=groups,
            baseline=baseline,
            group_baselines=dict(zip(rows, baselines, strict=True)),
            clip=(clip.min, clip.max) if clip else (None, None),
            decision=self.decision,
            points=self.points,
        )
        pooling_notes = [
            Note(f"Column {f.name!r} has many levels: all but the {len(f.levels):,} most frequent are pooled.")
            for f in problem.features
            if f.pooled
        ]
        own_notes = [
            replace(note, text=("In the pooled model: " if groups else "") + note.text) for note in pooled.notes
        ]
        return Fitted(predictor, problem, (*pooling_notes, *own_notes, *serving_notes, *_group_notes(groups)))

    def _problem(self, source: Source, fill: Fill | None) -> Problem:
        problem = make_problem(source, self.roles, self.estimator, self.config.data.standardize, self.config.seed, fill)
        return replace(problem, decision=self.decision, whole_points=self.whole_points) if self.decision else problem

    def _fit_one(self, problem: Problem, is_pooled: bool = False) -> Fit:
        fit = problem.rounded(self.estimator.fit(problem, self.options))
        if problem.whole_points:
            fit = as_card(measure_terms(fit, problem), problem.whole_points, problem.encoder)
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
        used = {name for term in fit.terms for name in term.columns}
        return [name for name in self.roles.features if name in used]

    def _fit_groups(self, problem: Problem, rows: Mapping[GroupKey, IntArray]) -> dict[GroupKey, Fit]:
        fits: dict[int, Fit] = {}
        if self.estimator.form == "linear" and not (self.for_saving and self.config.inference):
            from linfit.models.batched import fit_together

            report_progress("Fitting groups")
            fits = fit_together(problem, self.estimator, self.options, list(rows.values()))
        rest = {position: key for position, key in enumerate(rows) if position not in fits}
        tasks = (partial(self._fit_group, key, problem.frame.take(rows[key]), problem.fill) for key in rest.values())
        fits |= zip(rest, run_all("Fitting groups", tasks, len(rest)), strict=True)
        return {key: fits[position] for position, key in enumerate(rows)}

    def _fit_group(self, key: GroupKey, frame: Frame, fill: Fill) -> Fit:
        """All groups share the fill values, so that the model has one list of them."""
        try:
            return self._fit_one(self._problem(frame, fill))
        except LinfitError as error:
            located = LinfitError(f"In group {group_text(key)}: {error}")
            located.exit_code = error.exit_code
            raise located from None


def _groups_to_fit(frame: Frame, roles: Roles) -> tuple[dict[GroupKey, IntArray], list[Note]]:
    """The rows of each group that gets a model, and notes on the others."""
    groups, target = split_rows(frame, roles.by), frame[roles.target]
    small = [key for key, rows in groups.items() if len(rows) < MIN_GROUP_ROWS]
    lacking = [
        key
        for key, rows in groups.items()
        if roles.classes and len(rows) >= MIN_GROUP_ROWS and len(np.unique(target.values[rows])) < len(roles.classes)
    ]
    notes = [
        Note(
            f"The pooled model serves {counted(len(keys), 'group')} {why}: {listed(map(group_text, keys))}.",
            quotes_data=True,
        )
        for why, keys in {f"with under {MIN_GROUP_ROWS} rows": small, "that lack a class": lacking}.items()
        if keys
    ]
    return {key: groups[key] for key in sorted(groups.keys() - {*small, *lacking}, key=group_text)}, notes


def _best_constants(problem: Problem, family: Family, groups: Sequence[IntArray | slice]) -> list[tuple[float, ...]]:
    """For each set of rows, shaped like a row of predictions."""
    step = 1 if isinstance(problem.source, Frame) else max(1, problem.source.rows // _BASELINE_ROWS)

    def thinned(frame: Frame) -> list[FloatArray]:
        both = (problem.targets(frame), problem.weights(frame))
        return [np.ascontiguousarray(values[::step]) for values in both if values is not None]

    columns = zip(*problem.source.map(thinned), strict=True)
    targets, *given = (parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in columns)
    sets = ((targets[rows], given[0][rows] if given else None) for rows in groups)
    if problem.classes:
        totals = np.array([np.bincount(y.astype(np.intp), weights, len(problem.classes)) for y, weights in sets])
        constants = totals / totals.sum(axis=1, keepdims=True)
    else:
        losses = family.outputs().values()
        constants = apply_link(family.link, np.array([[loss.best_constant(*rows) for loss in losses] for rows in sets]))
    return list(map(tuple, constants.tolist()))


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
        weight=roles.row_weight,
        classes=roles.classes,
        sensitive=tuple(learn_features(source, roles.sensitive).values()) if roles.sensitive else (),
        standardize=standardize,
        seed=seed,
        group=roles.group,
        time=roles.time,
    )
