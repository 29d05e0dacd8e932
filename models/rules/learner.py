"""From the user's columns to binned rows, through one fit for each output, and back to terms in the user's units."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.encoder import Feature
from linfit.models.base.errors import Note, counted, listed
from linfit.models.base.estimator import Problem
from linfit.models.base.families import Family, Units, about_mean
from linfit.models.base.frame import Frame
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Condition, Fit, Output, Term
from linfit.models.rules.binning import BinnedData, Conditions, Rule
from linfit.models.rules.fitting import Fitter, SizeLimit, Task, side_by_side
from linfit.models.rules.options import RuleOptions
from linfit.models.rules.pool import PenaltyWeights, Pool
from linfit.models.rules.pricing import MAX_RULES, Growth
from linfit.models.rules.search import Search
from linfit.models.rules.tuning import DEBIAS_SHARES, Choice, Folds, choose

# The standard deviation of a linear term, which is about that of a typical rule.
_LINEAR_SPREAD = 0.4


@dataclass(frozen=True)
class _Linear:
    """The term (value − mean)·factor, which is 0 for a missing value."""

    feature: Feature
    mean: float
    factor: float


class Encoding:
    """With `linear_only`, those features are the only linear terms, and only the others give conditions."""

    def __init__(self, problem: Problem, options: RuleOptions, linear_only: Collection[str] | None = None) -> None:
        names = {feature.name for feature in problem.features}
        binned = names - set(linear_only or ())
        linear = (names if linear_only is None else linear_only) if options.useOrd else ()
        frame, weights = problem.frame, problem.weights(problem.frame)
        self._problem, self._min_support = problem, options.min_support
        # A linear term needs the test for its column's missing values, even if the column gives no other condition.
        features = [f for f in problem.features if f.name in binned or (f.name in linear and f.has_missing)]
        self.conditions = Conditions(problem, features, dict.fromkeys(binned, options.numThresh))
        self.units = problem.units(frame) if options.lambda0 == "auto" else None
        self.weights = np.ones(frame.rows) if weights is None else weights
        offered = [feature for feature in problem.features if feature.name in linear and feature.kind != "categorical"]
        self._linear: list[_Linear] = []
        self._values = np.empty((len(offered), frame.rows))
        for feature in offered:
            self._offer(feature)
        # A linear term with missing values is saved as two.
        self.linear_sizes = [1 + term.feature.has_missing for term in self._linear]

    def _offer(self, feature: Feature) -> None:
        values, weights = self._problem.frame[feature.name].values, self.weights
        present = ~np.isnan(values) if feature.has_missing else slice(None)
        values, weights = values[present], weights[present]
        if not len(values) or values.min() == values.max() or weights.sum() < self._min_support * self.weights.sum():
            return
        mean, centred, size = about_mean(values, weights)
        deviation = float(np.sqrt(np.average(centred**2, weights=weights)))
        row = self._values[len(self._linear)]
        row[:] = 0.0
        row[present] = centred * (_LINEAR_SPREAD / deviation)
        self._linear.append(_Linear(feature, mean, _LINEAR_SPREAD / deviation / size))

    def binned(self, y: FloatArray, sensitive: FloatArray | None = None) -> BinnedData:
        """Shuffled, and not merged."""
        groups = np.empty((0, len(y))) if sensitive is None else sensitive
        linear = self._values[: len(self._linear)]
        return BinnedData(self.conditions, self.conditions.bins, linear, groups, y, self.weights, self.units).shuffled()

    def columns_of(self, pool: Pool) -> Callable[[Frame], FloatArray]:
        """For any rows, the pool's terms × rows, without the intercept. It holds no rows itself, so it can travel."""
        linear, rules = (
            [self._linear[index] for index in pool.linear],
            list(map(self.conditions.describe, pool.rules[1:])),
        )

        def columns(frame: Frame) -> FloatArray:
            evaluator, matrix = Evaluator(frame, {}), np.empty((len(linear) + len(rules), frame.rows))
            for row, term in zip(matrix, linear, strict=False):
                row[:] = np.nan_to_num((frame[term.feature.name].values - term.mean) * term.factor)
            for row, rule in zip(matrix[len(linear) :], rules, strict=True):
                row[:] = evaluator.holds(rule)
            return matrix

        return columns

    def terms(self, pool: Pool, units: Units, from_sample: bool = False) -> tuple[Term, ...]:
        """The pool's terms in the user's units."""
        coef, centre = (pool.coef * units.size).tolist(), units.centre
        table = _RuleTable(pool.data, self._min_support, centre, from_sample)
        linear = []
        for index, value in zip(pool.linear, coef, strict=False):
            term = self._linear[index]
            name, slope = term.feature.name, value * term.factor
            linear.append(Term(slope, ((Condition(name, "is not missing"),) if term.feature.has_missing else ()), name))
            table.add((self.conditions.presence[name],) if term.feature.has_missing else (), -slope * term.mean)
        for rule, value in zip(pool.rules, coef[pool.intercept :], strict=True):
            table.add(rule, value)
        intercept, *rules = [Term(value, self.conditions.describe(rule)) for rule, value in table.entries()]
        # What is left of the centre where the terms cancel it is rounding error.
        is_zero = abs(intercept.coefficient) < 1e-13 * abs(centre)
        return (Term(0.0) if is_zero else intercept, *linear, *rules)


