"""Two searches for rules whose rows' gradient adds up to more than the rule costs.

A rule's gain is |Σ gradient over its rows| − its cost. Any rule with a gain would lower the objective.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.rules.binning import ALWAYS, RowBitsets, Rule, unpacked
from linfit.models.rules.pool import PenaltyWeights

_BLOCK_CELLS = 2**18
_MIN_BLOCK_ROWS = 512
# Adding a row to its bin costs about as much as ten cells of a matrix product.
_MIN_TESTS_BY_BIN, _MIN_CELLS_BY_BIN, _ROWS_BY_BIN = 16, 2**21, 2048
_MANY_BITSETS = 20
_BITS = (1 << np.arange(8, dtype=np.uint8))[:, None]
_LEAST_UNIT = 1e-14  # the gradient of a perfect fit is rounding noise, and becomes zero


def whole_numbers(values: FloatArray) -> tuple[FloatArray, float]:
    """The values in single precision, counted in a unit that is returned too.

    They are whole numbers whose sizes add up to less than 2²⁴, so every sum of them is exact. Rules that
    hold on the same rows then tie exactly, whatever the BLAS, and noise in the last digits changes nothing.
    """
    unit = max(float(np.abs(values).sum()) / (2**24 - len(values)), _LEAST_UNIT)
    return np.rint(values / unit).astype(np.float32), unit


class Histograms:
    """Over every test, or a rising `shortlist` of them. `conditions` are the numbers of those and of their opposites.

    A matrix product with the tests' indicators gives the sums, and that matrix is kept unless it would be `used_once`.
    Columns with many tests are added up by bin instead, if that repays importing SciPy over about this many `fits`.
    """

    def __init__(
        self, bitsets: RowBitsets, shortlist: IntArray | None = None, used_once: bool = False, fits: int = 1
    ) -> None:
        self.bitsets, conditions = bitsets, bitsets.conditions
        tests = np.arange(conditions.count) if shortlist is None else shortlist
        self.conditions: list[int] = np.concatenate([tests, tests + conditions.count]).tolist()
        self._whole = tests.searchsorted(conditions.whole[tests])
        features = conditions.ranges[0, tests]
        by_bin = np.bincount(features)[features] >= _MIN_TESTS_BY_BIN
        by_bin &= by_bin.sum() * bitsets.rows * fits >= _MIN_CELLS_BY_BIN
        self._by_bin = _BinSums(bitsets, tests[by_bin]) if by_bin.any() else None
        self._dense, self._order = tests[~by_bin], by_bin.argsort(kind="stable").argsort()
        self._kept = None if used_once else self._indicators(self._dense)

    def narrowed(self, merits: FloatArray, count: int) -> "Histograms":
        """Over the `count` tests with the highest merit, which is given for each of `conditions`."""
        best = np.take(self.conditions, (-merits.reshape(2, -1).max(axis=0)).argsort(kind="stable")[:count])
        return Histograms(self.bitsets, np.unique([ALWAYS, *best, *self.bitsets.conditions.whole[best]]))

    def sums(self, bitsets: Sequence[int], values: FloatArray) -> FloatArray:
        """Vectors × bitsets × conditions, for the vectors × rows in `values`."""
        packed = self.bitsets.packed(bitsets)
        tests = (
            self._dense_sums(packed, values)
            if len(self._dense)
            else np.empty((len(values) * len(packed), 0), np.float32)
        )
        if self._by_bin:
            tests = np.concatenate([tests, self._by_bin.sums(packed, values)], axis=1).take(self._order, axis=1)
        opposites = tests.take(self._whole, axis=1) - tests
        return np.concatenate([tests, opposites], axis=1).reshape(len(values), len(bitsets), -1)

    def _indicators(self, tests: IntArray) -> FloatArray:
        return self.bitsets.conditions.indicators(self.bitsets.bins, tests).astype(np.float32)

    def _dense_sums(self, packed: IntArray, values: FloatArray) -> FloatArray:
        """By blocks that fit in the cache: of rows, or of the indicators if they have to be made."""
        rows, count, kept = self.bitsets.rows, len(values) * len(packed), self._kept

        def masked(start: int, stop: int) -> FloatArray:
            return (unpacked(packed, start, stop) * values[:, None, start:stop]).reshape(count, -1)

        if kept is None:
            whole, blocks = masked(0, rows), np.array_split(self._dense, 1 + len(self._dense) * rows // _BLOCK_CELLS)
            return np.concatenate([self._indicators(tests) @ whole.T for tests in blocks]).T
        step = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // count // 8 * 8)
        sums = masked(0, min(step, rows)) @ kept[:, :step].T
        for start in range(step, rows, step):
            sums += masked(start, min(start + step, rows)) @ kept[:, start : start + step].T
        return sums


class _BinSums:
    """Sums over tests, from a histogram of each of their features: a product with the sparse matrix of bins × rows."""

    def __init__(self, bitsets: RowBitsets, tests: IntArray) -> None:
        from scipy.sparse import csc_array

        of_test, firsts, lasts = bitsets.conditions.ranges[:, tests].astype(np.int32)
        features, place = np.unique(of_test, return_inverse=True)
        bins = bitsets.bins[features]
        widths = bins.max(axis=1).astype(np.int32) + 1
        offsets = widths.cumsum(dtype=np.int32) - widths
        self._starts, self._stops = (offsets[place] + np.minimum(end, widths[place]) for end in (firsts, lasts + 1))
        self._blocks = []
        for start in range(0, bitsets.rows, _ROWS_BY_BIN):
            cells = (bins[:, start : start + _ROWS_BY_BIN].T + offsets).ravel()
            starts = np.arange(0, len(cells) + 1, len(features), dtype=np.int32)
            self._blocks.append(
                csc_array((np.ones(len(cells), np.float32), cells, starts), (widths.sum(), len(starts) - 1))
            )

    def sums(self, packed: IntArray, values: FloatArray) -> FloatArray:
        histogram = np.zeros((self._blocks[0].shape[0] + 1, len(values) * len(packed)))
        for number, block in enumerate(self._blocks):
            start, stop = number * _ROWS_BY_BIN, number * _ROWS_BY_BIN + block.shape[1]
            masked = np.multiply(_by_row(packed, start, stop)[:, None], values.T[start:stop, :, None], order="C")
            histogram[1:] += block @ masked.reshape(stop - start, -1)
        histogram.cumsum(axis=0, out=histogram)
        return (histogram[self._stops] - histogram[self._starts]).T.astype(np.float32)


def _by_row(packed: IntArray, start: int, stop: int) -> np.ndarray:
    """`unpacked`, transposed. For many bitsets it is three times as quick to transpose the bytes first."""
    if len(packed) < _MANY_BITSETS:
        return unpacked(packed, start, stop).T
    bits = packed[:, start // 8 : (stop + 7) // 8].T.copy()[:, None] & _BITS
    return (bits != 0).reshape(-1, len(packed))[: stop - start]


# Parents priced together, which bounds the memory of a wide search.
_BATCH = 128
_NEAR_RULES_PER_BEAM_PLACE = 30
_ROWS_PER_RULE = 30
# Candidates enough to choose from, for each rule that a round may add.
_PLENTY = 1.5
# Rules in the pool all gain nothing, but for this much rounding, which must not look like progress to the beam.
_TIE = 1e-5

Candidate = tuple[float, Rule]  # with its gain


@dataclass(frozen=True)
class Search:
    """How widely to look, and which rules are allowed."""

    rules_per_round: int
    beam_width: int
    bound_weight: float
    stop_early: bool
    max_rounds: int
    tolerance: float
    max_conditions: int
    min_support: float
    max_rules: int | None
    relative_tolerance: float = 0.0  # a further floor on a rule's gain, as a share of lambda0
    least_progress: float = 0.0  # a round has stalled if it adds less than this share to what the rules have gained
    fits: int = 1  # roughly how many the run makes with this search

    def near_limit(self, rows: int) -> int:
        """The longest table whose neighbours are tried. Past it, the beam goes on alone.

        Trying them finds far more than a beam does, and at low penalties would fit the noise with many hundreds of
        rules. So it is rationed by the beam's width; or, where there are the rows for it, to twice a limit that
        the table will be cut down to.
        """
        return max(_NEAR_RULES_PER_BEAM_PLACE * self.beam_width, min(2 * (self.max_rules or 0), rows // _ROWS_PER_RULE))


class Gains:
    """The gains of rules under one gradient. Inside, sums and costs are counted in the gradient's `unit`."""

    def __init__(
        self, search: Search, histograms: Histograms, gradient: FloatArray, shares: FloatArray, penalty: PenaltyWeights
    ) -> None:
        self._search, self._histograms, self._bitsets = search, histograms, histograms.bitsets
        self._values, self._unit = whole_numbers(gradient)
        self._penalty = penalty.times(1 / self._unit)
        self._shares = whole_numbers(shares) if search.min_support else None

    def narrow(self, scouts: Sequence[Rule], count: int, least: float) -> list[Candidate]:
        """From now on try only the `count` tests that do best under the scouts, whose own children are returned."""
        sizes = self._sizes(scouts)
        found, _ = self._best_children(scouts, sizes, least)
        # The first scout is the empty rule, whose sums say most about every other parent's.
        merits = sizes[0] + sizes.mean(axis=0, dtype=float)
        self._histograms = self._histograms.narrowed(merits, count)
        return found

    def near(self, rules: Sequence[Rule], least: float, promise: dict[Rule, float] | None = None) -> list[Candidate]:
        """The given rules, the empty one first, with a condition added, dropped or swapped: those that gain `least`.

        A `promise` records what each parent's best child gained when last tried. With one, new parents go first,
        then the most promising, and the rest are left out once there are plenty of candidates.
        """
        search = self._search
        shorter = [rule[:place] + rule[place + 1 :] for rule in rules for place in range(len(rule))]
        parents = [rule for rule in dict.fromkeys([*rules, *shorter]) if len(rule) < search.max_conditions]
        if promise:
            parents[1:] = sorted(parents[1:], key=lambda rule: -promise.get(rule, np.inf))
        found: list[Candidate] = []
        for start in range(0, len(parents), _BATCH):
            batch = parents[start : start + _BATCH]
            children, gains = self._best_children(batch, self._sizes(batch), least)
            found += children
            if promise is not None:
                promise.update(zip(batch, gains, strict=True))
                if len(found) >= _PLENTY * search.rules_per_round:
                    break
        return found

    def beam(self, least: float) -> list[Candidate]:
        """From single conditions down, following the most promising rules of each length for each sign."""
        search, bitsets = self._search, self._bitsets
        parts = np.maximum(np.array([self._values, -self._values]), 0)
        level: list[tuple[int, Rule]] = [(bitsets[ALWAYS], ())]
        seen = {bitsets[ALWAYS]}, {bitsets[ALWAYS]}
        found: list[Candidate] = []
        previous, setbacks = -np.inf, 0
        for degree in range(1, search.max_conditions + 1):
            children, best, hopes = self._deepen(level, parts, degree, least)
            found += children
            # The bounds are loose, so a narrow beam would otherwise follow its rules long after they have peaked.
            previous, setbacks = best, setbacks + (best <= previous + _TIE)
            if setbacks >= max(2, search.beam_width - 1) or (found and search.stop_early):
                break
            chosen = (_unseen(sorted(hopes[side]), bitsets, seen[side], search.beam_width) for side in (0, 1))
            if not (level := list({bitset: rule for of_side in chosen for bitset, rule in of_side}.items())):
                break
        return found

    def _deepen(
        self, level: Sequence[tuple[int, Rule]], parts: FloatArray, degree: int, least: float
    ) -> tuple[list[Candidate], float, list[list[Candidate]]]:
        """The level's children that gain `least`, the highest gain, and for each sign the ranked ones to follow."""
        found: list[Candidate] = []
        hopes: list[list[Candidate]] = [[], []]
        best = -np.inf
        for start in range(0, len(level), _BATCH):
            bitsets, parents = zip(*level[start : start + _BATCH], strict=True)
            masses = self._sums(bitsets, parts)
            children, gains = self._best_children(parents, np.abs(masses[0] - masses[1]), least)
            found, best = found + children, max(best, *gains)
            if degree < self._search.max_conditions:
                for side, rank, rule in self._promising(parents, masses, degree, least):
                    hopes[side].append((rank, rule))
        return found, best, hopes

    def _sizes(self, parents: Sequence[Rule]) -> FloatArray:
        """Parents × conditions: the size of the gradient's sum over each child."""
        sums = self._sums(list(map(self._bitsets.of, parents)), self._values[None])[0]
        return np.abs(sums, out=sums)

    def _sums(self, bitsets: Sequence[int], values: FloatArray) -> FloatArray:
        """`Histograms.sums`, but 0 for the children that have too little support."""
        if self._shares is None:
            return self._histograms.sums(bitsets, values)
        shares, unit = self._shares
        sums = self._histograms.sums(bitsets, np.concatenate([values, shares[None]]))
        # Each row's share was rounded by up to half a unit. The exact test comes when a rule is admitted.
        return sums[:-1] * (sums[-1] >= self._search.min_support / unit - len(shares) / 2)

    def _best_children(
        self, parents: Sequence[Rule], sizes: FloatArray, least: float
    ) -> tuple[list[Candidate], list[float]]:
        """Those that gain `least`, and the highest gain under each parent.

        Each parent offers one child, since its others are mostly near copies; but the empty rule offers many.
        """
        unit, numbers = self._unit, self._histograms.conditions
        single, further = self._penalty.of(1), self._penalty.condition
        sizes[:, ALWAYS] += further  # that child is the parent itself, which is a condition cheaper
        places = sizes.argmax(axis=1).tolist()
        gains = [
            (sizes.item(row, places[row]) - single - further * len(parent)) * unit for row, parent in enumerate(parents)
        ]
        found = [
            (gain, parent if place == ALWAYS else (*parent, numbers[place]))
            for gain, parent, place in zip(gains, parents, places, strict=True)
            if gain > least
        ]
        if not parents[0] and gains[0] > least:
            gaining = (sizes[0] > single + least / unit).nonzero()[0].tolist()
            found += [((sizes.item(0, place) - single) * unit, (numbers[place],)) for place in gaining]
        return found, gains

    def _promising(
        self, parents: Sequence[Rule], masses: FloatArray, degree: int, least: float
    ) -> Iterable[tuple[int, float, Rule]]:
        """The leading children that further conditions could give a gain, each with its side and rank.

        `masses` holds the gradient's positive part and its negative part, each of which helps one side and opposes
        the other. At best, further conditions shed all the opposing mass and none of the helping. A condition
        that sheds less opposing mass than it costs is in no best rule.
        """
        opposing, penalty = masses[::-1], self._penalty
        hopeful = masses > penalty.of(degree + 1) + least / self._unit
        hopeful &= opposing < opposing[:, :, :1] - penalty.condition
        if not np.count_nonzero(hopeful):
            return ()
        ranks = np.where(hopeful, (1 - self._search.bound_weight) * opposing - masses, np.inf).reshape(2, -1)
        # The same rule comes from several parents, so more than a beam's width are needed.
        last = min(self._search.beam_width * (degree + 2), ranks.shape[1] - 1)
        cutoffs = np.minimum(np.partition(ranks, last)[:, last, None], 2.0**25)
        sides, places = (ranks <= cutoffs).nonzero()
        width, numbers = masses.shape[2], self._histograms.conditions
        rules = [(*parents[place // width], numbers[place % width]) for place in places.tolist()]
        return zip(sides.tolist(), ranks[sides, places].tolist(), rules, strict=True)


def _unseen(ranked: Iterable[Candidate], bitsets: RowBitsets, seen: set[int], count: int) -> list[tuple[int, Rule]]:
    """The first `count` rules whose bitsets are not in `seen`, with those bitsets, which are added to it."""
    chosen: list[tuple[int, Rule]] = []
    for _, rule in ranked:
        if (bitset := bitsets.of(rule)) not in seen:
            seen.add(bitset)
            chosen.append((bitset, rule))
            if len(chosen) == count:
                break
    return chosen
