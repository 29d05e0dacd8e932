"""Column generation: solve over the rules so far, price new ones by the gradient, and repeat."""

from dataclasses import dataclass

import numpy as np

from linfit.models.rules.objectives import ROUGH, Objective, Restricted
from linfit.models.rules.pool import Pool, Prices
from linfit.models.rules.pricing import Pricer

# Far beyond what anyone reads, and each round factors a matrix of this size.
MAX_TERMS = 1000
# Trying every rule's neighbours finds far more than a beam does, and costs in proportion to the table. Past
# this many rules for each place in the beam, what it finds mostly fits noise, and the beam goes on alone.
_NEAR_RULES_PER_BEAM_PLACE = 30


@dataclass(frozen=True)
class Growth:
    solution: Restricted
    rounds: int
    finished: bool  # the search found nothing more, as against running into a limit


def generate(pool: Pool, objective: Objective, prices: Prices, pricer: Pricer) -> Growth:
    """Start from the pool's terms and coefficients. The last solution is exact for its own pool."""
    search = pricer.search
    solution = objective.solve(pool, pool.costs(prices), ROUGH)
    for rounds in range(1, search.max_rounds + 1):
        size = np.count_nonzero(solution.pool.coef)
        if size > MAX_TERMS:
            break
        larger = (pricer.near if size <= _NEAR_RULES_PER_BEAM_PLACE * search.beam_width else pricer.beam)(
            solution, prices
        )
        if larger is None:
            solution = objective.solve(solution.pool, solution.pool.costs(prices))
            larger = pricer.beam(solution, prices)
        if larger is None:
            return Growth(solution, rounds, finished=True)
        solution = objective.solve(larger, larger.costs(prices), ROUGH)
    return Growth(objective.solve(solution.pool, solution.pool.costs(prices)), rounds, finished=False)
