"""Rules over two or three columns that explain what the curves leave over.

Histograms of the loss's slopes nominate the pairs whose 2 × 2 table is least additive. Each nominee is then judged by
its score test against the whole table, with a variance that a few wild rows cannot fool.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, product

import numpy as np

from linfit.models.additive.effects import Bands, Effect, Groups, Lines, Rule, is_interaction
from linfit.models.additive.options import AdditiveOptions
from linfit.models.additive.posterior import Posterior
from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.encoder import Encoder
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import Column, Frame
from linfit.models.base.terms import Condition, Term, term_text
from linfit.models.rules import binning
from linfit.models.rules.search import Histograms

AUTO_RULES = 30
# The z² that a rule must reach: about the largest that a search of this size finds in noise. It falls as more rules
# pass it, since where middling interactions abound a weaker one is likely to be real too.
_FIRST_PRICE, _LEAST_PRICE, _DISCOUNT = 21.0, 7.0, 45.0
# One rule counts for no more than this, so it takes several to lower the price.
_MAX_SURPLUS = 20.0
# A rule with this z² is in a class of its own, and says nothing about middling ones.
_OUTSTANDING = 80.0
# Of two rules that say the same, the one for fewer rows reads better, as an exception. It is this much cheaper.
_BREADTH = 0.1
_THIRD_CONDITION_PRICE = 3.0
# With many rows everything is significant, so a rule must also be this share of all that the table explains.
_RULE_SHARE = 3e-4
# A rule that is in the table stays while it is worth this share of the price.
_STAYING = 0.5
# The 2 × 2 table must show this share of the price, or the rule would only be mending one column's curve.
_NOMINATING = 0.6
_MAX_FIRST_PARENTS, _PAIRS, _EXTENDED_PAIRS = 160, 60, 30
_MIN_ROWS = 20
# Each condition must exclude this share of the rows that the others let through, or it only disguises a shorter rule.
_MIN_EXCLUDED = 0.12
_MAX_OVERLAP = 0.8
_MAX_TEXT = 65
_MAX_TESTED_LEVELS = 60
# Past this many rows × cuts, columns with more than a few cuts are tested at every second one.
_MAX_CELLS, _FEW_CUTS = 6_000_000, 24


class RuleSearch:
    """Conditions cut numbers only at the knots that their curves were offered, so they are as round as those."""

    def __init__(self, problem: Problem, frame: Frame, effects: Sequence[Effect], options: AdditiveOptions) -> None:
        self._options = options
        self.most = AUTO_RULES if options.interactions == "auto" else options.interactions
        cuts = {effect.column: _cuts(effect) for effect in effects if isinstance(effect, Lines | Bands)}
        is_large = frame.rows * sum(map(len, cuts.values())) > _MAX_CELLS
        self._knots = {name: k[1::2] if is_large and len(k) > _FEW_CUTS else k for name, k in cuts.items()}
        self._kinds = {feature.name: feature.kind for feature in problem.features}
        used = {effect.column for effect in effects if isinstance(effect, Lines | Bands | Groups)}
        features = [
            replace(f, levels=f.levels[:_MAX_TESTED_LEVELS]) if f.kind == "categorical" else replace(f, kind="number")
            for f in problem.features
            if f.name in used
        ]
        binned = frame.adding({name: _binned(frame[name], knots) for name, knots in self._knots.items()})
        coarse = replace(problem, source=binned, encoder=Encoder({f.name: f for f in features}), weight=None)
        self._conditions = binning.Conditions(coarse, features, {name: len(k) for name, k in self._knots.items()})
        self._bitsets = binning.RowBitsets(self._conditions, self._conditions.bins)
        self._tests = np.arange(1, self._conditions.count)
        self._worded: dict[int, Condition] = {}
        names = [self._condition(test).column for test in self._tests.tolist()]
        self._columns = np.append(-1, np.unique(names, return_inverse=True)[1])
        self._parents = self._tests[:: -(-len(self._tests) // _MAX_FIRST_PARENTS) or 1].tolist()
        self._found: dict[tuple[Condition, ...], binning.Rule] = {}
        self._surplus = 0.0  # of the rules' z² over the first price

    @cached_property
    def _histograms(self) -> Histograms:
        return Histograms(self._bitsets)

    def staying_price(self, fit: Posterior) -> float:
        return _STAYING * self._price(fit)

    def extended(self, fit: Posterior, rounds: int) -> Posterior:
        """The fit with more rules: up to twice as many as may stay, for pruning to choose among."""
        for _ in range(rounds):
            rules = [self._found[e.conditions] for e in fit.effects if isinstance(e, Rule) and is_interaction(e)]
            room = 2 * self.most - len(rules)
            if room <= 0 or not (nominees := self._nominees(fit, rules)):
                break
            if not (admitted := self._admitted(fit, nominees, rules, room)):
                break
            fit = Posterior(fit.task, [*fit.effects, *admitted], fit).fitted()
        return fit

    def _price(self, fit: Posterior) -> float:
        significant = _FIRST_PRICE - _DISCOUNT * np.log(max(self._surplus / _FIRST_PRICE, 1.0))
        return max(significant, _LEAST_PRICE, _RULE_SHARE * fit.explained)

    def _nominees(self, fit: Posterior, rules: Sequence[binning.Rule]) -> list[binning.Rule]:
        if not self._parents:
            return []
        least = _NOMINATING * self._price(fit)
        pairs = self._best_children(fit, [(test,) for test in self._parents])
        # The best partner of a coarse cut finds the fine one.
        partners = list(dict.fromkeys(test for _, _, test in pairs[: 2 * _PAIRS]))
        pairs = sorted({*pairs, *self._best_children(fit, [(t,) for t in partners if t not in self._parents])})
        self._parents = list(dict.fromkeys(t for _, (parent,), test in pairs[: 2 * _PAIRS] for t in (parent, test)))
        cells = [
            cell
            for minus_z2, (parent,), test in pairs[:_PAIRS]
            if -minus_z2 > least
            for cell in product(self._either_way(parent), self._either_way(test))
        ]
        parents = _distinct(cells[: 4 * _EXTENDED_PAIRS] + [pair for rule in rules for pair in combinations(rule, 2)])
        triples = [
            (*parent, condition)
            for minus_z2, parent, test in self._best_children(fit, parents)[:_PAIRS]
            if -minus_z2 > least
            for condition in self._either_way(test)
        ]
        return [rule for rule in _distinct(cells + triples) if self._is_allowed(rule)]

    def _either_way(self, test: int) -> tuple[int, int]:
        return test, test + self._conditions.count

    def _best_children(self, fit: Posterior, parents: Sequence[binning.Rule]) -> list[tuple[float, binning.Rule, int]]:
        """For each parent, the test that interacts with it most, after −z². The strongest come first."""
        if not parents:
            return []
        values = np.array([fit.slopes, fit.curvatures], dtype=np.float32)
        sums = self._histograms.sums([self._bitsets.of(rule) for rule in [(), *parents]], values)
        sums = sums[:, :, : self._conditions.count].astype(float)
        both, parent, test, whole = sums[:, 1:], sums[:, 1:, :1], sums[:, :1], sums[:, :1, :1]
        slopes, curvatures = np.stack([both, both - parent, both - test, whole - parent - test + both], axis=1)
        # A few rows' worth in each cell keeps an all but empty one from looking extreme.
        variances = 1 / (np.abs(curvatures) + 5 * fit.curvatures.mean())
        z2 = (slopes * variances).sum(axis=0) ** 2 / variances.sum(axis=0) / fit.dispersion
        if len(parents[0]) == 1:
            z2[self._columns[np.ravel(parents)][:, None] == self._columns] = 0.0
        z2[:, binning.ALWAYS] = -1.0
        return sorted(zip((-z2.max(axis=1)).tolist(), parents, z2.argmax(axis=1).tolist(), strict=True))

    def _is_allowed(self, rule: binning.Rule) -> bool:
        rows = self._bitsets.of(rule).bit_count()
        without_one = (self._bitsets.of(others).bit_count() for others in combinations(rule, len(rule) - 1))
        if not _MIN_ROWS <= rows <= (1 - _MIN_EXCLUDED) * min(without_one) or len(self._signs(rule)) > 1:
            return False
        return len(rule) == 2 or len(term_text(Term(0.0, tuple(map(self._condition, rule))), self._kinds)) <= _MAX_TEXT

    def _signs(self, rule: binning.Rule) -> set[int]:
        """Those that the rule's coefficient must have, for every monotone column in it to stay so."""
        if not self._options.monotone:
            return set()
        ways, conditions = {">": 1, "<=": -1}, map(self._condition, rule)
        return {ways.get(test.op, 0) * self._options.sign(test.column) for test in conditions} - {0}

    def _condition(self, number: int) -> Condition:
        if number not in self._worded:
            (test,) = self._conditions.describe((number,))
            value = float(self._knots[test.column][int(test.value)]) if isinstance(test.value, float) else test.value
            self._worded[number] = Condition(test.column, test.op, value)
        return self._worded[number]

    def _described(self, rule: binning.Rule) -> tuple[Condition, ...]:
        """In the order of the columns, and a lower bound before an upper one."""
        order = list(self._kinds)
        return tuple(sorted(map(self._condition, rule), key=lambda test: order.index(test.column)))

    def _admitted(
        self, fit: Posterior, nominees: Sequence[binning.Rule], rules: Sequence[binning.Rule], room: int
    ) -> list[Rule]:
        """Forward selection among the nominees, while they are worth their price and half as much as the first."""
        bitsets = [self._bitsets.of(rule) for rule in nominees]
        holds = binning.unpacked(self._bitsets.packed(bitsets), 0, len(fit.score)).view(bool)
        # A rule is expected to be about as large as one row's noise, but on a log scale no larger than 1.
        noise = fit.dispersion * fit.task.repeats.sum() / fit.curvatures.sum()
        prior = noise if fit.task.family.link == "identity" else min(noise, 1.0)
        tests, inflation = _ScoreTests(fit, holds, prior), np.full(len(nominees), np.nan)
        signs = np.array([sum(self._signs(rule)) for rule in nominees])
        extras = np.array([_THIRD_CONDITION_PRICE * (len(rule) - 2) for rule in nominees])
        prices = (self._price(fit) + extras) * (1 + _BREADTH * holds.mean(axis=1))
        taken, is_open = [self._bitsets.of(rule) for rule in rules], np.ones(len(nominees), dtype=bool)
        admitted: list[Rule] = []
        least = 1.0
        while len(admitted) < room:
            z2 = tests.z2() / np.fmax(inflation, 1.0)
            worth = z2 / prices * (is_open & (signs * tests.scores >= 0))
            if worth[best := worth.argmax()] < least:
                break
            if np.isnan(inflation[best]):
                inflation[best] = tests.inflation(int(best))
                continue
            is_open[best] = False
            conditions = self._described(nominees[best])
            is_copy = any(_overlap(bitsets[best], rows) > _MAX_OVERLAP for rows in taken)
            if is_copy or len({test.column for test in conditions}) < 2:
                continue
            least = max(least, worth[best] / 2)
            if z2[best] < _OUTSTANDING:
                self._surplus += np.clip(z2[best] - _FIRST_PRICE - extras[best], 0.0, _MAX_SURPLUS)
            self._found[conditions] = nominees[best]
            taken.append(bitsets[best])
            admitted.append(Rule(prior=np.array([[prior]]), sign=int(signs[best]), conditions=conditions))
            tests.add(int(best))
        return admitted


