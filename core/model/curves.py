"""A smoother's fit along each feature, with the other features at their median or most frequent level."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from linfit.model.effects import Effect
from linfit.models.base.frame import MISSING, Column, Frame
from linfit.models.base.terms import Fill, Fit
from linfit.models.lowess import smooth

# Points × features to fit in one call.
_MAX_CELLS = 2**22


def curves(fit: Fit, fill: Fill, points: int, names: Sequence[str]) -> list[Effect]:
    """For each of `names`: the fit at its levels, or at evenly spaced `points` across its range."""
    smoother = fit.smoother
    assert smoother is not None
    paths, typical = {}, {}
    for name, path, middle in _paths(smoother, points):
        paths[name], typical[name] = path, middle
    sizes = accumulate(len(paths[name].values) * len(paths) for name in names)
    blocks = groupby(zip(names, sizes, strict=True), key=lambda entry: entry[1] // _MAX_CELLS)
    return [
        effect for _, block in blocks for effect in _fitted(smoother, fill, [name for name, _ in block], paths, typical)
    ]


def _paths(smoother: Mapping[str, Any], points: int) -> Iterator[tuple[str, Column, float]]:
    """Each feature's name, the values to go through, and its value meanwhile in the others' curves."""
    numbers = smoother["numbers"]
    spans = zip(numbers.min(axis=1), numbers.max(axis=1), np.median(numbers, axis=1), strict=True)
    for feature in smoother["features"]:
        if feature["kind"] == "categorical":
            levels = tuple(feature["levels"])
            yield (
                feature["name"],
                Column("categorical", np.arange(len(levels), dtype=np.int32), levels),
                0 if levels else MISSING,
            )
        else:
            low, high, median = next(spans)
            yield feature["name"], Column(feature["kind"], np.unique(np.linspace(low, high, points))), median


def _fitted(
    smoother: Mapping[str, Any], fill: Fill, names: list[str], paths: dict[str, Column], typical: dict[str, float]
) -> Iterator[Effect]:
    """One call fits all the curves, end to end, since each call has to prepare the training rows."""
    bounds = [0, *accumulate(len(paths[name].values) for name in names)]
    rows = dict(zip(names, map(slice, bounds, bounds[1:]), strict=True))
    columns = {
        name: Column(path.kind, np.full(bounds[-1], typical[name], path.values.dtype), path.levels)
        for name, path in paths.items()
    }
    for name in names:
        columns[name].values[rows[name]] = paths[name].values
    values = smooth(smoother, Frame(columns, bounds[-1]), fill)
    for name in names:
        path, y = paths[name], values[rows[name]]
        x = path.levels if path.kind == "categorical" else path.values
        yield Effect(name, path.kind, x, y, importance=float(y.std()) if len(y) else 0.0)
