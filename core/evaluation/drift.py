"""Each column's rows by the bands of training: how far the data has drifted, and totals within each band."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from linfit.model.predictor import Predictor
from linfit.models.base.arrays import FloatArray
from linfit.models.base.distribution import Distribution
from linfit.models.base.frame import Column, Frame, Kind
from linfit.models.base.terms import value_text
from linfit.models.group_rates import SMALL_GROUP
from linfit.text import MISSING_TEXT, OTHERS_TEXT, WORDS

# The usual reading of the population stability index.
MODERATE, LARGE = 0.1, 0.25
EXPECTED = "expected"  # of later dates, and of their months or weekdays: time passes
# An empty band would make the index infinite.
_LEAST_SHARE = 1e-4
_MAX_LEVEL_BANDS = 20
_Z_OF_CHANCE = 2.326  # the normal quantile at 0.99


class TrainingBands:
    """A column's deciles or levels in training, then for levels all others, and last the missing values."""

    def __init__(self, distribution: Distribution, kind: Kind, is_calendar_part: bool) -> None:
        self.is_date, self.is_calendar_part = kind == "date", is_calendar_part
        cuts, self._levels = distribution.deciles.cuts, list(distribution.levels)
        self._tops = np.array([*cuts, np.inf])[:, None]
        if kind == "categorical":
            shares = [*distribution.levels.values(), distribution.other]
            self.labels = [*self._levels, OTHERS_TEXT, MISSING_TEXT]
        else:
            shares = [*distribution.deciles.shares] or [0.0]
            self.labels = [*_band_labels(cuts, kind, distribution.whole), MISSING_TEXT]
        self.shares = np.array([*shares, distribution.missing])

    def totals(self, column: Column, weights: Sequence[FloatArray | None]) -> FloatArray:
        """Weights × bands. None counts the rows."""
        count, values = len(self.shares), column.values
        if column.kind == "categorical":
            bands = column.positions_in(self._levels, other=count - 2, missing=count - 1)
        elif len(weights) == 1 and weights[0] is None:
            # For so few cuts, comparing with each is several times faster than a search, and than a bincount.
            reached = np.bitwise_count(np.packbits(values <= self._tops, axis=1)).sum(axis=1)
            return np.diff([[0.0, *reached, len(values)]])
        else:
            bands = np.full(len(values), count - 1, np.uint8)
            for cut in self._tops:
                bands -= (values <= cut).view(np.uint8)
        bands = bands.astype(np.intp)
        return np.array([np.bincount(bands, own, count) for own in weights], float)

    def pools(self) -> np.ndarray:
        """A band for each band: many rare levels would drift by chance alone, so neighbours in size are pooled."""
        levels = len(self._levels)
        if levels <= _MAX_LEVEL_BANDS:
            return np.arange(len(self.shares))
        before = np.cumsum(self.shares[:levels]) - self.shares[:levels]
        return np.append((before * _MAX_LEVEL_BANDS).astype(np.intp), _MAX_LEVEL_BANDS + np.array([1, 2]))


def _band_labels(cuts: Sequence[float], kind: Kind, whole: bool) -> list[str]:
    words = WORDS[kind]
    if not (whole and cuts):
        return [words.band(*ends) for ends in pairwise(["", *(value_text(cut, kind) for cut in cuts), ""])]
    lasts, firsts = ([value_text(math.floor(cut) + step, kind) for cut in cuts] for step in (0, 1))
    middle = (" to ".join(dict.fromkeys(ends)) for ends in zip(firsts[:-1], lasts[1:], strict=True))
    return [f"{lasts[0]} or {words.less}", *middle, f"{firsts[-1]} or {words.more}"]


def training_bands(predictor: Predictor) -> dict[str, TrainingBands]:
    """For the columns in use. Empty if the model has no record of them."""
    found, roles = predictor.pooled.distributions, predictor.roles
    names = (name for name in predictor.used if name in found)
    return {name: TrainingBands(found[name], roles.features[name], name in roles.calendar) for name in names}


def band_totals(bands: Mapping[str, TrainingBands], frame: Frame, *weights: FloatArray | None) -> dict[str, FloatArray]:
    return {name: own.totals(frame[name], weights) for name, own in bands.items()}


def drift(bands: Mapping[str, TrainingBands], totals: Mapping[str, FloatArray], rows: int) -> list[dict[str, Any]]:
    """Each column's population stability index, largest first, with the band whose share changed most."""
    entries = [{"column": name, **_stability(bands[name], own[0], rows)} for name, own in totals.items() if own.any()]
    return sorted(entries, key=lambda entry: (entry["size"] == EXPECTED, -entry["psi"]))


def _stability(bands: TrainingBands, totals: FloatArray, rows: int) -> dict[str, Any]:
    shares = totals / totals.sum()
    before, now = (np.maximum(np.bincount(bands.pools(), own), _LEAST_SHARE) for own in (bands.shares, shares))
    psi = float((now - before) @ np.log(now / before))
    size = "small" if psi < MODERATE else "moderate" if psi <= LARGE else "large"
    most = int(np.abs(shares - bands.shares).argmax())
    has_moved_on = bands.is_calendar_part or (bands.is_date and most == len(shares) - 2)
    if size != "small" and has_moved_on and most < len(shares) - 1:
        size = EXPECTED
    elif size != "small" and (rows < SMALL_GROUP or _could_be_chance(before, now, rows)):
        size = "too few rows"
    change = {"band": bands.labels[most], "training": float(bands.shares[most]), "now": float(shares[most])}
    return {"psi": psi, "size": size, "largest_change": change}


def _could_be_chance(before: FloatArray, now: FloatArray, rows: int) -> bool:
    """Pearson's test at 1%, with the Wilson–Hilferty form of the χ² quantile."""
    spread = 2 / (9 * (freedom := max(int((before > _LEAST_SHARE).sum()) - 1, 1)))
    return bool(rows * ((now - before) ** 2 / before).sum() < freedom * (1 - spread + _Z_OF_CHANCE * spread**0.5) ** 3)
