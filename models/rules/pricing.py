"""Column generation: solve over the rules so far, price new ones by the gradient, add the best, and repeat."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from operator import itemgetter

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.rules.binning import BinnedData, RowBitsets, Rule
from linfit.models.rules.objectives import ROUGH, Objective, Restricted
from linfit.models.rules.pool import Columns, PenaltyWeights, Pool
from linfit.models.rules.search import Candidate, Gains, Histograms, Search

# With more rows than this, rules are always sought on a sample, and then checked on all.
SAMPLE_SIZE = 2**15
_MIN_SAMPLE_SIZE = 2**11
_MAX_SAMPLE_CELLS = 2**25
# The noise of a typical rule's sum in a sample of n is about this much of Σ|gradient| / √n.
_NOISE = 0.3
# Rules near those in the pool are legion, and most gain a trifle. They must gain this share of lambda0.
_WORTHWHILE = 0.1
# Where there are several times this many tests, a few scouts try them all, and other rules only those that did best.
_SHORTLIST_PER_BEAM_PLACE = 100
_MIN_SHORTLISTS = 4
_SCOUTS = 3
# Each round has a new shortlist or sample, which nearly always shows some trifle. So the search ends when two rounds
# in a row lower the objective by less than this share.
_SHORTLIST_PROGRESS, _SAMPLE_PROGRESS = 3e-4, 1e-4
# Far beyond what anyone reads, and each round factors a matrix of this size.
MAX_RULES = 1000
_PROGRESS = 1e-6  # of the objective


@dataclass(frozen=True)
class Growth:
    solution: Restricted  # exact for its own pool
    rounds: int
    finished: bool  # the search found nothing more of note, as against running into a limit


def generate(pool: Pool, objective: Objective, penalty: PenaltyWeights, pricer: "Pricer") -> Growth:
    """Start from the pool's terms and coefficients."""
    search, previous, stalls = pricer.search, np.inf, 0
    data = pool.data
    constant = search.least_progress and data.shares @ objective.losses(
        data.y, np.full(len(data), objective.constant(data))
    )
    for rounds in range(1, search.max_rounds + 1):
        solution = objective.solve(pool, pool.costs(penalty), ROUGH)
        change = abs(solution.objective - previous)
        # At a degenerate corner, rules must gather before they can move, and dropping them would cycle.
        has_moved = change > _PROGRESS * solution.objective
        pool, previous = solution.pool.without_unused_rules() if has_moved else solution.pool, solution.objective
        if len(pool.rules) > MAX_RULES:
            break
        # The loss is scaled to about 1, and anything more comes from outliers that no rule will fit.
        size = min(solution.objective, 1.0)
        least = max(pricer.least_progress * size, search.least_progress * min(constant - solution.objective, size))
        stalls = stalls + 1 if change < least else 0
        if stalls == 2:
            return Growth(objective.solve(pool, pool.costs(penalty)), rounds, finished=True)
        larger = _quick_search(pool, solution, penalty, pricer)
        if larger is None:
            # Only an exact solution's gradient can show that nothing is left to find.
            solution = solution if solution.exact else objective.solve(pool, pool.costs(penalty))
            larger = pricer.beam(solution.pool, solution.gradient, penalty)
        if larger is None:
            return Growth(solution, rounds, finished=True)
        pool = larger
    return Growth(objective.solve(pool, pool.costs(penalty)), rounds, finished=False)


def _quick_search(pool: Pool, solution: Restricted, penalty: PenaltyWeights, pricer: "Pricer") -> Pool | None:
    """Among the neighbours of a short table. A long one gets the beam, unless the last search will do the same."""
    if len(pool.rules) <= pricer.near_limit:
        return pricer.near(pool, solution.gradient, penalty)
    return None if solution.exact else pricer.beam(pool, solution.gradient, penalty)


