from dataclasses import replace

import numpy as np
import pytest

from linfit.models.base.families import Imbalanced, Logistic
from linfit.models.solvers.dead_zone.zone import SquaredExcess, Zone
from linfit.models.solvers.qp import Constraints
from linfit.models.solvers.rows import Block, Matrix, Rows
from linfit.models.solvers.smooth import SmoothProblem, minimize_with_cvxpy
from linfit.models.solvers.solution import Penalty

LOSSES = [Imbalanced(7), Logistic()]
PENALTY = Penalty(np.array([0, 0.01, 0.01, 1]), np.array([0, 0.1, 0, 0]), np.array([False, False, True, False]))
BOUND = Constraints.within(np.array([[0.0, 1, 0.5, 0]]), 0.2)


def rows_of(count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, 3))
    y = 1.0 * (X @ [2, -1, 0] + rng.logistic(size=count) > 0)
    return Rows.in_memory(Block(Matrix(X, True), y, rng.random(count)))


def test_the_gap_of_an_unfinished_imbalanced_fit_bounds_its_excess():
    early, optimum = (SmoothProblem(rows_of(200), Imbalanced(7), PENALTY).solve(None, None, n) for n in (1, None))
    assert 1e-6 < 1 - optimum.objective / early.objective <= early.gap


@pytest.mark.parametrize("loss", [*LOSSES, SquaredExcess(Zone(0.1, False, 2))])
def test_cvxpy_as_the_last_resort_agrees_with_newton(loss):
    problem = SmoothProblem(rows_of(200), loss, PENALTY)
    np.testing.assert_allclose(minimize_with_cvxpy(problem._newton, BOUND), problem.solve(BOUND).coef, atol=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_large_fit_takes_few_passes(loss):
    rows, passes = rows_of(200_000), []
    counting = replace(rows, map=lambda function: passes.append(1) or rows.map(function))
    assert SmoothProblem(counting, loss, PENALTY).solve(BOUND).gap <= 1e-8
    assert len(passes) <= 6
