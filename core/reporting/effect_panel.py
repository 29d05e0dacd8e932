"""Drawing one column's effect: lines along a number or date, or a bar for each level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from linfit.model.effects import FEW_VALUES, Effect, natural_order
from linfit.models.base.arrays import FloatArray
from linfit.models.base.dates import SECONDS_PER_DAY
from linfit.models.base.distribution import Bins, Distribution
from linfit.reporting.figures import GUIDE_LINE, shortened
from linfit.text import MISSING_TEXT, OTHERS_TEXT, Digits, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_MAX_NAMED_BARS = 31  # every day of a month
_NAMED_WHEN_MORE = 13
_MAX_UNMERGED_BARS = 16
_MAX_BARS_TO_A_LEVEL = 4
_MAX_VECTOR_POINTS = 2000  # more are drawn as pixels, so that an SVG stays small
_HISTOGRAM_HEIGHT = 0.14  # of the panel's
_DRAWABLE_DAYS = (-719_162, 2_932_896)  # matplotlib knows only the years 1 to 9999


@dataclass(frozen=True)
class Pen:
    colour: Any
    is_faint: bool = False


@dataclass(frozen=True)
class Scale:
    """The axis of effects, which all the panels of a figure share."""

    limits: tuple[float, float] | None = None
    from_zero: bool = True  # False for predictions, where 0 is not marked and levels get dots
    multiplies: bool = False  # the values are logarithms, and are marked as factors

    def mark(self, axis: "Axis", ticks: int) -> None:
        from matplotlib.ticker import FuncFormatter, MaxNLocator

        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        if self.multiplies and self.limits:
            factors = _round_factors(*self.limits, ticks)
            axis.set_ticks(np.log(factors), [f"×{factor:g}" for factor in factors])
        elif self.limits and 1e-4 < max(map(abs, self.limits)) < 1e9:
            sign = "+" if self.from_zero else ""
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:{sign},.10g}" if value else "0"))


_OWN_SCALE = Scale()


def draw_effect(
    axes: "Axes",
    effects: Sequence[Effect],
    scale: Scale = _OWN_SCALE,
    distribution: Distribution | None = None,
    pens: Sequence[Pen] = (),
) -> None:
    """One column's effect under one or more outputs or groups, by default in the colours C0, C1 and so on."""
    axes.set_title(shortened(effects[0].column, 36), parse_math=False)
    by_pen: dict[Pen, list[Effect]] = {}
    for index, effect in enumerate(effects):
        by_pen.setdefault(pens[index] if pens else Pen(f"C{index}"), []).append(effect)
    (_draw_levels if effects[0].kind == "categorical" else _draw_lines)(axes, by_pen, scale, distribution)


def _draw_lines(axes: "Axes", by_pen: dict[Pen, list[Effect]], scale: Scale, distribution: Distribution | None) -> None:
    effects = [effect for found in by_pen.values() for effect in found]
    is_date = effects[0].kind == "date"
    is_whole = distribution is not None and distribution.whole
    place = _moments if is_date else np.asarray
    for pen, found in by_pen.items():
        # One broken line is many times quicker to draw than a line for each group.
        x = np.concatenate([np.append(effect.x, effect.x[-1]) for effect in found])[:-1]
        y = np.concatenate([np.append(effect.y, np.nan) for effect in found])[:-1]
        style: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.4} if pen.is_faint else {"linewidth": 1.8}
        if len(found[0].y) == 1 or (is_whole and np.ptp(x) < FEW_VALUES and np.ptp(x) == len(found[0].y) - 1):
            style |= {"marker": "o", "markersize": 1.5 if pen.is_faint else 4}
        axes.plot(place(x), y, color=pen.colour, rasterized=len(x) > _MAX_VECTOR_POINTS, **style)
    has_histogram = distribution is not None and bool(distribution.histogram.shares)
    if distribution and has_histogram:
        _draw_histogram(axes, distribution.histogram, place)
    axes.margins(x=0 if is_date else 0.02)
    if scale.from_zero:
        axes.axhline(0, zorder=0, **GUIDE_LINE)
    if is_date:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        _mark_values(axes, is_whole)
    if any(effect.missing is not None for effect in effects):
        _draw_missing(axes, by_pen, distribution)
    scale.mark(axes.yaxis, 6)
    if scale.limits:
        low, high = scale.limits
        axes.set_ylim(low - (high - low) * _HISTOGRAM_HEIGHT * has_histogram, high)


