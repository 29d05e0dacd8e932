"""A model's effects in one figure: a panel for each feature, and a curve for each output or group."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from linfit.export.effect_panel import draw_effect
from linfit.export.figures import FORMATS, MAX_COLOURS, drawing, shortened
from linfit.export.panels import Panels
from linfit.files import replacing
from linfit.model.effects import CURVE_POINTS, OUTLINE_POINTS, Effect, additive_terms, effect_of
from linfit.model.groups import group_text
from linfit.model.model import Model
from linfit.models.errors import ConfigError, Note, counted
from linfit.models.problem import Feature
from linfit.models.terms import Fit, Output

_MAX_PANELS = 12


@dataclass(frozen=True)
class _Curve:
    name: str
    fit: Fit
    output: Output


def save_effect_plot(model: Model, path: Path) -> list[Note]:
    format = path.suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise ConfigError(f"--plot {path}: the name must end in .png, .svg or .pdf.")
    picture, left_out = effect_plot(model, format)
    with replacing(path) as file:
        file.write(picture)
    return [Note(sentence) for sentence in left_out]


def effect_plot(model: Model, format: str) -> tuple[bytes, list[str]]:
    """The picture, and sentences on what it leaves out, which it also bears."""
    curves = _curves(model)
    effects, count = _smoothed(model, curves) if model.form == "smoother" else _additive(model, curves)
    left_out = list(_left_out(model, curves, count))
    names = [curve.name for curve in curves]
    labels = [label for column in effects if column[0].kind == "label" for label in column[0].x]
    with drawing([_title(model), *model.roles.by, *names, *(column[0].column for column in effects), *labels]):
        panels = Panels(len(effects))
        for axes, column in zip(panels.axes, effects, strict=True):
            draw_effect(axes, column, from_zero=model.form != "smoother")
        if len(curves) > 1 and effects:
            panels.add_legend(names, "" if curves[0].fit is model.predictor.pooled else ", ".join(model.roles.by))
        return panels.render(format, _title(model), " ".join(left_out)), left_out


def _title(model: Model) -> str:
    target, link = shortened(model.roles.target, 40), model.predictor.pooled.link
    if model.form == "smoother":
        return f"Predicted {target} along each feature, with the others at their median or most frequent label"
    if link == "logistic":
        target = f"the log-odds that {target} is {shortened(model.roles.classes[1], 30)}"
    elif model.roles.classes:
        target = f"the log-odds of {target}"
    return f"Effect on {target}, against the average row"


def _curves(model: Model) -> list[_Curve]:
    """A curve for each group, if they all fit; else for each output of the pooled model."""
    fits, outputs = model.predictor.fits, model.predictor.pooled.outputs
    if len(outputs) == 1 and len(fits) <= MAX_COLOURS:
        return [_Curve("pooled" if key is None else group_text(key), fit, fit.outputs[0]) for key, fit in fits.items()]
    picks = {round(k * (len(outputs) - 1) / (MAX_COLOURS - 1)) for k in range(MAX_COLOURS)}
    return [_Curve(outputs[index].name, model.predictor.pooled, outputs[index]) for index in sorted(picks)]


def _most_important(effects: Iterable[Sequence[Effect]]) -> list[Sequence[Effect]]:
    return sorted(effects, key=lambda column: -sum(effect.importance for effect in column))[:_MAX_PANELS]


def _additive(model: Model, curves: list[_Curve]) -> tuple[list[Sequence[Effect]], int]:
    """For each feature to draw, its effect under each curve; and how many features have an effect."""
    terms = [additive_terms(curve.output) for curve in curves]
    features = [
        Feature(name, kind, name in model.seen_gaps, model.seen_labels.get(name, ()))
        for name, kind in model.roles.features.items()
        if any(name in by_column for by_column in terms)
    ]
    fill, ranges = model.predictor.fill, model.ranges
    effects = (
        [effect_of(found.get(feature.name, ()), feature, fill, ranges) for found in terms] for feature in features
    )
    return _most_important(effects), len(features)


def _smoothed(model: Model, curves: list[_Curve]) -> tuple[list[Sequence[Effect]], int]:
    """Like `_additive`. Curves are costly, so where there are too many, their outlines choose among them."""
    from linfit.model.curves import curves as curves_of

    def effects(points: int, names: Sequence[str]) -> list[Sequence[Effect]]:
        by_curve = [curves_of(curve.fit, model.predictor.fill, points, names) for curve in curves]
        return _most_important(zip(*by_curve, strict=True))

    names = list(model.roles.features)
    if len(names) > _MAX_PANELS:
        names = [column[0].column for column in effects(OUTLINE_POINTS, names)]
    return effects(CURVE_POINTS, names), len(model.roles.features)


def _left_out(model: Model, curves: list[_Curve], effects: int) -> Iterator[str]:
    """These hold no name of the user's, so their length is known."""
    outputs, groups = model.predictor.pooled.outputs, model.predictor.groups
    if not effects:
        yield "No term reads a single feature, so there is no effect to draw."
    if rules := sum(len(term.columns) > 1 for curve in curves for term in curve.output.terms):
        yield f"The plot leaves out {counted(rules, 'rule')} over several columns: see linfit explain --interactions."
    if effects > _MAX_PANELS:
        yield f"The plot shows the {_MAX_PANELS} most important of {effects:,} features."
    if len(outputs) > len(curves):
        yield f"The plot shows {len(curves)} of {len(outputs):,} outputs."
    if groups and all(curve.fit is model.predictor.pooled for curve in curves):
        yield f"The plot shows the pooled model, and not the models of {counted(len(groups), 'group')}."