class Pricer:
    """Each search returns the pool with the rules that it found, or None if it found none."""

    def __init__(self, data: BinnedData, search: Search) -> None:
        self.data, self.search = data, search
        tests, shortlist = data.conditions.dense_count, _SHORTLIST_PER_BEAM_PLACE * search.beam_width
        self._shortlist = shortlist if tests > _MIN_SHORTLISTS * shortlist else None
        self._largest_sample = min(SAMPLE_SIZE, max(_MIN_SAMPLE_SIZE, _MAX_SAMPLE_CELLS // tests))
        # On a shortlist the beam finds less, and the neighbours make up for it.
        self.near_limit = search.near_limit(len(data)) * (2 if self._shortlist else 1)
        is_sampled = len(data) > self._largest_sample
        self.least_progress = _SHORTLIST_PROGRESS if self._shortlist else _SAMPLE_PROGRESS if is_sampled else 0.0
        # Trying every neighbour in every round finds slightly better rules, so it is done wherever it is cheap.
        is_dear = self._shortlist or len(data) > 2 * _MIN_SAMPLE_SIZE
        self._promise: dict[Rule, float] | None = {} if is_dear else None
        self._waiting: dict[Rule, float] = {}  # each rule's claim to be a scout

    def near(self, pool: Pool, gradient: FloatArray, penalty: PenaltyWeights) -> Pool | None:
        least, size = max(_WORTHWHILE * penalty.rule, self.search.tolerance), self._largest_sample
        if len(self.data) > 2 * _MIN_SAMPLE_SIZE:
            # A smaller sample will do if its noise is well below the gains that are sought.
            needed = max(_MIN_SAMPLE_SIZE, int((2 * _NOISE * np.abs(gradient).sum() / least) ** 2))
            size = min(size, needed) if 2 * needed < len(self.data) else size
        gains, noise = self._gains(gradient, penalty, size)
        least = max(least, noise)
        found = gains.narrow(self._scouts(pool), self._shortlist, least) if self._shortlist else []
        return self._admit(found + gains.near(pool.rules, least, self._promise), pool, gradient, penalty, noise)

    def beam(self, pool: Pool, gradient: FloatArray, penalty: PenaltyWeights) -> Pool | None:
        # Slopes that cancel under every rule would only loosen the beam's bounds.
        gains, noise = self._gains(self.data.netted(gradient), penalty, self._largest_sample)
        least = max(self.search.tolerance, self.search.relative_tolerance * penalty.rule, noise)
        found = gains.narrow(self._scouts(pool), self._shortlist, least) if self._shortlist else []
        return self._admit(found + gains.beam(least), pool, gradient, penalty, noise)

    def _scouts(self, pool: Pool) -> list[Rule]:
        """The empty rule and a few of the pool's, which take turns in proportion to their coefficients."""
        sizes = np.abs(pool.coef[pool.intercept :]).astype(np.float32).tolist()
        waiting = {
            rule: self._waiting.get(rule, 0.0) + size
            for rule, size in zip(pool.rules, sizes, strict=True)
            if 0 < len(rule) < self.search.max_conditions
        }
        scouts = nlargest(_SCOUTS, waiting, key=waiting.__getitem__)
        self._waiting = waiting | dict.fromkeys(scouts, 0.0)
        return [(), *scouts]

    @cached_property
    def _histograms(self) -> Histograms:
        return Histograms(self.data.bitsets, fits=self.search.fits)

    def _gains(self, gradient: FloatArray, penalty: PenaltyWeights, size: int) -> tuple[Gains, float]:
        """On at most `size` rows, with the noise of that sample. Chasing smaller gains would never end."""
        data = self.data
        if len(data) <= size:
            return Gains(self.search, self._histograms, gradient, data.shares, penalty), 0.0
        rows, inflation = _importance_sample(gradient, data.shares, size)
        bitsets = RowBitsets(data.conditions, data.bins.take(rows, axis=1))
        histograms = Histograms(bitsets, used_once=bool(self._shortlist), fits=self.search.fits)
        gains = Gains(self.search, histograms, gradient[rows] * inflation, data.shares[rows] * inflation, penalty)
        return gains, _NOISE * float(np.abs(gradient).sum()) * (1 / size - 1 / len(data)) ** 0.5

    def _admit(
        self, found: list[Candidate], pool: Pool, gradient: FloatArray, penalty: PenaltyWeights, noise: float
    ) -> Pool | None:
        """Add the best candidates that are new, and that gain and have enough support on all the rows."""
        search, data = self.search, self.data
        fresh = self._distinct(sorted(found, key=itemgetter(0), reverse=True), pool) if found else []
        if not fresh:
            return None
        estimates, rules, bitsets = zip(*fresh, strict=True)
        packed = data.bitsets.packed(bitsets)
        rounding = len(data) * float(np.abs(gradient).sum()) / 2**24
        if not noise and not search.min_support and min(estimates) > search.tolerance + rounding:
            return pool.adding(rules, bitsets, packed)
        columns = Columns(data, [], packed)
        gains = np.abs(columns.sums(gradient)) - [penalty.of(len(rule)) for rule in rules]
        passed = gains > max(search.tolerance, noise)
        if search.min_support:
            passed &= columns.sums(data.shares) >= search.min_support * (1 - 1e-12)
        kept = passed.nonzero()[0].tolist()
        return pool.adding([rules[k] for k in kept], [bitsets[k] for k in kept], packed[passed]) if kept else None

    def _distinct(self, ranked: Iterable[Candidate], pool: Pool) -> list[tuple[float, Rule, int]]:
        """The first rules that split the rows in a new or a cheaper way, in their shortest form, with their bitsets."""
        bitsets = self.data.bitsets
        degrees = {bitsets.split(bitset): len(rule) for rule, bitset in zip(pool.rules, pool.bitsets, strict=True)}
        fresh: dict[int, tuple[float, Rule, int]] = {}
        for gain, rule in ranked:
            bitset = bitsets.of(rule)
            split = bitsets.split(bitset)
            if len(rule) < degrees.get(split, len(rule) + 1):
                shortest = bitsets.without_redundancy(rule, bitset)
                fresh[split], degrees[split] = (gain, tuple(sorted(shortest)), bitset), len(shortest)
                if len(fresh) == self.search.rules_per_round:
                    break
        return list(fresh.values())


def _importance_sample(gradient: FloatArray, shares: FloatArray, size: int) -> tuple[IntArray, FloatArray]:
    """Rows drawn at even steps, mostly by the size of their gradient, and the factors that undo the draw."""
    expected = np.abs(gradient)
    expected *= 0.9 * size / (expected.sum() or 1.0)
    expected += 0.1 * size * shares
    # An irrational offset keeps the steps off the boundaries between rows that are equally likely.
    draws = np.diff(np.floor(expected.cumsum() + 0.5**0.5), prepend=0.0)
    rows = (draws > 0).nonzero()[0]
    return rows, draws[rows] / expected[rows]