def _mark_values(axes: "Axes", is_whole: bool) -> None:
    from matplotlib.ticker import MaxNLocator, StrMethodFormatter

    low, high = axes.get_xlim()
    largest = max(-low, high)
    axes.xaxis.set_major_locator(
        MaxNLocator(7 if largest < 1e3 else 5 if largest < 1e5 else 4, steps=[1, 2, 5, 10], integer=is_whole)
    )
    if 1e4 <= largest < 1e9 and high - low > 10:
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def _draw_histogram(axes: "Axes", bins: Bins, place: Any) -> None:
    """A bin with any rows at all stays visible, since the thin tails are where a curve is least to be trusted."""
    shares = np.array(bins.shares[1:])
    heights = np.where(shares > 0, np.maximum(shares / (shares.max() or 1), 0.1), 0) * _HISTOGRAM_HEIGHT
    along = axes.get_xaxis_transform()
    axes.fill_between(place(np.array(bins.cuts)), heights, step="post", transform=along, color="0.8", linewidth=0)


def _moments(days: FloatArray) -> np.ndarray:
    return np.round(days.clip(*_DRAWABLE_DAYS) * SECONDS_PER_DAY * 1000).astype("datetime64[ms]")


def _draw_missing(axes: "Axes", by_pen: dict[Pen, list[Effect]], distribution: Distribution | None) -> None:
    """In a strip of its own, since a missing value is no point on the axis."""
    from matplotlib.patches import Rectangle

    axes.add_artist(Rectangle((1.04, 0), 0.1, 1, transform=axes.transAxes, color="0.95", clip_on=False))
    axes.text(1.09, -0.03, "missing", transform=axes.transAxes, rotation=90, fontsize=7, ha="center", va="top")
    if distribution:
        axes.text(1.09, 0.02, percent(distribution.missing, 0), transform=axes.transAxes, fontsize=7, ha="center")
    beside = axes.get_yaxis_transform()
    for pen, effects in by_pen.items():
        y = [effect.missing for effect in effects if effect.missing is not None]
        size = 2 if pen.is_faint else 5
        axes.plot([1.09] * len(y), y, "D", color=pen.colour, markersize=size, transform=beside, clip_on=False)
    axes.autoscale_view()


def _draw_levels(
    axes: "Axes", by_pen: dict[Pen, list[Effect]], scale: Scale, distribution: Distribution | None
) -> None:
    effects = [effect for found in by_pen.values() for effect in found]
    names, values, rest = _level_rows(effects, distribution)
    places = np.arange(len(names))
    colours = list(dict.fromkeys(pen.colour for pen in by_pen))
    thickness, start = 0.8 / len(effects), 0
    for pen, found in by_pen.items():
        own = values[:, start : start + len(found)]
        if scale.from_zero and len(by_pen) == len(effects) <= _MAX_BARS_TO_A_LEVEL:
            _draw_bars(axes, places + thickness * start - 0.4, own[:, 0], thickness, pen.colour)
        else:
            style = {"markersize": 2, "alpha": 0.4} if pen.is_faint else {"markersize": 5}
            is_large = own.size > _MAX_VECTOR_POINTS
            beside = places.repeat(len(found)) + 0.5 * ((colours.index(pen.colour) + 0.5) / len(colours) - 0.5)
            axes.plot(own.ravel(), beside, "o", color=pen.colour, rasterized=is_large, **style)
        start += len(found)
    if scale.limits and scale.from_zero and len(effects) == 1 and len(names) <= _MAX_UNMERGED_BARS:
        _write_values(axes, values[:, 0].tolist(), scale)
    _name_rows(axes, names, "levels", scale, rest)


def _write_values(axes: "Axes", values: Sequence[float], scale: Scale) -> None:
    """Beyond the bar's end or, where there is no room, across the line at 0."""
    low, high = scale.limits or (0.0, 1.0)
    digits = Digits.fitting([max(-low, high)], None, scale.multiplies)
    for place, value in enumerate(values):
        has_room = (high - value if value > 0 else value - low) > (high - low) / 4
        to_the_right = has_room == (value > 0)
        options: dict[str, Any] = {"ha": "left" if to_the_right else "right", "va": "center", "fontsize": 8}
        axes.text(value * has_room, place, f" {digits.effect(value)} ", color="0.25", **options)


