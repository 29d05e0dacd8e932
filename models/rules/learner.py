"""From a problem, its options and one task for each output, to a fit."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from linfit.models.errors import Note, counted, listed
from linfit.models.problem import Problem
from linfit.models.rules.encoding import Encoding
from linfit.models.rules.fitting import Fitter, Limit, Task
from linfit.models.rules.folds import Folds
from linfit.models.rules.generation import MAX_RULES, Growth
from linfit.models.rules.options import RuleOptions
from linfit.models.rules.pool import Pool, Prices
from linfit.models.rules.search import Search
from linfit.models.rules.tuning import DEBIAS_SHARES, Choice, choose
from linfit.models.terms import Fit, Link, Output

# Below this, a gain is the rounding error of its own sum.
_LEAST_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Units:
    """The target is centre + size × the cases' `y`, and the objective is `objective` × the mean loss of those."""

    centre: float = 0.0
    size: float = 1.0
    objective: float = 1.0


@dataclass(frozen=True)
class _Result:
    pool: Pool  # with the coefficients to save
    objective: float
    growth: Growth
    separated: bool


def encode(problem: Problem, options: RuleOptions, linear_only: Collection[str] | None) -> Encoding:
    """With `linear_only`, those features are the only linear terms, and only the others give conditions."""
    names = {feature.name for feature in problem.features}
    linear = names if linear_only is None else set(linear_only)
    binned = names - set(linear_only or ())
    return Encoding(problem, binned, linear if options.useOrd else (), options.numThresh, options.min_support)


class Learner:
    """Settles the prices once. Each `fit` starts from the last, so a fitter's objective may change in between."""

    def __init__(self, encoding: Encoding, tasks: Sequence[Task], options: RuleOptions, seed: int) -> None:
        self._encoding, self._tasks, self._options = encoding, tasks, options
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
        )
        limit = Limit(options.max_rules, encoding.linear_sizes)
        if options.lambda0 == "auto":
            shares = DEBIAS_SHARES if options.debias is True else (float(options.debias),)
            self._choice = choose(Folds(tasks, search, shares, seed), limit, search.near_limit(len(tasks[0].rows)))
        else:
            self._choice = Choice(Prices(options.lambda0, options.lambda1), float(options.debias), limit)
        self.fitters = [Fitter(task.rows, task.objective, search) for task in tasks]
        self.pools: list[Pool] = []  # of the last fit

    def fit(self, link: Link, units: Units) -> Fit:
        choice, results = self._choice, list(map(self._fit_output, self._tasks, self.fitters))
        self.pools = [result.pool for result in results]
        chosen = {
            "lambda0": choice.prices.rule,
            "lambda1": choice.prices.condition,
            "debias": choice.debias,
            "max_rules": choice.limit.terms,
        }
        return Fit(
            outputs=tuple(
                Output(task.name, self._encoding.terms(pool, units.centre, units.size))
                for task, pool in zip(self._tasks, self.pools, strict=True)
            ),
            link=link,
            objective=units.objective * sum(result.objective for result in results),
            gap=None,
            notes=self._notes(results),
            iterations=max(result.growth.rounds for result in results),
            chosen=chosen if choice.path else {},
            path=choice.path,
        )

    def _fit_output(self, task: Task, fitter: Fitter) -> _Result:
        prices, debias = self._choice.prices, self._choice.debias
        growth = fitter.grow(prices)
        selected = fitter.select(growth.solution, prices, self._choice.limit)
        refitted = fitter.refit(selected, prices) if debias else selected
        # A fairness bound holds at both ends, and so all the way between.
        pool = selected.pool.with_coef((1 - debias) * selected.pool.coef + debias * refitted.pool.coef)
        objective = selected.objective
        if task.objective.averages_target:
            # Merging took away the targets' spread within each case.
            objective += max(0.0, float(task.rows.shares @ task.rows.y**2 - pool.cases.shares @ pool.cases.y**2))
        pool = pool.keeping(pool.in_use())
        return _Result(pool, float(objective * task.objective.scale), growth, refitted.separated)

    def _notes(self, results: Sequence[_Result]) -> tuple[Note, ...]:
        """Each note once, and with several outputs, the names of those that it is about."""
        names: dict[Note, list[str]] = {}
        for task, result in zip(self._tasks, results, strict=True):
            for note in self._notes_on(result):
                names.setdefault(note, []).append(task.name)
        if len(results) == 1:
            return tuple(names)
        return tuple(replace(note, text=f"For {listed(about)}: {note.text}") for note, about in names.items())

    def _notes_on(self, result: _Result) -> Iterator[Note]:
        if len(result.pool.coef) == 1:
            remedy = "No table did better in cross-validation." if self._choice.path else "Lower lambda0 and lambda1."
            yield Note(f"No term was kept, so the prediction is a constant. {remedy}", warning=True)
        if not result.growth.finished and result.growth.rounds == self._options.iterMax:
            yield Note(f"The search stopped after {counted(result.growth.rounds, 'round')}. Raise iterMax to go on.")
        elif not result.growth.finished:
            yield Note(f"The search stopped at its limit of {MAX_RULES:,} rules. Raise lambda0.", warning=True)
        if result.separated:
            yield Note("Some rules separate the classes, so the refit keeps 1% of the penalty to stay finite.")
