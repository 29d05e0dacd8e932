"""A model from an edited table, and which of the original's constraints it still keeps."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from linfit.io.formats import as_spelt
from linfit.model.explanation import place_text
from linfit.model.model import Model
from linfit.model.new_data import NewData
from linfit.model.predictor import Predictor
from linfit.model.privacy import level_hash
from linfit.model.record import training_file
from linfit.models.base.encoder import Encoder, learn_features
from linfit.models.base.errors import DataError, Note
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import Column, Frame
from linfit.models.base.scores import Evaluator, scores
from linfit.models.base.terms import Fit, Output, Term, cut_values, term_text, value_text
from linfit.models.class_splits import split_classes
from linfit.models.design import sensitive_values
from linfit.models.fairness import Contrasts, counted_classes
from linfit.models.group_rates import Criterion, SelectionRates
from linfit.models.solvers.rows import Block, Matrix, Rows
from linfit.reporting.edited_table import Line, Place, figures_of
from linfit.text import figure
from linfit.training.term_statistics import measure_terms

# More training rows than this are read again only when --data names them.
_MAX_ROWS_UNASKED = 2_000_000
# A solver meets its constraints to about this share of the sizes involved.
_SLACK = 1e-6
_ROUNDING = 1e-9


@dataclass
class Evidence:
    """The rows that added terms and fairness are measured on: those of `data`, or else the training file's."""

    model: Model
    model_file: Path
    data: str | None

    @cached_property
    def frame(self) -> Frame | None:
        record = self.model.record
        if self.data is not None:
            return NewData(self.model.predictor, self.data, scored=True).whole()
        path = training_file(self.model_file, record)
        if path is None or not 0 < (record.rows or 0) <= _MAX_ROWS_UNASKED:
            return None
        try:
            rows = NewData(self.model.predictor, path, scored=True)
            return rows.whole() if rows.table.digest() == record.data_sha256 else None
        except (DataError, OSError):  # it has been moved or replaced since
            return None


def edited_model(model: Model, lines: Sequence[Line], evidence: Evidence) -> Model:
    """It claims no optimum and no scores. Its notes say which constraints no longer hold."""
    old = model.predictor
    by_place: dict[Place, list[Line]] = defaultdict(list)
    for line in lines:
        by_place[line.place].append(line)
    # A group whose lines are all struck out goes by the pooled table.
    kept = {None, *(key for key, _ in by_place)}
    fits = {
        key: _edited_fit(fit, [by_place[key, k] for k in range(len(fit.outputs))], place_text(key, old.roles.by))
        for key, fit in old.fits.items()
        if key in kept
    }
    new = replace(old.with_fits(fits), calibration_rows=0, edited=True)
    edits = tuple(_edits(old, new))
    new = _knowing_its_columns(new, old, [line for line in lines if line.original is None], evidence)
    new = _with_new_terms_measured(new, evidence)
    params = dict(old.params)
    notes = [*_sign_notes(new, old, params), *(_fairness_notes(new, evidence, params) if edits else ())]
    config = model.record.config and {**model.record.config, "require": {}}
    record = replace(model.record, config=config, train=None, validation=None, tuning=None, notes=tuple(notes))
    return Model(replace(new, params=params), replace(record, edits=model.record.edits + edits))


def _edited_fit(fit: Fit, lines: Sequence[Sequence[Line]], group: str) -> Fit:
    outputs = []
    for output, own in zip(fit.outputs, lines, strict=True):
        if not own:
            name = ", ".join(filter(None, [output.name * (len(fit.outputs) > 1), group]))
            raise DataError(f"The table has no line{f' for {name}' * bool(name)}. Keep at least the intercept.")
        # In the model's own order, since the order of a sum decides its last digits.
        ordered = sorted(own, key=lambda line: (not line.term.is_intercept, line.original is None, line.original or 0))
        terms = [
            _revised(line.term, None if line.original is None else output.terms[line.original]) for line in ordered
        ]
        lost_intercept = output.terms[:1] and output.terms[0].is_intercept and not terms[0].is_intercept
        outputs.append(Output(output.name, (*([Term(0.0)] if lost_intercept else []), *terms)))
    return replace(fit, outputs=tuple(outputs), objective=None, gap=None, notes=(), converged=True, path=())


def _revised(term: Term, original: Term | None) -> Term:
    """With statistics scaled from the original's where that can be done, and else with none."""
    term = replace(term, std_error=None, interval=None)
    if term.is_intercept:
        return replace(term, mean=term.coefficient)
    if original is None or (term.coefficient and not original.coefficient):
        return Term(term.coefficient, term.conditions, term.column, support=None)
    ratio = term.coefficient / original.coefficient if original.coefficient else 1.0
    return replace(term, mean=term.mean * ratio, importance=term.importance * abs(ratio))