class _RuleTable:
    """Rules and coefficients, the intercept first. A rule that splits the rows as an earlier one does joins it.

    Rules that agree on a sample may differ on other rows, so then only a rule's own repeats join it.
    """

    def __init__(self, data: BinnedData, min_support: float, intercept: float, is_sample: bool) -> None:
        self._data, self._min_support, self._is_sample = data, min_support, is_sample
        self._rules: dict[int | Rule, Rule] = {0: ()}
        self._coef: dict[int | Rule, float] = {0: intercept}

    def add(self, rule: Rule, coefficient: float) -> None:
        bitsets, plain = self._data.bitsets, self._plainest(rule)
        bitset = bitsets.of(rule)
        key = plain if self._is_sample and rule else bitsets.split(bitset)
        if bitsets.of(self._rules.setdefault(key, plain)) != bitset:
            self._coef[0] += coefficient
            coefficient = -coefficient
        self._coef[key] = self._coef.get(key, 0.0) + coefficient

    def _plainest(self, rule: Rule) -> Rule:
        """A lone condition and its complement say the same, so tables keep to `>`, `==` and `is missing`."""
        if len(rule) != 1 or (plain := self._data.conditions.plainest(rule[0])) == rule[0]:
            return rule
        if self._min_support and Pool.of(self._data, [], [(plain,)], np.zeros(1)).supports()[0] < self._min_support:
            return rule
        return (plain,)

    def entries(self) -> list[tuple[Rule, float]]:
        return list(zip(self._rules.values(), self._coef.values(), strict=True))


# Below this, a gain is the rounding error of its own sum.
_LEAST_TOLERANCE = 1e-10
# From this many rows, over all outputs, the fit that follows `auto` goes on from a fold's rules and stops a little
# early. A smaller one starts afresh, so that the chosen options give the very same table.
_MIN_ROWS_TO_RESUME, _RESUMED_PROGRESS = 30_000, 2e-4


@dataclass(frozen=True)
class Result:
    pool: Pool  # with the coefficients to save
    objective: float
    growth: Growth
    separated: bool


