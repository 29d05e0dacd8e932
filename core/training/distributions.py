"""Measuring each feature's distribution: levels and missing values on all rows, and numbers on a sample."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from linfit.model.effects import additive_terms
from linfit.models.base.arrays import FloatArray, in_rising_order
from linfit.models.base.cuts import cut_between
from linfit.models.base.distribution import Bins, Distribution
from linfit.models.base.encoder import Feature
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import Frame, Kind
from linfit.models.base.terms import Fit, cut_values
from linfit.models.base.threads import thread_map

# A share is then within 0.007, and the sample adds about 0.0005 to a population stability index.
_SAMPLE_ROWS = 20_000
# For a fit with cut points, which is slower anyway, and whose table prints the shares between them.
_LARGER_SAMPLE_ROWS = 100_000
# To be round, a cut may stray from its decile by 0.02 of the rows.
_AROUND_DECILES = np.arange(1, 10)[:, None] / 10 + [-0.02, 0.02]
_HISTOGRAM_BINS = 32


@dataclass(frozen=True)
class Tally:
    """What one frame contributes."""

    weight: float
    counts: Mapping[str, Mapping[str | None, float]]  # by feature, the weight of each level; None is missing
    sample: Mapping[str, FloatArray]
    sample_weights: FloatArray | None


def tally(frame: Frame, problem: Problem, names: Collection[str], has_cuts: bool) -> Tally:
    weights = problem.weights(frame)
    rate = (_LARGER_SAMPLE_ROWS if has_cuts else _SAMPLE_ROWS) / problem.source.rows
    picks = _picks(frame.rows, rate, problem.seed)
    counts: dict[str, Mapping[str | None, float]] = {}
    sample = {}
    for name in names:
        column = frame[name]
        if column.kind == "categorical":
            sums = np.bincount(column.values + 1, weights, minlength=len(column.levels) + 1).tolist()
            counts[name] = {level: size for level, size in zip((None, *column.levels), sums, strict=True) if size}
            continue
        sample[name], counts[name] = column.values[picks], {}
        if problem.encoder.features[name].has_missing:
            missing = column.missing()
            counts[name] = {None: float(np.count_nonzero(missing) if weights is None else weights @ missing)}
    if weights is None:
        return Tally(frame.rows, counts, sample, None)
    return Tally(float(weights.sum()), counts, sample, weights[picks])


def _picks(rows: int, rate: float, seed: int) -> slice | np.ndarray:
    """One row at random from each stretch of 1 / rate. A fixed stride could fall in step with the rows' order."""
    if rate >= 1:
        return slice(None)
    count = math.ceil(rows * rate)
    picks = ((np.arange(count) + np.random.default_rng([seed, rows]).random(count)) / rate).astype(np.intp)
    return picks[picks < rows]


def level_shares(tallies: Sequence[Tally]) -> dict[str, dict[str | None, float]]:
    """By feature, the share of each level; None is missing."""
    total, shares = sum(part.weight for part in tallies), {}
    for name, first in tallies[0].counts.items():
        counts = dict(first)
        for part in tallies[1:]:
            counts |= {level: counts.get(level, 0) + size for level, size in part.counts[name].items()}
        shares[name] = {level: count / total for level, count in counts.items()}
    return shares


def distributions(
    tallies: Sequence[Tally], shares: Mapping[str, Mapping[str | None, float]], problem: Problem, fit: Fit
) -> dict[str, Distribution]:
    """Of the features that `shares` has."""
    sampled_weights = [part.sample_weights for part in tallies if part.sample_weights is not None]
    weights = np.concatenate(sampled_weights) if sampled_weights else None
    by_output = [additive_terms(output) for output in fit.outputs]

    def of_feature(name: str) -> Distribution:
        feature, rest = problem.encoder.features[name], dict(shares[name])
        missing = rest.pop(None, 0.0)
        if feature.kind == "categorical":
            levels = {level: rest.pop(level, 0.0) for level in feature.levels}
            return Distribution(missing, levels, sum(rest.values()))
        values = tallies[0].sample[name] if len(tallies) == 1 else np.concatenate([t.sample[name] for t in tallies])
        cuts = cut_values(term for terms in by_output for term in terms.get(name, ()))
        return _of_numbers(values, weights, feature, missing, cuts)

    each = thread_map if problem.source.rows >= _SAMPLE_ROWS else map
    return dict(zip(shares, each(of_feature, list(shares)), strict=True))


def _of_numbers(
    values: FloatArray, weights: FloatArray | None, feature: Feature, missing: float, term_cuts: Sequence[float]
) -> Distribution:
    ordered, weights = in_rising_order(values, weights)
    if not len(ordered):
        return Distribution(missing)
    # below[k] is the weight of the first k values.
    below = np.arange(len(ordered) + 1.0) if weights is None else np.append(0.0, weights.cumsum())
    total = float(below[-1])
    scale = (1 - missing) / total

    def bins(cuts: Sequence[float]) -> Bins:
        reach = below.take(ordered.searchsorted(cuts, side="right")).tolist() if cuts else ()
        return Bins(tuple(cuts), tuple([(end - start) * scale for start, end in pairwise([0.0, *reach, total])]))

    whole = ordered[len(ordered) // 2].is_integer() and bool((ordered == np.floor(ordered)).all())
    deciles, edges = _round_deciles(ordered, below, feature.kind), _even_edges(ordered, whole)
    return Distribution(missing, whole=whole, deciles=bins(deciles), histogram=bins(edges), pieces=bins(term_cuts))


def _round_deciles(ordered: FloatArray, below: FloatArray, kind: Kind) -> list[float]:
    """A value so common that it spans a decile gets a bin to itself, so that a move to either side of it shows."""
    spans = set()
    for low, high in set(map(tuple, ordered[below.searchsorted(_AROUND_DECILES * below[-1]) - 1].tolist())):
        if low < high:
            spans.add((low, high))
            continue
        first, after = ordered.searchsorted(low), ordered.searchsorted(low, side="right")
        spans |= {(float(ordered[k - 1]), float(ordered[k])) for k in (first, after) if 0 < k < len(ordered)}
    cuts = sorted({cut_between(low, high, kind) for low, high in spans})
    # Of cuts with no value between them, one will do.
    return list(dict(zip(ordered.searchsorted(cuts, side="right").tolist(), cuts, strict=True)).values())


def _even_edges(ordered: FloatArray, whole: bool) -> list[float]:
    """Bins of whole numbers each span equally many of them, or some would stand out for no reason."""
    low, high = float(ordered[0]), float(ordered[-1])
    if whole or low == high:
        span = math.ceil((high - low + 1) / _HISTOGRAM_BINS)
        return [low - 0.5 + k * span for k in range(math.ceil((high - low + 1) / span) + 1)]
    width = (high - low) / (_HISTOGRAM_BINS - 1)
    return [low + (k - 0.5) * width for k in range(_HISTOGRAM_BINS + 1)]
