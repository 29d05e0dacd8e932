"""Predictions against what happened: plots of a sample, and tables of all rows by band."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from linfit.evaluation.diagnostics import SAMPLE_ROWS, Comparison, Diagnostics, prediction_bands
from linfit.model.effects import natural_order
from linfit.model.model import Model
from linfit.model.predictor import Predictor
from linfit.models.base.arrays import FloatArray
from linfit.models.base.decisions import positive_of
from linfit.models.base.errors import counted
from linfit.reporting.figures import GUIDE_LINE, MAX_COLOURS, Panels, drawing, shortened
from linfit.text import TextTable, figure, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DOTS = 5_000
_BINS = 10
_MAX_COLUMNS, _MAX_LEVELS = 24, 15
_Z_OF_CHANCE = 2.58  # 1%, on two sides


@dataclass(frozen=True)
class DotTable(TextTable):
    dots: Sequence[tuple[int, int]] = ()  # for each row, its actual and expected value on a scale of 0 to 100


def comparison_tables(predictor: Predictor, diagnostics: Diagnostics) -> list[TextTable | str | list[TextTable]]:
    """Actual against expected, by decile of the prediction and by each column's bands."""
    if diagnostics.compared is None:
        return []
    roles = predictor.roles
    subject = f"the average {roles.target}{roles.per_exposure}"
    if roles.classes:
        subject = f"the share of rows that are {roles.classes[diagnostics.compared]}"
    text = f"In each band, {subject} (the dot) beside what the model expected (the ring)."
    is_mean = not {"pinball", "imbalanced_loss"} & set(predictor.family.metrics)
    if is_mean:
        text += " A * marks a difference that chance would seldom give."
    else:
        text += " This model does not aim at the average, so a steady difference is no fault."
    by_decile = diagnostics.by_decile()
    table = partial(_comparison_table, predictor, is_mean, _value_format(by_decile, bool(roles.classes)))
    columns = diagnostics.by_column()
    sizes = dict.fromkeys(columns, 0.0)
    for term in predictor.pooled.terms:
        sizes |= {name: sizes[name] + term.importance for name in term.columns if name in sizes}
    names = sorted(columns, key=lambda name: -sizes[name])[:_MAX_COLUMNS]
    tables = [table(name, _listed(columns[name], roles.features[name] == "categorical")) for name in names]
    rest = (
        f"{counted(len(columns) - len(names), 'less important column')} not shown." if len(columns) > len(names) else ""
    )
    if predictor.used and not columns:
        rest = "This model has no record of its columns' bands. Train it again to have a table for each."
    return [text, [table("Tenth, by prediction", by_decile), *tables], rest]


def _listed(found: Comparison, has_levels: bool) -> Comparison:
    """The largest levels in their order, with the rest among the others."""
    if not has_levels:
        return found
    *levels, others, missing = found.labels
    kept = natural_order(levels) if len(levels) <= 2 * _MAX_LEVELS + 1 else None
    kept = kept or sorted(levels[:_MAX_LEVELS])
    totals = found.totals[:, [*map(levels.index, kept), -2, -1]]
    totals[:, -2] += found.totals[:, len(kept) : -2].sum(axis=1)
    return Comparison([*kept, others, missing], totals)


def _value_format(deciles: Comparison, are_shares: bool) -> Callable[[float], str]:
    """For all the tables alike: enough decimals to tell the deciles apart."""
    if are_shares:
        return percent
    spread = float(np.ptp(deciles.totals[1:3] / deciles.totals[0]))
    if not 1e-6 < spread < 1e12:
        return figure
    decimals = max(0, 2 - math.floor(math.log10(spread * 3)))
    return lambda value: f"{value:,.{decimals}f}"


def _comparison_table(
    predictor: Predictor, marks_odd: bool, text: Callable[[float], str], name: str, found: Comparison
) -> DotTable:
    kept = np.flatnonzero((found.totals[0] > 0) & np.isfinite(found.totals).all(axis=0))
    weights, actual, expected, variance = found.totals[:, kept]
    roles = predictor.roles
    if not roles.classes and len(kept):
        # A small band with no events shows no variance of its own, so it is given at least its share of the whole.
        variance = np.fmax(variance, weights * variance.sum() / weights.sum())
    continuity = 0.5 if roles.classes and not roles.weight else 0.0  # counts go in whole steps
    is_odd = np.abs(actual - expected) > _Z_OF_CHANCE * np.sqrt(variance) + continuity
    means = np.array([actual, expected]) / weights
    low, high = means.min(initial=np.inf), means.max(initial=-np.inf)
    places = np.rint(100 * (means - low) / (high - low if high > low else 1)).astype(int)
    rows = [
        [
            found.labels[band] + (" *" if marks_odd and is_odd[k] else ""),
            f"{weights[k]:,.0f}" if weights[k] >= 10 or weights[k].is_integer() else figure(weights[k], 2),
            *map(text, means[:, k].tolist()),
        ]
        for k, band in enumerate(kept.tolist())
    ]
    headings = [name, "Exposure" if roles.exposure else "Weight" if roles.weight else "Rows", "Actual", "Expected"]
    return DotTable("", headings, rows, dots=list(zip(*places.tolist(), strict=True)))