class Learner:
    """Settles the penalty weights once. Each `fit` starts from the last, so an objective may change in between."""

    def __init__(self, encoding: Encoding, tasks: Sequence[Task], options: RuleOptions, seed: int) -> None:
        self.encoding, self._tasks, self._options = encoding, tasks, options
        search = Search(
            rules_per_round=options.K,
            beam_width=options.B,
            bound_weight=options.wLB,
            stop_early=options.stopEarly,
            max_rounds=options.iterMax,
            tolerance=max(options.eps, _LEAST_TOLERANCE),
            max_conditions=options.max_conditions,
            min_support=options.min_support,
            max_rules=options.max_rules,
            fits=len(tasks) * (10 if options.lambda0 == "auto" else 1),
        )
        limit = SizeLimit(options.max_rules, encoding.linear_sizes)
        if options.lambda0 == "auto":
            shares = DEBIAS_SHARES if options.debias is True else (float(options.debias),)
            self.choice = choose(Folds(tasks, search, shares, seed), limit, search.near_limit(len(tasks[0].rows)))
        else:
            self.choice = Choice(PenaltyWeights(options.lambda0, options.lambda1), float(options.debias), limit)
        is_large = len(tasks) * len(tasks[0].rows) >= _MIN_ROWS_TO_RESUME
        if is_large and self.choice.starts:
            search = replace(search, least_progress=_RESUMED_PROGRESS)
        starts = zip_longest(tasks, self.choice.starts if is_large else ())
        self.fitters = [Fitter(task.rows, task.objective, search, start) for task, start in starts]
        self.results: list[Result] = []  # of the last fit

    def fit(self, link: str, units: Units) -> Fit:
        fits = [partial(self._fit_output, *pair) for pair in zip(self._tasks, self.fitters, strict=True)]
        self.results = side_by_side(fits, len(self._tasks[0].rows))
        return self.saved(self.results, link, units)

    def saved(self, results: Sequence[Result], link: str, units: Units, from_sample: bool = False) -> Fit:
        choice, notes = self.choice, self._notes(results)
        if from_sample:
            rows = len(self._tasks[0].rows)
            notes += (Note(f"The rules were found on a sample of {rows:,} rows, and their coefficients on all."),)
        chosen = {
            "lambda0": choice.penalty.rule,
            "lambda1": choice.penalty.condition,
            "debias": choice.debias,
            "max_rules": choice.limit.terms,
        }
        outputs = tuple(
            Output(task.name, self.encoding.terms(result.pool, units, from_sample))
            for task, result in zip(self._tasks, results, strict=True)
        )
        return Fit(
            outputs=outputs,
            link=link,
            objective=units.loss * sum(result.objective for result in results),
            gap=None,
            notes=notes,
            iterations=max(result.growth.rounds for result in results),
            converged=all(result.growth.finished for result in results),
            chosen=chosen if choice.path else {},
            path=choice.path_with(saved=sum(not term.is_intercept for output in outputs for term in output.terms)),
        )

    def _fit_output(self, task: Task, fitter: Fitter) -> Result:
        penalty, debias = self.choice.penalty, self.choice.debias
        growth = fitter.grow(penalty)
        selected = fitter.select(growth.solution, penalty, self.choice.limit)
        refitted = fitter.refit(selected, penalty) if debias else selected
        # A fairness bound holds at both ends, and so all the way between.
        pool = selected.pool.with_coef((1 - debias) * selected.pool.coef + debias * refitted.pool.coef)
        objective = selected.objective
        if len(pool.data) < len(task.rows) and task.objective.family.averages_target:
            # Merging took away the targets' spread within each row, which is the same whatever the scores.
            whole, merged = (
                rows.shares @ task.objective.losses(rows.y, np.zeros(len(rows))) for rows in (task.rows, pool.data)
            )
            objective += max(0.0, float(whole - merged))
        pool = pool.keeping(pool.in_use())
        return Result(pool, float(objective * task.objective.scale), growth, refitted.separated)

    def _notes(self, results: Sequence[Result]) -> tuple[Note, ...]:
        """Each note once, and with several outputs, the names of those that it is about."""
        names: dict[Note, list[str]] = {}
        for task, result in zip(self._tasks, results, strict=True):
            for note in self._notes_on(result, task.objective.family):
                names.setdefault(note, []).append(task.name)
        if len(results) == 1:
            return tuple(names)
        return tuple(replace(note, text=f"For {listed(about)}: {note.text}") for note, about in names.items())

    def _notes_on(self, result: Result, family: Family) -> Iterator[Note]:
        if len(result.pool.coef) == 1:
            remedy = "No table did better in cross-validation." if self.choice.path else "Lower lambda0 and lambda1."
            yield Note(f"No term was kept, so the prediction is a constant. {remedy}", warning=True)
        if not result.growth.finished and result.growth.rounds == self._options.iterMax:
            yield Note(f"The search stopped after {counted(result.growth.rounds, 'round')}. Raise iterMax to go on.")
        elif not result.growth.finished:
            yield Note(f"The search stopped at its limit of {MAX_RULES:,} rules. Raise lambda0.", warning=True)
        if result.separated:
            yield Note(f"Some rules {family.no_minimum}, so the refit keeps 1% of the penalty to stay finite.")
