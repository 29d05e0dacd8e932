"""Plots of predictions against what happened, from a sample of bounded size."""

from typing import TYPE_CHECKING

import numpy as np

from linfit.evaluation.metrics import Scored
from linfit.model.model import Model
from linfit.models.base.arrays import FloatArray
from linfit.reporting.figures import GUIDE_LINE, MAX_COLOURS, Panels, drawing, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SAMPLE_ROWS = 50_000
_DOTS = 5_000
_BINS = 10


class RowSample:
    """A uniform sample in random order: the rows that drew the lowest random numbers."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._held: FloatArray | None = None

    def add(self, scored: Scored) -> None:
        draws = self._random.random(len(scored.targets))
        rows = np.column_stack([draws, scored.targets, scored.weights, scored.model.values])
        if self._held is not None:
            is_full = len(self._held) == _SAMPLE_ROWS
            rows = np.concatenate([self._held, rows[draws < self._held[-1, 0]] if is_full else rows])
        self._held = rows[rows[:, 0].argsort()[:_SAMPLE_ROWS]]

    def columns(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The targets, weights and predictions."""
        assert self._held is not None
        rows = self._held[np.isfinite(self._held).all(axis=1)]
        return rows[:, 1], rows[:, 2], rows[:, 3:]


def diagnostic_plot(model: Model, sample: RowSample, rows: int) -> tuple[bytes, str]:
    """An SVG, and a caption for it. `rows` is how many the sample was drawn from."""
    targets, weights, predictions = sample.columns()
    classes, quantiles = model.roles.classes, model.predictor.quantiles
    with drawing([model.roles.target, *classes]):
        panels = Panels(2 + bool(quantiles))
        axes = panels.axes
        if classes:
            shown = [1] if len(classes) == 2 else list(range(len(classes)))[:MAX_COLOURS]
            for code in shown:
                _draw_calibration(axes[0], axes[1], predictions[:, code], targets == code, weights)
            panels.add_legend([classes[code] for code in shown], model.roles.target)
            caption = "Rows are binned by probability, equally many to a bin. On the diagonal, probabilities are right."
            caption += f" Only the first {MAX_COLOURS} classes are drawn." * (len(classes) > MAX_COLOURS)
        else:
            central = int(np.abs(np.subtract(quantiles or [0.5], 0.5)).argmin())
            _draw_residuals(axes[0], axes[1], model.columns[central], predictions[:, central], targets, weights)
            if quantiles:
                _draw_coverage(axes[2], quantiles, weights @ (targets[:, None] <= predictions) / weights.sum())
            caption = f"A residual is {shortened(model.roles.target, 60)} less {model.columns[central]}."
            caption += f" The dots are {_DOTS:,} random rows." * (rows > _DOTS)
        sampled = f" All is drawn from a random sample of {_SAMPLE_ROWS:,} of the {rows:,} rows."
        return panels.render("svg"), caption + sampled * (rows > _SAMPLE_ROWS)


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
    """The mean probability and the observed share in each bin that has rows. Equal probabilities share a bin."""
    edges = np.quantile(probabilities, np.linspace(0, 1, _BINS + 1)[1:-1])
    _, bins = np.unique(edges.searchsorted(probabilities), return_inverse=True)
    return np.array([np.bincount(bins, weights * v) for v in (probabilities, happened)]) / np.bincount(bins, weights)


def _draw_calibration(
    curve: "Axes", spread: "Axes", probabilities: FloatArray, happened: np.ndarray, weights: FloatArray
) -> None:
    curve.axline((0, 0), (1, 1), **GUIDE_LINE)
    curve.plot(*calibration_points(probabilities, happened, weights), "o-", markersize=4)
    curve.set(title="Calibration", xlabel="predicted probability", ylabel="observed share")
    spread.hist(probabilities, bins=25, range=(0, 1), weights=weights / weights.sum(), histtype="step", linewidth=1.5)
    spread.set(title="Spread of probabilities", xlabel="predicted probability", ylabel="share of rows")
