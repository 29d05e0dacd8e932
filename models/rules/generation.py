"""Column generation: solve over the rules so far, price new ones by the gradient, and repeat."""

from dataclasses import dataclass

import numpy as np

from linfit.models.rules.objectives import ROUGH, Objective, Restricted
from linfit.models.rules.pool import Pool, Prices
from linfit.models.rules.pricing import Pricer

# Far beyond what anyone reads, and each round factors a matrix of this size.
MAX_RULES = 1000
# Trying every rule's neighbours finds far more than a beam does, and costs in proportion to the table. Past
# this many rules for each place in the beam, what it finds mostly fits noise, and the beam goes on alone.
_NEAR_RULES_PER_BEAM_PLACE = 30
_PROGRESS = 1e-9


@dataclass(frozen=True)
class Growth:
    solution: Restricted  # exact for its own pool
    rounds: int
    finished: bool  # the search found nothing more, as against running into a limit


def generate(pool: Pool, objective: Objective, prices: Prices, pricer: Pricer) -> Growth:
    """Start from the pool's terms and coefficients."""
    search, lowest = pricer.search, np.inf
    for rounds in range(1, search.max_rounds + 1):
        solution = objective.solve(pool, pool.costs(prices), ROUGH)
        # At a degenerate corner, rules must gather before they can move, and dropping them would cycle.
        pool = solution.pool.without_unused_rules() if solution.objective < lowest * (1 - _PROGRESS) else solution.pool
        lowest = min(lowest, solution.objective)
        if len(pool.rules) > MAX_RULES:
            break
        is_short = len(pool.rules) <= _NEAR_RULES_PER_BEAM_PLACE * search.beam_width
        larger = pricer.near(pool, solution.gradient, prices) if is_short else None
        if larger is None and not is_short and not solution.exact:
            larger = pricer.beam(pool, solution.gradient, prices)
        if larger is None:
            solution = solution if solution.exact else objective.solve(pool, pool.costs(prices))
            larger = pricer.beam(solution.pool, solution.gradient, prices)
        if larger is None:
            return Growth(solution, rounds, finished=True)
        pool = larger
    return Growth(objective.solve(pool, pool.costs(prices)), rounds, finished=False)
