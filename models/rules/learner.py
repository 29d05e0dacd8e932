"""From a problem, its options and one task for each output, to a fit in the user's units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from linfit.models.base.errors import Note, counted, listed
from linfit.models.base.families import Units
from linfit.models.base.terms import Fit, Output
from linfit.models.rules.encoding import Encoding
from linfit.models.rules.fitting import Fitter, Limit, Task
from linfit.models.rules.options import RuleOptions
from linfit.models.rules.pool import PenaltyWeights, Pool
from linfit.models.rules.pricing import MAX_RULES, Growth
from linfit.models.rules.search import Search
from linfit.models.rules.tuning import DEBIAS_SHARES, Choice, Folds, choose

# Below this, a gain is the rounding error of its own sum.
_LEAST_TOLERANCE = 1e-10


@dataclass(frozen=True)
class _Result:
    pool: Pool  # with the coefficients to save
    objective: float
    growth: Growth
    separated: bool


class Learner:
    """Settles the penalty weights once. Each `fit` starts from the last, so an objective may change in between."""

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
            self._choice = Choice(PenaltyWeights(options.lambda0, options.lambda1), float(options.debias), limit)
        self.fitters = [Fitter(task.rows, task.objective, search) for task in tasks]
        self.pools: list[Pool] = []  # of the last fit

    def fit(self, link: str, units: Units) -> Fit:
        choice, results = self._choice, list(map(self._fit_output, self._tasks, self.fitters))
        self.pools = [result.pool for result in results]
        chosen = {
            "lambda0": choice.penalty.rule,
            "lambda1": choice.penalty.condition,
            "debias": choice.debias,
            "max_rules": choice.limit.terms,
        }
        return Fit(
            outputs=tuple(
                Output(task.name, self._encoding.terms(pool, units.centre, units.size))
                for task, pool in zip(self._tasks, self.pools, strict=True)
            ),
            link=link,
            objective=units.loss * sum(result.objective for result in results),
            gap=None,
            notes=self._notes(results),
            iterations=max(result.growth.rounds for result in results),
            converged=all(result.growth.finished for result in results),
            chosen=chosen if choice.path else {},
            path=choice.path,
        )

    def _fit_output(self, task: Task, fitter: Fitter) -> _Result:
        penalty, debias = self._choice.penalty, self._choice.debias
        growth = fitter.grow(penalty)
        selected = fitter.select(growth.solution, penalty, self._choice.limit)
        refitted = fitter.refit(selected, penalty) if debias else selected
        # A fairness bound holds at both ends, and so all the way between.
        pool = selected.pool.with_coef((1 - debias) * selected.pool.coef + debias * refitted.pool.coef)
        objective = selected.objective
        if task.objective.averages_target:
            # Merging took away the targets' spread within each row.
            objective += max(0.0, float(task.rows.shares @ task.rows.y**2 - pool.data.shares @ pool.data.y**2))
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