def draw_spans(axes: "Axes", title: str, spans: dict[str, tuple[float, float]], scale: Scale) -> None:
    """For each name, a bar from its lowest to its highest effect."""
    axes.set_title(title)
    lows, highs = np.array(list(spans.values())).T
    axes.hlines(np.arange(len(spans)), lows, highs, linewidth=min(8, 150 / len(spans)))
    _name_rows(axes, [shortened(name, 24) for name in spans], "columns", scale)


def _name_rows(axes: "Axes", names: Sequence[str], noun: str, scale: Scale, rest: int = 0) -> None:
    """The last `rest` rows are no levels, but stand for the missing values or for all others."""
    named = list(range(len(names)))
    if len(names) - rest > _MAX_NAMED_BARS:
        named = np.linspace(0, len(names) - 1, _NAMED_WHEN_MORE).round().astype(int).tolist()
        axes.set_xlabel(f"All {len(names) - rest:,} {noun} are drawn, and some named", fontsize=8, color="0.35")
    axes.set_yticks(named, [names[k] for k in named], parse_math=False, fontsize=min(8, 150 / max(len(named), 1)))
    spare = max((5 - len(names)) / 2, 0) + max(0.6, len(names) / 100)
    axes.set_ylim(len(names) - 1 + spare, -spare)
    if scale.from_zero:
        axes.axvline(0, zorder=0, **GUIDE_LINE)
    # Long names leave a narrow panel.
    scale.mark(axes.xaxis, 4 if max(map(len, names), default=0) < 16 else 3)
    if scale.limits:
        axes.set_xlim(scale.limits)


def _level_rows(effects: Sequence[Effect], distribution: Distribution | None) -> tuple[list[str], FloatArray, int]:
    """Each row's name, rows × effects, and how many of the last rows are no levels.

    Of many levels, those with equal effects share a row.
    """
    by_level = [dict(zip(map(str, effect.x), effect.y.tolist(), strict=True)) for effect in effects]
    levels = list(dict.fromkeys(level for found in by_level for level in found))
    values = {level: tuple(found.get(level, math.nan) for found in by_level) for level in levels}
    ordered = natural_order(levels)
    alike: dict[object, list[str]] = {}
    for level in ordered or sorted(levels, key=lambda level: -np.nansum(values[level])):
        alike.setdefault(level if ordered or len(levels) <= _MAX_UNMERGED_BARS else values[level], []).append(level)
    known = distribution or Distribution()
    rows: list[tuple[str, Sequence[float | None], float]] = [
        (
            shortened(first, 22) if not more else f"{shortened(first, 12)} and {len(more):,} more",
            values[first],
            sum(known.levels.get(level, 0.0) for level in (first, *more)),
        )
        for first, *more in alike.values()
    ]
    others = (OTHERS_TEXT, [effect.other for effect in effects], known.other)
    missing = (MISSING_TEXT, [effect.missing for effect in effects], known.missing)
    rest = [row for row in (others, missing) if any(value is not None for value in row[1])]
    names = [
        name + (f"  {percent(share, 0):\N{FIGURE SPACE}>4}" if distribution else "") for name, _, share in rows + rest
    ]
    return names, np.array([row[1] for row in rows + rest], dtype=float).reshape(-1, len(effects)), len(rest)


def _draw_bars(axes: "Axes", starts: FloatArray, sizes: FloatArray, thickness: float, colour: str) -> None:
    """As one outline, which is many times quicker to draw than a shape for each bar."""
    edges = np.column_stack([starts, starts + thickness]).ravel()
    lengths = np.column_stack([np.nan_to_num(sizes), np.zeros(len(sizes))]).ravel()
    is_large = len(edges) > _MAX_VECTOR_POINTS
    axes.fill_betweenx(edges, lengths, step="post", color=colour, linewidth=0, rasterized=is_large)


def _round_factors(low: float, high: float, count: int) -> list[float]:
    """At most about `count` factors, whose logarithms are evenly spread between the limits and include 0."""
    low, high = max(low, -700), min(high, 700)
    step = (high - low) / count
    if step < 0.4:
        from matplotlib.ticker import MaxNLocator

        factors = list(MaxNLocator(count, steps=[1, 2, 5, 10]).tick_values(math.exp(low), math.exp(high)))
    else:
        base = next((base for base in (2, 4) if step <= math.log(base)), 10 ** math.ceil(step / math.log(10)))
        powers = range(math.ceil(low / math.log(base)), math.floor(high / math.log(base)) + 1)
        factors = [float(base) ** power for power in powers]
    return [factor for factor in factors if factor > 0 and low <= math.log(factor) <= high]
