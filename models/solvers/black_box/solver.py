"""Which runs of SciPy to make, and when to believe them.

SciPy's methods stop short on unscaled problems and report success. So each run gets variables and an objective of
unit size, and an answer counts only once a second run, started some way off, ends at the same value.
"""

import numpy as np

from linfit.models.errors import SolverError
from linfit.models.solvers.black_box.search import BlackBox, Run, Search, size_of
from linfit.models.solvers.rows import Rows
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution

_MAX_RUNS = 12
# SLSQP keeps a whole Hessian, and so gets past the corners of losses at which the other methods halt.
_RUNS_BEFORE_SLSQP = 3
_BOTTOMLESS = -1e100
# The changes in the loss at which the first two runs from least squares stop.
_QUICK_PRECISIONS = (1e-12, 1e-10)
# In a longer run, a small change in the loss says little about what is left. Past the second, TNC and L-BFGS-B creep.
_BRISK_ITERATIONS, _CREEPING_ITERATIONS = 20, 200


def minimize_black_box(rows: Rows, loss: BlackBox, penalty: Penalty, method: str) -> Solution:
    """Minimise loss + penalty. `rows` are those that the loss is about, and serve to choose variables and a start."""
    with np.errstate(all="ignore"):
        search = Search(rows, loss, penalty)
        best = search.at(np.zeros(rows.width))
        if not np.isfinite(best.value):
            raise SolverError("The loss is not finite when every coefficient is 0, which is where the search starts.")
        if near := search.near_least_squares(best):
            return _until_runs_agree(search, *near, method, is_near=True)
        for _ in range(2 * rows.intercept):
            best = search.run(best, abs(best.value) or 1.0, method, np.arange(rows.width) == 0)
        return _until_runs_agree(search, best, best.value, method, is_near=False)


def _until_runs_agree(search: Search, best: Run, baseline: float, method: str, is_near: bool) -> Solution:
    needed, iterations = search.conditioned.needed, 0
    for count in range(_MAX_RUNS):
        size = size_of(best.value, baseline)
        method = method if count < _RUNS_BEFORE_SLSQP else "SLSQP"
        if is_near and count < 2 and iterations <= _BRISK_ITERATIONS:
            found = search.run(best, size, method, needed, 0.01 * count, _QUICK_PRECISIONS[count])
        else:
            found = search.run(best, size, method, needed, 0.1 * 0.5**count if count else 0.0)
        iterations += found.iterations
        difference = abs(found.value - best.value) / size
        best = min(best, found, key=lambda run: run.value)
        if best.value < _BOTTOMLESS:
            raise SolverError("SciPy did not converge: the loss falls without end. Check its signs.")
        if count and difference <= TOLERANCE and (method == "SLSQP" or found.iterations <= _CREEPING_ITERATIONS):
            search.require_true_gradient(best, size)
            return Solution(best.coef, best.value, None, max(1, iterations), search.conditioned.unused(best.coef))
    search.require_true_gradient(best, size)
    raise SolverError(
        f"SciPy did not converge: after {_MAX_RUNS} runs, its answers still differ by {difference:.1e} of the loss. "
        "Check that the loss has a minimum, and round off its corners if it has any."
    )
