"""Each column's effect before any line is dropped: a curve with many round knots, or every level on its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from linfit.models.additive.effects import Bands, Component, Effect, Groups, Lines, Rule
from linfit.models.additive.options import AdditiveOptions
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.cuts import cut_between
from linfit.models.base.encoder import MAX_LISTED_LEVELS, Feature
from linfit.models.base.frame import Kind
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Condition
from linfit.models.sample import Sample

# The search inverts a matrix with a row for every piece and level, so wide data gets fewer of each.
_MAX_PIECES, _MIN_PIECES, _PIECES_IN_ALL = 32, 5, 600
_MAX_BANDS, _FEW_PIECES = 20, 3
_LEVELS_IN_ALL = 1500
# Of more columns than this, only those are tried that have this z score on their own.
_MAX_COLUMNS, _ASSOCIATED = 200, 4.0
# However many rows share one value, it counts as this share of them when knots are spread.
_MAX_TIED_SHARE = 1 / 8
# Between these ranks lie the round numbers where the two tails start, in a column with this many values.
_TAILS, _MANY_VALUES = ((0.005, 0.015), (0.985, 0.995)), 50
_YEAR = 365.25
# A curve may stop this share of the range short of an end, to end on a round number.
_END_ROUNDING = 0.004
_MIN_BAND_SHARE = 0.01
# Prior variances, in units of that of a straight line over one standard deviation of its column.
_BENDS_VARIANCE, _MISSING_VARIANCE, _LEVEL_VARIANCE = 6.0, 9.0, 4.0
_MAX_PLAIN_LEVELS = 6


def candidate_effects(
    features: Sequence[Feature],
    sample: Sample,
    y: FloatArray,
    options: AdditiveOptions,
    like: Sequence[Effect] | None = None,
) -> list[Effect]:
    """Given a table to be `like`, curves are offered only its knots, or very few where it has no curve."""
    cuts = {feature.name: options.knots(feature) for feature in features if feature.name in (options.cuts or {})}
    if len(features) > _MAX_COLUMNS:
        scores = np.array([np.inf if f.name in cuts else _association(f, sample, y) for f in features])
        count = np.clip(np.count_nonzero(scores > _ASSOCIATED), 1, _MAX_COLUMNS)
        features = [features[j] for j in np.sort(np.argsort(-scores, kind="stable")[:count])]
    numeric = sum(feature.kind != "categorical" for feature in features)
    pieces = int(np.clip(_PIECES_IN_ALL // max(numeric, 1), max(_MIN_PIECES, options.max_pieces), _MAX_PIECES))
    if options.shape == "bands":
        pieces = min(pieces, max(_MAX_BANDS, options.max_pieces))
    if like is not None:
        pieces = _FEW_PIECES
        cuts = {effect.column: effect.knots for effect in like if isinstance(effect, Lines | Bands)} | cuts
    wide = sum(len(feature.levels) > MAX_LISTED_LEVELS for feature in features)
    levels = max(MAX_LISTED_LEVELS, _LEVELS_IN_ALL // max(wide, 1))
    effects: list[Effect] = []
    for feature in features:
        if feature.kind == "categorical":
            effects += _levels(feature, sample, levels)
        else:
            effects += _number(feature, sample, options, pieces, cuts.get(feature.name))
    return effects


def _association(feature: Feature, sample: Sample, y: FloatArray) -> float:
    """How far the target's variance between the column's levels or octiles is beyond chance, as a z score."""
    values = sample.frame[feature.name].values
    if feature.kind == "categorical":
        bins = values + 1
    else:
        bins = np.sort(values)[np.arange(1, 8) * len(values) // 8].searchsorted(values, side="right")
    weighted = sample.weights * (y - np.average(y, weights=sample.weights))
    sums, squares = np.bincount(bins, weighted), np.bincount(bins, weighted**2)
    freedom = int(np.count_nonzero(squares)) - 1
    return float(((sums[squares > 0] ** 2 / squares[squares > 0]).sum() - freedom) / np.sqrt(2 * max(freedom, 1)))


def _levels(feature: Feature, sample: Sample, most: int) -> Iterator[Effect]:
    column = sample.frame[feature.name]
    counts, least = column.level_counts(), 2 if len(feature.levels) > MAX_LISTED_LEVELS else 1
    levels = tuple(level for level in feature.levels[:most] if counts.get(level, 0) >= least)
    positions = column.positions_in(levels, len(levels), len(levels) + 1)
    shares = np.bincount(positions, sample.weights, len(levels) + 2) / sample.weights.sum()
    if not (width := int(np.count_nonzero(shares)) - 1):
        return
    # Levels vary independently about a common mean, so their differences from the first all share its part.
    covariance = _LEVEL_VARIANCE * (np.eye(width) + 1)
    yield Groups(
        column=feature.name,
        prior=covariance,
        components={"straight" if width < _MAX_PLAIN_LEVELS else "level": covariance},
        max_lines=MAX_LISTED_LEVELS - 1,
        levels=levels,
        groups=np.where(shares > 0, (shares > 0).cumsum() - 1, 0),
        shares=shares,
    )


def _number(
    feature: Feature, sample: Sample, options: AdditiveOptions, pieces: int, cuts: FloatArray | None
) -> Iterator[Effect]:
    values = sample.frame[feature.name].values
    present = ~np.isnan(values)
    if present.any() and not present.all():
        variance, is_missing = np.array([[_MISSING_VARIANCE]]), Condition(feature.name, "is missing")
        yield Rule(column=feature.name, prior=variance, components={"straight": variance}, conditions=(is_missing,))
    distinct, counts = np.unique(values[present], return_counts=True)
    if len(distinct) < 2:
        return
    mass = np.minimum(counts, _MAX_TIED_SHARE * counts.sum())
    ranks = mass.cumsum() - mass / 2
    ranks = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    curve: Lines | Bands
    if options.shape == "lines":
        edges = _line_knots(feature, distinct, ranks, pieces, cuts, cuts_tails=options.family().link == "log")
        continues = feature.kind == "date"
        max_lines = options.max_pieces + (not continues)
        curve = Lines(prior=np.eye(len(edges) - 1), knots=edges, continues=continues, max_lines=max_lines)
    else:
        knots = _band_edges(distinct, counts, ranks, pieces, feature.kind) if cuts is None else cuts
        if not len(knots):
            return
        # A step makes the rise from the middle of one band to the middle of the next.
        bounds = np.interp([-np.inf, *knots, np.inf], distinct, ranks)
        edges = np.interp((bounds[:-1] + bounds[1:]) / 2, ranks, distinct)
        curve = Bands(prior=np.eye(len(knots)), knots=knots, max_lines=options.max_pieces - 1)
    sign = options.sign(feature.name)
    components = _curve_prior(np.diff(edges) / values[present].std(), np.diff(np.interp(edges, distinct, ranks)), sign)
    curve = replace(
        curve, column=feature.name, components=components, sign=sign, is_fixed=feature.name in (options.cuts or {})
    )
    if feature.has_missing:
        basis = np.empty((curve.width, len(values)))
        curve.basis(sample.frame, Evaluator(sample.frame, {}), basis)
        curve = replace(curve, means=np.average(basis[:, present], axis=1, weights=sample.weights[present]))
    yield curve


def _curve_prior(lengths: FloatArray, spans: FloatArray, sign: int) -> dict[Component, FloatArray]:
    """A straight line, plus a random walk over the column's ranks, so that a curve bends where the rows are.

    Each piece has its length in standard deviations, and its span in ranks from 0 to 1.
    """
    if len(lengths) == 1:
        return {"straight": np.diag(np.maximum(lengths**2, 1e-4))}
    walk = _BENDS_VARIANCE * np.diag(np.maximum(spans, 1e-4))
    if sign:
        # The solvers bound the signs only of coefficients that are penalised one by one.
        return {"straight": 2 * walk}
    return {"straight": np.outer(lengths, lengths), "bend": walk}


def _round_knots(distinct: FloatArray, ranks: FloatArray, pieces: int, kind: Kind) -> FloatArray:
    """Evenly spread over the ranks, each the roundest number near its place. The highest value is never one."""
    lows = highs = np.arange(len(distinct))
    if len(distinct) > pieces + 1:
        places = (np.arange(1, pieces) + np.array([[-0.45], [0.45]])) / pieces
        lows, highs = np.rint(np.interp(places, ranks, lows)).astype(np.intp)

    def roundest(low: np.integer, high: np.integer) -> float:
        if low == high and _is_round(distinct[low]):
            return float(distinct[low])
        return cut_between(float(distinct[low]), float(distinct[np.maximum(high, low + 1)]), kind)

    return np.unique([roundest(low, high) for low, high in zip(lows, highs, strict=True) if low < len(distinct) - 1])


def _line_knots(
    feature: Feature, distinct: FloatArray, ranks: FloatArray, pieces: int, cuts: FloatArray | None, cuts_tails: bool
) -> FloatArray:
    """With the ends of the training range, or round numbers just inside them.

    Under a log link a slope that ran on through a long thin tail would explode, so `cuts_tails` ends it sooner.
    """
    low, high = feature.range or distinct[[0, -1]]
    if cuts is None:
        inner = _round_knots(distinct, ranks, pieces, feature.kind)
        if len(distinct) > _MANY_VALUES:
            # A long thin tail gets a knot where it starts, so that a slope need not run on to the furthest row.
            windows = np.interp(_TAILS, ranks, distinct).tolist()
            tails = np.array([cut_between(start, stop, feature.kind) for start, stop in windows])
            is_long = np.abs(tails - [low, high]) > np.ptp(tails) / 2
            inner = np.union1d(inner, tails[is_long])
            if cuts_tails and feature.kind == "number":
                low, high = np.where(is_long, tails, [low, high])
        # A date's last piece goes on into the future, so it must rest on enough of the past to even out seasons.
        last = np.clip(_YEAR, (high - low) / 5, (high - low) / 2) if feature.kind == "date" else 0.0
        cuts = inner[(distinct[1] <= inner) & (inner < high - last)]
    if feature.kind == "number":
        # Beside an outlier, a share of the range could pass over most rows. So the reach is measured on the others.
        reach = _END_ROUNDING * float(np.ptp(distinct[ranks.searchsorted([0.1, 0.9]) - np.array([1, 0])]))
        low, high = _round_end(low, low + reach), _round_end(high, high - reach)
    return np.array([low, *cuts[(low < cuts) & (cuts < high)], high])


def _round_end(end: float, inside: float) -> float:
    sign = 1 if end < inside else -1
    start, stop = sign * float(end), sign * float(inside)
    return end if _is_round(end) or start >= stop else sign * cut_between(start, stop, "number") + 0.0


def _band_edges(distinct: FloatArray, counts: IntArray, ranks: FloatArray, pieces: int, kind: Kind) -> FloatArray:
    knots = _round_knots(distinct, ranks, pieces, kind)
    below, firsts = np.unique(distinct.searchsorted(knots, side="right") - 1, return_index=True)
    shares = counts.cumsum()[below] / counts.sum()
    return knots[firsts][np.minimum(shares, 1 - shares) >= _MIN_BAND_SHARE * (len(distinct) > 2)]


def _is_round(value: float) -> bool:
    return float(f"{value:.3g}") == value or (abs(value) < 1e5 and value == round(value))