def diagnostic_plot(model: Model, diagnostics: Diagnostics, rows: int) -> tuple[str, bytes, str]:
    """A heading, an SVG and a caption. `rows` is how many the sample was drawn from."""
    if model.predictor.pooled.link == "log":
        return "Lift", *_lift_plot(model, diagnostics.by_decile())
    targets, weights, predictions = (column.values for column in diagnostics.sample.frame().columns.values())
    finite = np.isfinite(predictions).all(axis=1)
    targets, weights, predictions = targets[finite], weights[finite], predictions[finite]
    classes, quantiles = model.roles.classes, model.predictor.quantiles
    with drawing([model.roles.target, *classes]):
        panels = Panels(2 + bool(quantiles))
        axes = panels.axes
        if classes:
            positive = positive_of(model.predictor.decision)
            shown = [positive] if len(classes) == 2 else list(range(len(classes)))[:MAX_COLOURS]
            for code in shown:
                _draw_calibration(axes[0], axes[1], predictions[:, code], targets == code, weights)
            panels.add_legend([classes[code] for code in shown], model.roles.target)
            caption = "Rows are binned by probability, equally many to a bin. On the diagonal, probabilities are right."
            if len(classes) > MAX_COLOURS:
                caption += f" Only the first {MAX_COLOURS} classes are drawn."
        else:
            central = int(np.abs(np.subtract(quantiles or [0.5], 0.5)).argmin())
            _draw_residuals(axes[0], axes[1], model.columns[central], predictions[:, central], targets, weights)
            if quantiles:
                _draw_coverage(axes[2], quantiles, weights @ (targets[:, None] <= predictions) / weights.sum())
            caption = f"A residual is {shortened(model.roles.target, 60)} less {model.columns[central]}."
            if rows > _DOTS:
                caption += f" The dots are {_DOTS:,} random rows."
        sampled = f" All is drawn from a random sample of {SAMPLE_ROWS:,} of the {rows:,} rows."
        heading = "Calibration" if classes else "Residuals"
        return heading, panels.render("svg"), caption + sampled * (rows > SAMPLE_ROWS)


def _lift_plot(model: Model, deciles: Comparison) -> tuple[bytes, str]:
    """Most counts and costs are 0, so their residuals show nothing."""
    roles = model.roles
    with drawing([roles.target]):
        panels = Panels(1)
        (axes,), (actual, expected) = panels.axes, deciles.totals[1:3] / deciles.totals[0]
        axes.plot(deciles.labels, actual, "o")
        axes.plot(deciles.labels, expected, "-")
        axes.set(xlabel="tenth, from the lowest predictions to the highest", ylabel=shortened(roles.target, 40))
        panels.add_legend(["actual", "expected"])
        caption = f"The average {roles.target}{roles.per_exposure}"
        return panels.render("svg"), f"{caption}. The steeper the dots rise, the better the model tells rows apart."


def _draw_residuals(
    scatter: "Axes", spread: "Axes", name: str, predicted: FloatArray, targets: FloatArray, weights: FloatArray
) -> None:
    residuals = targets - predicted
    opacity = 0.7 if len(residuals) < 500 else 0.25
    scatter.scatter(predicted[:_DOTS], residuals[:_DOTS], s=8, alpha=opacity, linewidths=0, rasterized=True)
    scatter.axhline(0, **GUIDE_LINE)
    scatter.set(title="Residuals against predictions", xlabel=name, ylabel="residual")
    # The range takes in 0, so that it has some width even where all residuals are alike.
    ends = residuals.min(initial=0.0), residuals.max(initial=0.0)
    spread.hist(residuals, bins=50, range=ends, weights=weights / weights.sum(), histtype="stepfilled")
    spread.axvline(0, **GUIDE_LINE)
    spread.set(title="Spread of residuals", xlabel="residual", ylabel="share of rows")
    for axes in (scatter, spread):
        axes.locator_params(axis="x", nbins=4)


def _draw_coverage(axes: "Axes", quantiles: tuple[float, ...], shares: FloatArray) -> None:
    axes.axline((0, 0), (1, 1), **GUIDE_LINE)
    axes.plot(quantiles, shares, "o")
    axes.set(title="Calibration", xlabel="quantile", ylabel="share of rows at or below it")


def calibration_points(probabilities: FloatArray, happened: np.ndarray, weights: FloatArray) -> FloatArray:
    """The mean probability and the observed share in each band."""
    totals = prediction_bands(weights * np.array([np.ones(len(weights)), happened, probabilities]), _BINS)
    return totals[[2, 1]] / totals[0]


def _draw_calibration(
    curve: "Axes", spread: "Axes", probabilities: FloatArray, happened: np.ndarray, weights: FloatArray
) -> None:
    curve.axline((0, 0), (1, 1), **GUIDE_LINE)
    curve.plot(*calibration_points(probabilities, happened, weights), "o-", markersize=4)
    curve.set(title="Calibration", xlabel="predicted probability", ylabel="observed share")
    spread.hist(probabilities, bins=25, range=(0, 1), weights=weights / weights.sum(), histtype="step", linewidth=1.5)
    spread.set(title="Spread of probabilities", xlabel="predicted probability", ylabel="share of rows")
