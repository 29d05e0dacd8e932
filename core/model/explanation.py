"""The table that is the model, as plain data, with the notes that a reader needs to apply it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from linfit.io.formats import LOCAL, ColumnFormat
from linfit.model.effects import CURVE_POINTS, additive_terms, importance_of, interactions_of, with_intercept
from linfit.model.predictor import Predictor
from linfit.model.roles import GroupKey, Roles, group_text
from linfit.models.base.dates import date_text
from linfit.models.base.errors import counted, listed
from linfit.models.base.links import find_link
from linfit.models.base.terms import Fit, Output, Term, number_text, term_text


def explanation(
    predictor: Predictor, top: int | None = None, interactions: bool = False, curve_points: int = CURVE_POINTS
) -> dict[str, Any]:
    """`top` keeps that many terms of each output beside its intercept; `interactions` those over several columns.

    Of an additive table, `top` keeps whole columns and rules; of a smoother, the curves of the first features.
    """
    roles = predictor.roles
    terms, left_out = [], 0
    for key, fit in predictor.fits.items():
        # The intercept of a scorecard carries its base points, even where its coefficient is 0.
        for output in map(with_intercept, fit.outputs) if predictor.points else fit.outputs:
            if predictor.form == "additive" and top is not None and not interactions:
                shown = shown_terms(_top_columns(predictor, fit, output, top))
            else:
                shown = shown_terms(output, top, interactions)
            left_out += len(output.terms) - len(shown)
            place = {"output": output.name} if len(fit.outputs) > 1 else {}
            terms += [_term_entry(term, predictor) | place | _group_entry(key, roles) for term in shown]
    entry = {
        "estimator": predictor.estimator,
        "target": roles.target,
        "link": predictor.pooled.link,
        "fill": {name: _json_value(value, name, roles) for name, value in predictor.fill.items()},
        "terms": terms,
        "left_out": left_out,
        "notes": reading_notes(predictor),
    }
    optional = _optional_parts(predictor) | (
        _smoother_parts(predictor, curve_points, top) if predictor.form == "smoother" else {}
    )
    return entry | {name: value for name, value in optional.items() if value}


def _optional_parts(predictor: Predictor) -> dict[str, Any]:
    roles, decision = predictor.roles, predictor.decision
    return {
        "classes": list(roles.classes),
        "by": list(roles.by),
        "clip": {end: bound for end, bound in zip(("min", "max"), predictor.clip, strict=True) if bound is not None},
        "decision": decision and {"positive": roles.classes[decision.positive], "threshold": decision.threshold},
        "edited": predictor.edited,
        "calendar": {name: {"column": column, "part": part} for name, (column, part) in roles.calendar.items()},
        "calibration": [
            {"output": output.name, **_group_entry(key, roles), "shift": output.calibration}
            for key, fit in predictor.fits.items()
            for output in fit.outputs
            if output.calibration is not None
        ],
    }


def shown_terms(output: Output, top: int | None = None, interactions: bool = False) -> list[Term]:
    """The intercept, then the other terms by falling importance."""
    others = sorted((term for term in output.terms if not term.is_intercept), key=lambda term: -term.importance)
    if interactions:
        others = [term for term in others if len(term.columns) > 1]
    return [term for term in output.terms if term.is_intercept] + others[:top]


def _top_columns(predictor: Predictor, fit: Fit, output: Output, count: int) -> Output:
    """With the most important columns and rules only. A curve's terms cancel each other, so they stay together."""
    features, fill = predictor.encoder.features, predictor.fill
    parts = [
        (importance_of(terms, features[name], fill, fit.distributions.get(name)), terms)
        for name, terms in additive_terms(output).items()
    ]
    parts += [(rule.importance, [rule]) for rule in interactions_of(output)]
    kept = {term for _, terms in sorted(parts, key=lambda part: -part[0])[:count] for term in terms}
    return replace(output, terms=tuple(term for term in output.terms if term in kept or term.is_intercept))


def _term_entry(term: Term, predictor: Predictor) -> dict[str, Any]:
    roles = predictor.roles
    entry = {
        "term": term_text(term, roles.features),
        "coefficient": term.coefficient,
        "importance": term.importance,
        "support": term.support,
        "column": term.column,
        "conditions": [
            {"column": test.column, "op": test.op, "value": _json_value(test.value, test.column, roles)}
            for test in term.conditions
        ],
    }
    if predictor.points:
        entry["points"] = predictor.points.of(term)
    if predictor.pooled.link == "log":
        # The intercept beside a steep trend in dates can be too large for a float.
        entry["relativity"] = math.exp(term.coefficient) if term.coefficient < 709 else None
    if term.interval is not None:
        entry |= {"std_error": term.std_error, "lower": term.interval[0], "upper": term.interval[1]}
    return entry


def _group_entry(key: GroupKey | None, roles: Roles) -> dict[str, Any]:
    """The pooled model's group is null."""
    if not roles.by:
        return {}
    return {"group": None if key is None else dict(zip(roles.by, key, strict=True))}


def place_text(key: GroupKey | None, by: Sequence[str]) -> str:
    """Which of a model's fits this is; empty where there are no groups."""
    if key is None:
        return "pooled" if by else ""
    return ", ".join(f"{name} = {group_text([level])}" for name, level in zip(by, key, strict=True))


def _json_value(value: Any, column: str, roles: Roles) -> Any:
    return date_text(value) if roles.features[column] == "date" and value is not None else value


