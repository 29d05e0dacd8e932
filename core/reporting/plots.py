"""A model's effects in one figure, on one scale: a panel for each column, and a curve for each output and group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from linfit.model.effects import (
    CURVE_POINTS,
    OUTLINE_POINTS,
    Effect,
    as_shown,
    effect_of,
    interactions_of,
    starting_value,
    whole_terms,
)
from linfit.model.model import Model
from linfit.model.predictor import Predictor
from linfit.model.roles import GroupKey, group_text
from linfit.models.base.links import find_link
from linfit.models.base.terms import Fit, Output
from linfit.reporting.effect_panel import Pen, Scale, draw_effect, draw_spans
from linfit.reporting.figures import MAX_COLOURS, Panels, drawing, shortened

# Any further columns share one more panel.
_MAX_PANELS = 47
_MAX_CURVES = 1000

# One column's effect under each curve.
Panel = Sequence[Effect]


@dataclass(frozen=True)
class _Curve:
    group: GroupKey | None
    fit: Fit
    index: int  # of the output

    @property
    def output(self) -> Output:
        return self.fit.outputs[self.index]


def effect_plot(model: Model, format: str) -> tuple[bytes, list[str]]:
    """The picture, and sentences on where it falls short, which it also bears."""
    predictor = as_shown(model.predictor)
    curves = _curves(predictor)
    is_smoother = predictor.form == "smoother"
    columns = _smoothed(predictor, curves) if is_smoother else _partial_dependence(predictor, curves)
    own, rest = columns[:_MAX_PANELS], {panel[0].column: _span(panel) for panel in columns[_MAX_PANELS:]}
    groups = [_group_averages(predictor, curves)] if predictor.groups and not is_smoother else []
    scale = Scale(_limits([*groups, *columns], not is_smoother), not is_smoother, predictor.pooled.link == "log")
    caveats = list(_caveats(predictor, curves, len(columns)))
    names, title = _legend(predictor, curves), _title(predictor)
    levels = [str(level) for panel in (*groups, *own) if panel[0].kind == "categorical" for level in panel[0].x]
    with drawing([title, *predictor.roles.by, *names, *(panel[0].column for panel in columns), *levels]):
        panels = Panels(len(groups) + len(own) + bool(rest))
        axes, pens = iter(panels.axes), _pens(predictor, curves)
        for panel in groups:
            pooled_pens = [pen for pen, curve in zip(pens, curves, strict=True) if curve.group is None]
            draw_effect(next(axes), panel, scale, pens=pooled_pens)
        for panel in own:
            draw_effect(next(axes), panel, scale, predictor.pooled.distributions.get(panel[0].column), pens)
        if rest:
            draw_spans(next(axes), "The other columns: lowest to highest", rest, scale)
        if len(names) > 1 and panels.axes:
            panels.add_legend(names, ", ".join(predictor.roles.by) if len(names) == len(curves) else "")
        return panels.render(format, title, " ".join([*_key(predictor, curves, columns), *caveats])), caveats


def _curves(predictor: Predictor) -> list[_Curve]:
    """The pooled model's come last, so that they are drawn on top and are never among those left out."""
    curves = [_Curve(key, fit, index) for key, fit in predictor.fits.items() for index in range(len(fit.outputs))]
    return curves[-_MAX_CURVES:]


def _partial_dependence(predictor: Predictor, curves: Sequence[_Curve]) -> list[Panel]:
    """For each column that has an effect, most important first."""
    terms, distributions = [whole_terms(curve.output) for curve in curves], predictor.pooled.distributions
    return _by_importance(
        [effect_of(found.get(name, ()), feature, predictor.fill, distributions.get(name)) for found in terms]
        for name, feature in predictor.encoder.features.items()
        if any(name in found for found in terms)
    )


def _smoothed(predictor: Predictor, curves: Sequence[_Curve]) -> list[Panel]:
    """A smoother's curves are costly, so the columns without a panel of their own get only an outline."""
    from linfit.model.curves import curves as curves_of

    def panels(points: int, names: Sequence[str]) -> list[Panel]:
        by_curve = [curves_of(curve.fit, predictor.fill, points, names) for curve in curves]
        return _by_importance(zip(*by_curve, strict=True))

    names = list(predictor.roles.features)
    if len(names) <= _MAX_PANELS:
        return panels(CURVE_POINTS, names)
    outlines = panels(OUTLINE_POINTS, names)
    return panels(CURVE_POINTS, [panel[0].column for panel in outlines[:_MAX_PANELS]]) + outlines[_MAX_PANELS:]