def _edits(old: Predictor, new: Predictor) -> Iterator[tuple[str, str, str]]:
    """Each term that differs, with its figure before and after: its points or relativity, where it has those."""
    stated, fits = list(figures_of(old).values())[-1].of, new.fits
    for key, fit in old.fits.items():
        for k, output in enumerate(fit.outputs):
            before = {term.shape: term for term in output.terms}
            after = {t.shape: t for t in fits[key].outputs[k].terms} if key in fits else {}
            for shape, term in (before | after).items():
                was, now = before.get(shape), after.get(shape)
                if was is None or now is None or was.coefficient != now.coefficient:
                    place = [output.name * (len(fit.outputs) > 1), place_text(key, old.roles.by)]
                    text = " | ".join(filter(None, [term_text(term, old.roles.features), *place]))
                    yield (
                        text,
                        figure(stated(was), 6) if was else "absent",
                        figure(stated(now), 6) if now else "struck out",
                    )


def _knowing_its_columns(new: Predictor, old: Predictor, added: Sequence[Line], evidence: Evidence) -> Predictor:
    """A model file holds nothing of a column that no term uses, nor the levels that no term names."""
    features, formats = dict(old.encoder.features), dict(old.formats)
    for line in added:
        for name in sorted(line.term.columns):
            feature = features[name]
            if name not in old.used and not (feature.levels or feature.range):
                if evidence.frame is not None:
                    feature = learn_features(evidence.frame, {name: feature.kind}, max_levels=math.inf)[name]
                elif feature.kind == "categorical":
                    raise DataError(f"{line.where}: no term used {name!r}, so its levels are needed. Give --data DATA.")
                # It has no fill value, so a missing value meets no condition but `is missing`.
                feature = replace(feature, has_missing=True)
            named = [t.value for t in line.term.conditions if t.column == name and isinstance(t.value, str)]
            if name in formats and feature.kind == "categorical":
                format = formats[name]
                levels = [level for level in feature.levels if level in format.levels]
                hidden = feature.hidden | {level_hash(level, format) for level in set(feature.levels) - set(levels)}
                unknown = [level for level in named if level not in levels and level_hash(level, format) not in hidden]
                feature = replace(feature, levels=tuple(dict.fromkeys([*levels, *named])), hidden=hidden)
                formats[name] = replace(format.listing(format.levels), levels=tuple(sorted({*format.levels, *named})))
            else:
                unknown = [level for level in named if level not in feature.levels]
            if unknown:
                raise DataError(f"{line.where}: no row has the level {unknown[0]!r} of {name!r}. Check its spelling.")
            features[name] = feature
    return replace(new, encoder=Encoder(features, old.fill), formats=formats)


def _problems(predictor: Predictor, frame: Frame) -> Iterator[tuple[Any, Fit, Problem]]:
    """Each fit with its key and its own rows, which for the pooled fit are all."""
    roles, fits = predictor.roles, predictor.fits
    sensitive = tuple(learn_features(frame, {n: k for n, k in roles.sensitive.items() if n in frame.columns}).values())
    weight = roles.row_weight if roles.row_weight in frame.columns else None
    for key, rows in (dict(predictor.assign(frame)) | {None: slice(None)}).items():
        yield (
            key,
            fits[key],
            Problem(frame.take(rows), predictor.encoder, roles.target, weight, roles.classes, sensitive),
        )


def _with_new_terms_measured(predictor: Predictor, evidence: Evidence) -> Predictor:
    def unmeasured(fit: Fit) -> list[Term]:
        return [term for term in fit.terms if term.support is None]

    fits = predictor.fits
    if not any(map(unmeasured, fits.values())) or evidence.frame is None:
        return predictor
    for key, fit, problem in _problems(predictor, evidence.frame):
        if terms := unmeasured(fit):
            described = set().union(*(term.columns for term in terms)) - fit.distributions.keys()
            found = measure_terms(replace(fit, outputs=(Output("", tuple(terms)),)), problem, described)
            measured = dict(zip(terms, found.outputs[0].terms, strict=True))
            outputs = tuple(replace(out, terms=tuple(measured.get(t, t) for t in out.terms)) for out in fit.outputs)
            fits[key] = replace(fit, outputs=outputs, distributions={**found.distributions, **fit.distributions})
    return predictor.with_fits(fits)


def _sign_notes(new: Predictor, old: Predictor, params: dict[str, Any]) -> Iterator[Note]:
    """Warns of each column that is no longer sure to be monotone, and takes that claim out of `params`."""
    directions = dict(params.get("monotone") or {})
    if params.get("positive") is True:
        directions = {name: "up" for name, kind in new.roles.features.items() if kind != "categorical"}
    outputs = [(out, old.fits[key].outputs[k]) for key, fit in new.fits.items() for k, out in enumerate(fit.outputs)]
    for name, direction in directions.items():
        feature = as_spelt(name, new.roles.features)
        edited = (now for now, was in outputs if _coefficients(now, feature) != _coefficients(was, feature))
        places = (_against(out, feature, 1 if direction == "up" else -1, new) for out in edited)
        if (place := next(filter(None, places), None)) is None:
            continue
        if params.get("monotone"):
            params["monotone"] = {other: way for other, way in params["monotone"].items() if other != name}
        else:
            params["positive"] = False
        moves = "fall" if direction == "up" else "rise"
        yield Note(
            f"The edit breaks monotone {name}: {direction}. The sum can now {moves} as {name} rises {place}.", True
        )