def _smoother_parts(predictor: Predictor, points: int, top: int | None) -> dict[str, Any]:
    from linfit.model.curves import curves

    entries = []
    for key, fit in predictor.fits.items():
        for curve in curves(fit, predictor.fill, points, list(predictor.roles.features)[:top]):
            x = curve.x if curve.kind == "categorical" else map(float, curve.x)
            shown = [_json_value(value, curve.column, predictor.roles) for value in x]
            entries.append(
                {"column": curve.column, **_group_entry(key, predictor.roles), "x": shown, "y": curve.y.tolist()}
            )
    settings = {
        name: value
        for name, value in predictor.params.items()
        if name != "sigma" or predictor.params["kernel"] == "gaussian"
    }
    return {"settings": {**settings, "rows": len((predictor.pooled.smoother or {})["targets"])}, "curves": entries}


def reading_notes(predictor: Predictor) -> list[str]:
    """Whatever enters a prediction besides the terms, in sentences."""
    notes = [_link_note(predictor)]
    if predictor.pooled.link == "log":
        notes.append("Take exp(sum), or multiply the relativities. That of a slope counts once for each unit.")
        if predictor.roles.exposure:
            notes.append(f"The prediction is per unit of {predictor.roles.exposure}.")
    if predictor.points:
        notes.append("Their points add up to the score.")
    notes += usage_notes(predictor)
    if predictor.pooled.smoother is not None:
        return notes
    if reference := _reference_levels(predictor):
        notes.append(f"A new level counts as one that no term names: {reference}.")
    return notes + unfilled_notes(predictor, predictor.used)


def usage_notes(predictor: Predictor) -> list[str]:
    """The notes that hold however the terms are laid out."""
    notes = list(_outcome_notes(predictor))
    if by := predictor.roles.by:
        notes.append(f"Each {listed(by)} with a table of its own uses that; every other group uses the pooled table.")
    if predictor.pooled.outputs[0].calibration is not None:
        rows = counted(predictor.calibration_rows, "held-out row")
        start = "average row" if predictor.form == "additive" else "intercept"
        notes.append(f"Each {start} includes a calibration shift, measured on {rows}.")
    if predictor.edited:
        notes.append("This model was edited after training, so it is no certified fit.")
    return notes + unit_notes(predictor)


def _outcome_notes(predictor: Predictor) -> Iterator[str]:
    """What happens to a prediction after the link."""
    target, classes, points = predictor.roles.target, predictor.roles.classes, predictor.points
    if points:
        base, odds, double = map(number_text, (points.base, points.odds, points.double))
        bad = classes[points.bad]
        yield f"At {base} points the odds are {odds} to 1 against {target} being {bad}; {double} more double them."
    if decision := predictor.decision:
        rule = (
            f"The prediction is {classes[decision.positive]} where its probability is at least {decision.threshold:.6g}"
        )
        if points and 0 < decision.threshold < 1:
            last = points.offset + points.factor * (2 * decision.positive - 1) * decision.cut_off()
            rule += f": a score of {math.floor(last + 1e-9) if predictor.has_whole_points else f'{last:.2f}'} or less"
        yield rule + "."
    bounds = zip(("below", "above"), predictor.clip, strict=True)
    if beyond := [f"{side} {number_text(bound)}" for side, bound in bounds if bound is not None]:
        yield f"A prediction {' or '.join(beyond)} is moved to that bound."


def unfilled_notes(predictor: Predictor, names: Iterable[str]) -> list[str]:
    features = predictor.encoder.features
    unfilled = [name for name in names if name not in predictor.fill and features[name].has_missing]
    return [f"A missing {' or '.join(unfilled)} meets no condition but `is missing`."] if unfilled else []


def _link_note(predictor: Predictor) -> str:
    pooled, target = predictor.pooled, predictor.roles.target
    if pooled.smoother is not None:
        return f"LOWESS has no terms. Each curve is {target} along one feature, with the others at typical values."
    meaning = find_link(pooled.link).meaning.format(target=target, positive="".join(predictor.roles.classes[1:2]))
    return f"The sum of the terms that apply to a row is {meaning}"


def _reference_levels(predictor: Predictor) -> str:
    """Each categorical feature's levels without a term, where there is just one or an additive table lists them."""
    found = []
    for name, named in predictor.used.items():
        feature = predictor.encoder.features[name]
        unnamed = [level for level in feature.levels if level not in named]
        if not feature.hidden and (len(unnamed) == 1 or (unnamed and predictor.form == "additive")):
            found.append(f"{name} == {' or '.join(unnamed)}")
    return "; ".join(found)


def unit_notes(predictor: Predictor) -> list[str]:
    """A sentence for each unit, which names the columns that are in it."""
    roles = predictor.roles
    inputs = [roles.calendar[name][0] if name in roles.calendar else name for name in predictor.used]
    columns = defaultdict(list)
    for name in dict.fromkeys([*inputs, roles.target]):
        for unit in _units(predictor.formats[name]) if name in predictor.formats else ():
            columns[unit].append(name)
    return [f"{listed(names, limit=1000)}: {unit}." for unit, names in columns.items()]


def _units(format: ColumnFormat) -> Iterator[str]:
    if format.unit:
        yield "in percent, so 5% is 5, not 0.05" if format.unit == "%" else f"in {format.unit}"
    if format.duration:
        yield "in seconds"
    if format.kind == "number" and format.thousands == ".":
        yield "trained with points between thousands, so 1.200 is 1200"
    if format.kind == "date" and format.zone not in ("", "UTC"):
        yield (
            "on the clock as written, whatever its offset" if format.zone == LOCAL else f"on the clock of {format.zone}"
        )
