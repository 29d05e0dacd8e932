"""Drawing one feature's effect."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from linfit.export.figures import GUIDE_LINE, shortened
from linfit.model.effects import Effect, natural_order
from linfit.models.errors import counted
from linfit.models.frame import SECONDS_PER_DAY
from linfit.models.solvers.arrays import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BARS = 31  # every day of a month
_BARS_WHEN_MORE = 15
_DRAWABLE_DAYS = (-719_162, 2_932_896)  # matplotlib knows only the years 1 to 9999


def draw_effect(axes: "Axes", effects: Sequence[Effect], from_zero: bool = True) -> None:
    """One column's effect under one or more outputs, in the colours C0, C1 and so on.

    Without `from_zero` the values are predictions, not differences, so 0 is not marked and labels get dots.
    """
    axes.set_title(shortened(effects[0].column, 36), parse_math=False)
    (_draw_labels if effects[0].kind == "label" else _draw_lines)(axes, effects, from_zero)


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
    """In a strip of its own, since a gap is no point on the axis."""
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


def _draw_labels(axes: "Axes", effects: Sequence[Effect], from_zero: bool) -> None:
    values = [dict(zip(effect.x, effect.y.tolist(), strict=True)) for effect in effects]
    labels = _labels_to_show(values)
    has_gaps = any(effect.missing is not None for effect in effects)
    places = [*range(len(labels)), *[len(labels) + 0.5] * has_gaps]
    thickness = 0.8 / len(effects)
    for index, (effect, by_label) in enumerate(zip(effects, values, strict=True)):
        sizes = [by_label.get(label, np.nan) for label in labels]
        sizes += [np.nan if effect.missing is None else effect.missing] * has_gaps
        if from_zero:
            _draw_bars(axes, np.add(places, thickness * index - 0.4), sizes, thickness, f"C{index}")
        else:
            axes.plot(sizes, places, "o", color=f"C{index}")
    names = [shortened(label, 22) for label in labels] + ["(missing)"] * has_gaps
    axes.set_yticks(places, names, parse_math=False, fontsize=min(8, 170 / max(len(places), 1)))
    axes.set_ylim(max(places, default=0) + 0.6, -0.6)
    # Long labels leave a narrow panel.
    axes.locator_params(axis="x", nbins=4 if max(map(len, names), default=0) < 12 else 3)
    if from_zero:
        axes.axvline(0, zorder=0, **GUIDE_LINE)
    if rest := len(set().union(*values)) - len(labels):
        axes.set_xlabel(f"{counted(rest, 'more label')} not shown", fontsize=8, color="0.35")


def _draw_bars(axes: "Axes", starts: FloatArray, sizes: Sequence[float], thickness: float, colour: str) -> None:
    """As one outline, which is many times quicker to draw than a shape for each bar."""
    edges = np.column_stack([starts, starts + thickness]).ravel()
    lengths = np.column_stack([np.nan_to_num(sizes), np.zeros(len(sizes))]).ravel()
    axes.fill_betweenx(edges, lengths, step="post", color=colour, linewidth=0)


def _labels_to_show(values: Sequence[dict[str, float]]) -> list[str]:
    """Of many, the most frequent. Labels that share the commonest value have no term, so they come last."""
    labels = list(dict.fromkeys(label for by_label in values for label in by_label))
    rows = {label: tuple(by_label.get(label, 0.0) for by_label in values) for label in labels}
    if len(labels) > _MAX_BARS:
        sharing = Counter(rows.values())
        most = max(sharing.values())
        labels = [labels[0], *sorted(labels[1:], key=lambda label: sharing[rows[label]] == most)][:_BARS_WHEN_MORE]
    return natural_order(labels) or sorted(labels, key=lambda label: -sum(rows[label]))
