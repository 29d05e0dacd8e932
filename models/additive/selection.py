"""Choosing one output's table: fit a rich smooth model, prune it, and add the interactions that clearly pay."""

from dataclasses import dataclass

from linfit.models.additive.candidates import candidate_effects
from linfit.models.additive.effects import Effect, is_interaction
from linfit.models.additive.interactions import RuleSearch
from linfit.models.additive.options import AdditiveOptions
from linfit.models.additive.posterior import EXTRA_SHRINKAGE, Posterior, Task
from linfit.models.additive.pruning import is_noise, pruned, without_idle_columns
from linfit.models.base.estimator import Problem


@dataclass(frozen=True)
class Selection:
    effects: tuple[Effect, ...]
    ridge: float  # the penalty on the task's mean loss is ½·ridge·Σ coefᵀ·prior⁻¹·coef
    smoothing: float


def select(problem: Problem, task: Task, options: AdditiveOptions, like: Selection | None = None) -> Selection:
    """A table that is to be `like` another shares its knots, so that the two can be read side by side."""
    smoothing = None if options.smoothing == "auto" else options.smoothing
    candidates = finest = candidate_effects(problem.features, task.sample, task.y, options)
    if like is not None:
        candidates = candidate_effects(problem.features, task.sample, task.y, options, like.effects)

    def shortened(fit: Posterior, rule_price: float = 1.0, max_rules: int = 0) -> Posterior:
        return Posterior(task, pruned(fit, rule_price, max_rules), fit).fitted()

    rich = Posterior(task, candidates).smoothed(smoothing)
    if smoothing is None and is_noise(rich):
        fit = Posterior(task, [effect for effect in rich.effects if effect.is_fixed], rich).fitted()
    else:
        fit = shortened(rich)
    if options.interactions != 0 and len(candidates) > 1:
        search = RuleSearch(problem, task.sample.frame, finest, options)
        fit = search.extended(fit)
        if rules := [effect for effect in fit.effects if is_interaction(effect)]:
            # With the rules there is less noise and the curves have less to explain, so the knots are chosen again.
            rich = Posterior(task, [*candidates, *rules], fit).smoothed(smoothing)
            fit = search.extended(shortened(rich, search.staying_price(rich), search.most))
            fit = shortened(fit, search.staying_price(fit), search.most)
    return Selection(tuple(without_idle_columns(fit)), EXTRA_SHRINKAGE * fit.precision_to_penalty, rich.smoothing)
