"""Choosing one output's table: fit a rich smooth model, prune it, and add the interactions that clearly pay."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from linfit.models.additive.candidates import candidate_effects
from linfit.models.additive.effects import Effect, is_interaction
from linfit.models.additive.interactions import RuleSearch
from linfit.models.additive.options import AdditiveOptions
from linfit.models.additive.posterior import Posterior, Task
from linfit.models.additive.pruning import is_noise, pruned, without_idle_columns
from linfit.models.base.arrays import FloatArray
from linfit.models.base.estimator import Problem
from linfit.models.base.families import Family
from linfit.models.sample import Sample

# With fewer units than this, their variance is too uncertain to go by.
_MIN_UNITS = 20
_NEARLY_THE_SAME = 1.05
_CLEAR_Z = 3.0
# Rounds of the rule search, before and after the curves are chosen again. The later rounds add little, and on
# many rows they take most of the time.
_ROUNDS, _ROUNDS_IF_LARGE, _LARGE = (10, 10), (6, 3), 10_000


@dataclass(frozen=True)
class ChosenEffects:
    effects: tuple[Effect, ...]
    ridge: float  # the penalty on the task's mean loss is ½·ridge·Σ coefᵀ·prior⁻¹·coef
    smoothing: float
    contradicted: frozenset[str]  # the monotone columns that the data clearly take the other way


class Selector:
    """Holds what the outputs of one model share: the sample, and which of its rows belong together."""

    def __init__(self, problem: Problem, sample: Sample, options: AdditiveOptions) -> None:
        self._problem, self._sample, self._options = problem, sample, options
        self._smoothing = None if options.smoothing == "auto" else options.smoothing
        units = replace(problem, time=None).units(sample.frame)
        self._units = units if units is not None and units.max() >= _MIN_UNITS else None

    def select(self, y: FloatArray, families: Sequence[Family]) -> list[ChosenEffects]:
        """A table for each loss. The later ones start from the first one's knots and rules, to be read side by side."""
        features, sample, options = self._problem.features, self._sample, self._options
        candidates = candidate_effects(features, sample, y, options)
        search = RuleSearch(self._problem, sample.frame, candidates, options)
        tasks = [Task(sample, y, family, self._units) for family in families]
        first = self._table(tasks[0], candidates, search)
        if len(tasks) == 1:
            return [first]
        alike = [
            *candidate_effects(features, sample, y, options, first.effects),
            *filter(is_interaction, first.effects),
        ]
        return [first, *(self._table(task, alike, search) for task in tasks[1:])]

    def _table(self, task: Task, candidates: Sequence[Effect], search: RuleSearch) -> ChosenEffects:
        first_rounds, last_rounds = _ROUNDS_IF_LARGE if len(task.y) > _LARGE else _ROUNDS
        rich = self._rich(task, candidates)
        if self._smoothing is None and is_noise(rich):
            fit = Posterior(rich.task, [effect for effect in rich.effects if effect.is_fixed], rich).fitted()
        else:
            fit = _shortened(rich, search)
        if not any(map(is_interaction, candidates)):
            fit = search.extended(fit, first_rounds)
            if rules := list(filter(is_interaction, fit.effects)):
                # With the rules there is less noise, and the curves have less to explain. So they are chosen again.
                rich = Posterior(fit.task, [*candidates, *rules], fit).smoothed(self._smoothing)
                fit = _shortened(search.extended(_shortened(rich, search), last_rounds), search)
        elif sum(map(is_interaction, candidates)) < search.most:
            fit = _shortened(search.extended(fit, last_rounds), search)
        # Only a pruned curve shows which of its knots crowd each other.
        fit = _shortened(fit, search)
        return ChosenEffects(
            tuple(without_idle_columns(fit)), fit.precision_to_penalty, rich.smoothing, _contradicted(rich)
        )

    def _rich(self, task: Task, candidates: Sequence[Effect]) -> Posterior:
        """The fit with every line. What a unit's rows share for nearly every column, as copies do, counts once."""
        if task.units is None or not candidates:
            return Posterior(task, candidates).smoothed(self._smoothing)
        # A fit that trusted every row could learn the units by heart, and its residuals would then not show them.
        worst = float(np.bincount(task.units)[task.units].mean())
        wary = Posterior(replace(task, redundancy=worst), candidates).smoothed(self._smoothing)
        redundancy = max(worst * float(np.quantile(wary.design_effects(), 0.25)), 1.0)
        if worst < _NEARLY_THE_SAME * redundancy:
            return wary
        return Posterior(replace(task, redundancy=redundancy), candidates).smoothed(self._smoothing)


def _contradicted(fit: Posterior) -> frozenset[str]:
    return frozenset(
        effect.column
        for effect, place in zip(fit.effects, fit.places, strict=True)
        if effect.sign * fit.coef[place].sum() < -_CLEAR_Z * np.sqrt(fit.covariance[place, place].sum())
    )


def _shortened(fit: Posterior, search: RuleSearch) -> Posterior:
    return Posterior(fit.task, pruned(fit, search.staying_price(fit), search.most), fit).fitted()