class _ScoreTests:
    """Of new columns with a prior variance, net of the table's columns and of those that have been `added`."""

    def __init__(self, fit: Posterior, holds: BoolArray, prior: float) -> None:
        fit.refresh()
        self._fit, self._columns, self._prior = fit, holds.astype(float), prior
        self._curvatures = fit.curvatures / fit.dispersion
        self._crossed = fit.X.transposed_times((self._columns * self._curvatures).T)
        self._projections = fit.covariance @ self._crossed
        self.scores = self._projections.T @ fit.gradient - self._columns @ fit.slopes / fit.dispersion
        self._variances = self._columns @ self._curvatures - (self._projections * self._crossed).sum(axis=0)
        self._factor = np.empty((0, len(holds)))

    def z2(self) -> FloatArray:
        return self.scores**2 / (np.maximum(self._variances, 0.0) + 1 / self._prior)

    def inflation(self, index: int) -> float:
        """How many times noisier than the model assumes the rows are that this column rests on."""
        fit = self._fit
        return fit.inflation(self._columns[index] - fit.X.times(self._projections[:, index]))

    def add(self, index: int) -> None:
        covariances = self._columns @ (self._columns[index] * self._curvatures)
        covariances -= self._projections[:, index] @ self._crossed + self._factor[:, index] @ self._factor
        deviation = np.sqrt(max(self._variances[index], 0.0) + 1 / self._prior)
        self._factor = np.vstack([self._factor, covariances / deviation])
        self.scores = self.scores - self._factor[-1] * (self.scores[index] / deviation)
        self._variances -= self._factor[-1] ** 2


def _overlap(first: int, second: int) -> float:
    """The rows in both bitsets, over the rows in either."""
    return (first & second).bit_count() / (first | second).bit_count()


def _cuts(curve: Lines | Bands) -> FloatArray:
    """Where a rule may cut the column. The user's knots for lines do not include the ends of the range."""
    if isinstance(curve, Bands):
        return curve.knots
    return curve.knots[1:-1] if curve.is_fixed else curve.knots[:-1]


def _binned(column: Column, knots: FloatArray) -> Column:
    """The number of knots below each value, so that `bin > k` is `value > knots[k]`."""
    return Column("number", np.where(column.missing(), np.nan, knots.searchsorted(column.values)))


def _distinct(rules: Sequence[Sequence[int]]) -> list[binning.Rule]:
    return list(dict.fromkeys(tuple(sorted(rule)) for rule in rules))
