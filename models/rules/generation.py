"""Column generation: solve over the rules so far, price new ones by the gradient, and repeat."""

from dataclasses import dataclass

import numpy as np

from linfit.models.rules.objectives import ROUGH, Objective, Restricted
from linfit.models.rules.pool import Pool, Prices
from linfit.models.rules.pricing import Pricer

# Far beyond what anyone reads, and each round factors a matrix of this size.
MAX_RULES = 1000
_PROGRESS = 1e-6  # of the objective


@dataclass(frozen=True)
class Growth:
    solution: Restricted  # exact for its own pool
    rounds: int
    finished: bool  # the search found nothing more of note, as against running into a limit


def generate(pool: Pool, objective: Objective, prices: Prices, pricer: Pricer) -> Growth:
    """Start from the pool's terms and coefficients."""
    search, previous, stalls = pricer.search, np.inf, 0
    for rounds in range(1, search.max_rounds + 1):
        solution = objective.solve(pool, pool.costs(prices), ROUGH)
        change = abs(solution.objective - previous)
        # At a degenerate corner, rules must gather before they can move, and dropping them would cycle.
        has_moved = change > _PROGRESS * solution.objective
        pool, previous = solution.pool.without_unused_rules() if has_moved else solution.pool, solution.objective
        if len(pool.rules) > MAX_RULES:
            break
        # The loss is scaled to about 1, and anything more comes from outliers that no rule will fit.
        stalls = stalls + 1 if change < pricer.least_progress * min(solution.objective, 1.0) else 0
        if stalls == 2:
            return Growth(objective.solve(pool, pool.costs(prices)), rounds, finished=True)
        larger = _quick_search(pool, solution, prices, pricer)
        if larger is None:
            # Only an exact solution's gradient can show that nothing is left to find.
            solution = solution if solution.exact else objective.solve(pool, pool.costs(prices))
            larger = pricer.beam(solution.pool, solution.gradient, prices)
        if larger is None:
            return Growth(solution, rounds, finished=True)
        pool = larger
    return Growth(objective.solve(pool, pool.costs(prices)), rounds, finished=False)


def _quick_search(pool: Pool, solution: Restricted, prices: Prices, pricer: Pricer) -> Pool | None:
    """Among the neighbours of a short table. A long one gets the beam, unless the last search will do the same."""
    if len(pool.rules) <= pricer.near_limit:
        return pricer.near(pool, solution.gradient, prices)
    return None if solution.exact else pricer.beam(pool, solution.gradient, prices)