def _coefficients(output: Output, name: str) -> dict[Any, float]:
    return {term.shape: term.coefficient for term in output.terms if name in term.columns}


def _against(output: Output, name: str, sign: int, predictor: Predictor) -> str | None:
    """Where the sum can move against `sign` along one column. A rule counts as holding wherever that is worse."""
    terms = [term for term in output.terms if name in term.columns]
    kind, cuts = predictor.roles.features[name], cut_values(term.split(name)[0] for term in terms) or [0.0]
    margin = 1 + abs(cuts[0]) + abs(cuts[-1])
    points = np.unique([cuts[0] - margin, *cuts, *np.nextafter(cuts, np.inf), cuts[-1] + margin])
    evaluator = Evaluator(Frame({name: Column(kind, points)}, len(points)), {})
    rises, size = np.zeros(len(points) - 1), 0.0
    for term in terms:
        own, others = term.split(name)
        values = sign * term.coefficient * evaluator.basis(own).astype(float)
        steps, size = np.diff(values), max(size, float(np.abs(values).max()))
        # Another column's number may have either sign.
        rises += steps if others.is_intercept else -np.abs(steps) if others.column else np.minimum(steps, 0)
    if (rises >= -_ROUNDING * size).all():
        return None
    at = int(rises.argmin())
    below = [cut for cut in cuts if cut <= points[at]]
    return f"past {value_text(below[-1], kind)}" if below else f"to {value_text(cuts[0], kind)}"


def _fairness_notes(predictor: Predictor, evidence: Evidence, params: dict[str, Any]) -> Iterator[Note]:
    """Whether the bound still holds. Unless it is known to, it is taken out of `params`."""
    option = "covariance_threshold" if params.get("min_ratio") is None else "min_ratio"
    if not isinstance(limit := params.get(option), int | float) or not predictor.roles.sensitive:
        return
    is_opportunity = params.get("fairness") == "equal_opportunity" or predictor.estimator.startswith("EqualOpportunity")
    criterion: Criterion = "equal_opportunity" if is_opportunity else "demographic_parity"
    frame, claim = evidence.frame, f"the fairness constraint {option} {limit:g}"
    if frame is None or predictor.roles.sensitive.keys() - frame.columns.keys():
        text = f"The edit may break {claim}, so the model no longer claims it. To check it, give --data DATA."
        holds = False
    else:
        if option == "min_ratio":
            ratio = _ratio(predictor, frame, criterion)
            holds, found = ratio is not None and ratio >= limit, f"the ratio is {figure(ratio)}"
        else:
            covariance, spread = _largest_covariance(predictor, frame, criterion)
            holds, found = covariance <= limit + _SLACK * spread, f"the covariance is {figure(covariance)}"
        text = f"The edit {'keeps' if holds else 'breaks'} {claim}: on {evidence.data or 'the training rows'} {found}."
    if not holds:
        params |= {"min_ratio": None, "covariance_threshold": None}
    yield Note(text, warning=not holds)


def _favourable(predictor: Predictor) -> int | None:
    roles = predictor.roles
    return None if roles.positive is None else roles.classes.index(roles.positive)


def _ratio(predictor: Predictor, frame: Frame, criterion: Criterion) -> float | None:
    roles, label = predictor.roles, _favourable(predictor) or 0
    sensitive, truth = {name: frame[name] for name in roles.sensitive}, frame[roles.target].positions_in(roles.classes)
    decisions = predictor.decide(predictor.predict(frame))
    return SelectionRates.count(sensitive, decisions, truth, roles.weights(frame), [criterion], [label]).ratio(
        criterion, label
    )


def _largest_covariance(predictor: Predictor, frame: Frame, criterion: Criterion) -> tuple[float, float]:
    """Over the fits, outputs and sensitive columns; and the size of the numbers that were added up for it."""
    _, splits = split_classes(predictor.roles.classes, "ovo" if predictor.pooled.link == "ovo" else "ovr")
    covariance = size = 0.0
    for _, fit, problem in _problems(predictor, frame):
        rows = problem.frame
        columns = Matrix(np.empty((rows.rows, 0)))
        block = Block(columns, problem.targets(rows), problem.weights(rows), sensitive_values(problem, rows))
        for split, sums in zip(splits, scores(fit, rows, predictor.fill).T, strict=True):
            counted = counted_classes(criterion, _favourable(predictor), split)
            weights = Contrasts.learn(Rows.in_memory(block), problem.sensitive, counted).weights(block)
            covariance = max(covariance, float(np.abs(weights @ sums).max()))
            size = max(size, float((np.abs(weights) @ np.abs(sums)).max()))
    return covariance, size