def _by_importance(panels: Iterator[Panel]) -> list[Panel]:
    return sorted(panels, key=lambda panel: -sum(effect.importance for effect in panel))


def _group_averages(predictor: Predictor, curves: Sequence[_Curve]) -> Panel:
    """Each curve is measured from its own group's average row, so how those rows differ needs a panel too."""

    def average(output: Output) -> float:
        return starting_value(output) + sum(rule.mean for rule in interactions_of(output))

    title = f"{', '.join(predictor.roles.by)}: its average row"
    names = [group_text(key) for key in predictor.groups]
    return [
        Effect(title, "categorical", names, averages - average(curve.output))
        for curve in curves
        if curve.group is None
        for averages in [np.array([average(fit.outputs[curve.index]) for fit in predictor.groups.values()])]
    ]


def _span(panel: Panel) -> tuple[float, float]:
    extras = [value for effect in panel for value in (effect.missing, effect.other) if value is not None]
    values = np.concatenate([*(effect.y for effect in panel), extras])
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)


def _limits(panels: Sequence[Panel], from_zero: bool) -> tuple[float, float]:
    ends = [end for panel in panels for end in _span(panel)] + [0.0] * from_zero
    low, high = min(ends, default=0.0), max(ends, default=0.0)
    margin = max((high - low) / 20, abs(high) * 1e-9) or 1.0
    return low - margin, high + margin


def _legend(predictor: Predictor, curves: Sequence[_Curve]) -> list[str]:
    """A name for each curve if there are colours enough, or else for each output."""
    outputs = [output.name for output in predictor.pooled.outputs]
    if len(curves) > MAX_COLOURS or not predictor.groups:
        return outputs if len(outputs) <= MAX_COLOURS else []
    groups = ["pooled" if curve.group is None else group_text(curve.group) for curve in curves]
    return [
        group + (f", {curve.output.name}" if len(outputs) > 1 else "")
        for group, curve in zip(groups, curves, strict=True)
    ]


def _pens(predictor: Predictor, curves: Sequence[_Curve]) -> list[Pen]:
    from matplotlib import colormaps

    if len(curves) <= MAX_COLOURS:
        return [Pen(f"C{index}") for index in range(len(curves))]
    count = len(predictor.pooled.outputs)
    # Curves with one pen are drawn together, so there are few shades.
    shades = colormaps["viridis"].resampled(2 * MAX_COLOURS)
    colours = [f"C{index}" if count <= MAX_COLOURS else shades(index / (count - 1)) for index in range(count)]
    return [Pen(colours[curve.index], is_faint=curve.group is not None) for curve in curves]


def _title(predictor: Predictor) -> str:
    target, positive = shortened(predictor.roles.target, 40), shortened("".join(predictor.roles.classes[1:2]), 30)
    if predictor.form == "smoother":
        return f"Predicted {target} along each feature, with the others at their median or most frequent level"
    if predictor.pooled.link == "log":
        return f"What each column multiplies {target} by, against the average row"
    subject = find_link(predictor.pooled.link).scale.format(target=target, positive=positive)
    subject = "the score" if predictor.points else subject
    return f"What each column adds to {subject}, against the average row"


def _key(predictor: Predictor, curves: Sequence[_Curve], columns: Sequence[Panel]) -> Iterator[str]:
    """How to read the figure."""
    if len(columns) > 1:
        yield "All panels share one scale."
    if columns and predictor.pooled.distributions:
        yield "Grey bars and percentages show where the training rows lie."
    if predictor.roles.classes and not predictor.points:
        yield "Each +0.7 doubles the odds."
    if any(interactions_of(curve.output) for curve in curves):
        yield "Rules over several columns count in each of their panels, averaged over the training rows."
    if len(curves) > MAX_COLOURS and predictor.groups:
        yield "Faint lines and dots are the groups, and bold ones the pooled model."
    if len(predictor.pooled.outputs) > MAX_COLOURS:
        yield "The outputs run from purple, the first, to yellow, the last."


def _caveats(predictor: Predictor, curves: Sequence[_Curve], columns: int) -> Iterator[str]:
    """These hold no name of the user's, so their length is known."""
    if not columns:
        yield "No term reads a feature, so there is no effect to draw."
    if any(not rule.margins for curve in curves for rule in interactions_of(curve.output)):
        yield "The model lacks some rules' averages, so the plot estimates them. Train again for exact ones."
    if columns > _MAX_PANELS:
        yield f"The {_MAX_PANELS} most important of {columns:,} columns have a panel each, and the others share one."
    if (total := len(predictor.fits) * len(predictor.pooled.outputs)) > len(curves):
        yield f"The plot draws {len(curves):,} of the {total:,} curves of the groups and outputs."
