"""A model's effects in one figure: a panel for each feature, and a curve for each output or group."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from linfit.io.files import replacing
from linfit.model.effects import CURVE_POINTS, OUTLINE_POINTS, Effect, additive_terms, effect_of, natural_order
from linfit.model.model import Model
from linfit.model.roles import group_text
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import ConfigError, Note, counted
from linfit.models.base.frame import SECONDS_PER_DAY
from linfit.models.base.terms import Fit, Output
from linfit.reporting.figures import FORMATS, GUIDE_LINE, MAX_COLOURS, Panels, drawing, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PANELS = 12
_MAX_BARS = 31  # every day of a month
_BARS_WHEN_MORE = 15
_DRAWABLE_DAYS = (-719_162, 2_932_896)  # matplotlib knows only the years 1 to 9999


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
    effects, count = _smoothed(model, curves) if model.predictor.form == "smoother" else _additive(model, curves)
    left_out = list(_left_out(model, curves, count))
    names = [curve.name for curve in curves]
    levels = [level for column in effects if column[0].kind == "categorical" for level in column[0].x]
    with drawing([_title(model), *model.roles.by, *names, *(column[0].column for column in effects), *levels]):
        panels = Panels(len(effects))
        for axes, column in zip(panels.axes, effects, strict=True):
            draw_effect(axes, column, from_zero=model.predictor.form != "smoother")
        if len(curves) > 1 and effects:
            panels.add_legend(names, "" if curves[0].fit is model.predictor.pooled else ", ".join(model.roles.by))
        return panels.render(format, _title(model), " ".join(left_out)), left_out


def _title(model: Model) -> str:
    target, link = shortened(model.roles.target, 40), model.predictor.pooled.link
    if model.predictor.form == "smoother":
        return f"Predicted {target} along each feature, with the others at their median or most frequent level"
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
    features = [f for name, f in model.predictor.encoder.features.items() if any(name in found for found in terms)]
    effects = ([effect_of(found.get(f.name, ()), f, model.predictor.fill) for found in terms] for f in features)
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


def draw_effect(axes: "Axes", effects: Sequence[Effect], from_zero: bool = True) -> None:
    """One column's effect under one or more outputs, in the colours C0, C1 and so on.

    Without `from_zero` the values are predictions, not differences, so 0 is not marked and levels get dots.
    """
    axes.set_title(shortened(effects[0].column, 36), parse_math=False)
    (_draw_levels if effects[0].kind == "categorical" else _draw_lines)(axes, effects, from_zero)


def _draw_lines(axes: "Axes", effects: Sequence[Effect], from_zero: bool) -> None:
    is_date = effects[0].kind == "date"
    for index, effect in enumerate(effects):
        x = _moments(np.asarray(effect.x)) if is_date else effect.x
        axes.plot(x, effect.y, color=f"C{index}", marker="o" if len(effect.y) == 1 else "")
    axes.margins(x=0 if is_date else 0.02)
    if from_zero:
        axes.axhline(0, zorder=0, **GUIDE_LINE)
    if is_date:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.locator_params(axis="x", nbins=5)
    axes.locator_params(axis="y", nbins=5)
    if any(effect.missing is not None for effect in effects):
        _draw_missing(axes, effects)


def _moments(days: FloatArray) -> np.ndarray:
    return np.round(days.clip(*_DRAWABLE_DAYS) * SECONDS_PER_DAY * 1000).astype("datetime64[ms]")


def _draw_missing(axes: "Axes", effects: Sequence[Effect]) -> None:
    """In a strip of its own, since a missing value is no point on the axis."""
    from matplotlib.patches import Rectangle

    axes.add_artist(Rectangle((1.04, 0), 0.1, 1, transform=axes.transAxes, color="0.95", clip_on=False))
    axes.text(1.09, -0.03, "missing", transform=axes.transAxes, rotation=90, fontsize=7, ha="center", va="top")
    beside = axes.get_yaxis_transform()
    for index, effect in enumerate(effects):
        if effect.missing is not None:
            axes.plot(
                [1.09], [effect.missing], color=f"C{index}", marker="D", markersize=5, transform=beside, clip_on=False
            )
    axes.autoscale_view()


def _draw_levels(axes: "Axes", effects: Sequence[Effect], from_zero: bool) -> None:
    values = [dict(zip(effect.x, effect.y.tolist(), strict=True)) for effect in effects]
    levels = _levels_to_show(values)
    has_missing = any(effect.missing is not None for effect in effects)
    places = [*range(len(levels)), *[len(levels) + 0.5] * has_missing]
    thickness = 0.8 / len(effects)
    for index, (effect, by_level) in enumerate(zip(effects, values, strict=True)):
        sizes = [by_level.get(level, np.nan) for level in levels]
        sizes += [np.nan if effect.missing is None else effect.missing] * has_missing
        if from_zero:
            _draw_bars(axes, np.add(places, thickness * index - 0.4), sizes, thickness, f"C{index}")
        else:
            axes.plot(sizes, places, "o", color=f"C{index}")
    names = [shortened(level, 22) for level in levels] + ["(missing)"] * has_missing
    axes.set_yticks(places, names, parse_math=False, fontsize=min(8, 170 / max(len(places), 1)))
    axes.set_ylim(max(places, default=0) + 0.6, -0.6)
    # Long levels leave a narrow panel.
    axes.locator_params(axis="x", nbins=4 if max(map(len, names), default=0) < 12 else 3)
    if from_zero:
        axes.axvline(0, zorder=0, **GUIDE_LINE)
    if rest := len(set().union(*values)) - len(levels):
        axes.set_xlabel(f"{counted(rest, 'more level')} not shown", fontsize=8, color="0.35")


def _draw_bars(axes: "Axes", starts: FloatArray, sizes: Sequence[float], thickness: float, colour: str) -> None:
    """As one outline, which is many times quicker to draw than a shape for each bar."""
    edges = np.column_stack([starts, starts + thickness]).ravel()
    lengths = np.column_stack([np.nan_to_num(sizes), np.zeros(len(sizes))]).ravel()
    axes.fill_betweenx(edges, lengths, step="post", color=colour, linewidth=0)


def _levels_to_show(values: Sequence[dict[str, float]]) -> list[str]:
    """Of many, the most frequent. Levels that share the commonest value have no term, so they come last."""
    levels = list(dict.fromkeys(level for by_level in values for level in by_level))
    rows = {level: tuple(by_level.get(level, 0.0) for by_level in values) for level in levels}
    if len(levels) > _MAX_BARS:
        sharing = Counter(rows.values())
        most = max(sharing.values())
        levels = [levels[0], *sorted(levels[1:], key=lambda level: sharing[rows[level]] == most)][:_BARS_WHEN_MORE]
    return natural_order(levels) or sorted(levels, key=lambda level: -sum(rows[level]))
