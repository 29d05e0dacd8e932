"""A model's effects in one figure: a panel for each feature, and a curve for each output or group."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from linfit.export.effect_panel import draw_effect
from linfit.export.figures import FORMATS, MAX_COLOURS, add_legend, drawing, panels, rendered, shortened
from linfit.files import replacing
from linfit.model.effects import Effect, additive_terms, effect_of
from linfit.model.groups import group_text
from linfit.model.model import Model
from linfit.models.errors import ConfigError, Note, counted
from linfit.models.problem import Feature
from linfit.models.terms import Fit, Output

_MAX_PANELS = 12
_LETTERS_PER_INCH = 15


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
    effects = _ranked_effects(model, curves)
    left_out = list(_left_out(model, curves, len(effects)))
    effects = effects[:_MAX_PANELS]
    names = [curve.name for curve in curves]
    labels = [label for column in effects if column[0].kind == "label" for label in column[0].x]
    with drawing([_title(model), *model.roles.by, *names, *(column[0].column for column in effects), *labels]):
        figure, all_axes = panels(len(effects))
        for axes, column in zip(all_axes, effects, strict=True):
            draw_effect(axes, column, from_zero=model.form != "smoother")
        if len(curves) > 1 and effects:
            add_legend(figure, names, "" if curves[0].fit is model.predictor.pooled else ", ".join(model.roles.by))
        letters = int(figure.get_figwidth() * _LETTERS_PER_INCH)
        figure.suptitle(textwrap.fill(_title(model), letters * 3 // 4), fontsize=11)
        if left_out:
            figure.supxlabel(textwrap.fill(" ".join(left_out), letters), fontsize=8, color="0.35")
        return rendered(figure, format), left_out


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


def _ranked_effects(model: Model, curves: list[_Curve]) -> list[list[Effect]]:
    """For each feature that has an effect, most important first, its effect under each curve."""
    features = {
        name: Feature(name, kind, name in model.seen_gaps, model.seen_labels.get(name, ()))
        for name, kind in model.roles.features.items()
    }
    if model.form == "smoother":
        effects = [[_smoothed(model, curve.fit, feature) for curve in curves] for feature in features.values()]
    else:
        effects = _additive(model, curves, features)
    return sorted(effects, key=lambda column: -sum(effect.importance for effect in column))


def _additive(model: Model, curves: list[_Curve], features: Mapping[str, Feature]) -> list[list[Effect]]:
    terms = [additive_terms(curve.output) for curve in curves]
    return [
        [effect_of(by_column.get(name, ()), feature, model.predictor.fill, model.ranges) for by_column in terms]
        for name, feature in features.items()
        if any(name in by_column for by_column in terms)
    ]


def _smoothed(model: Model, fit: Fit, feature: Feature) -> Effect:
    from linfit.models.lowess import curve

    assert fit.smoother is not None
    x, y = curve(fit.smoother, model.predictor.fill, feature.name)
    return Effect(feature.name, feature.kind, x, y, importance=float(y.std()) if len(y) else 0.0)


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
