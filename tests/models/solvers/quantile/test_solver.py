import numpy as np
import pytest
from numpy.testing import assert_allclose
from quantile_twin import optimum

from linfit.models.base.families import Pinball
from linfit.models.base.threads import own_threads
from linfit.models.solvers.quantile.interior import in_orthonormal_basis, interior_point, minimize_with_cvxpy
from linfit.models.solvers.quantile.problem import ReducedProblem
from linfit.models.solvers.quantile.solver import QuantileSolver, solve_quantile
from linfit.models.solvers.rows import Block, Levels, Matrix, Rows
from linfit.models.solvers.solution import Penalty


def block_of(rows, columns=4, tied=False):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    y = X[:, 0] + rng.standard_t(3, rows)
    return Block(Matrix(X, True), np.round(y / 4) if tied else y)


def elastic_net(l1, l2=0.0, positive=False):
    slopes = np.arange(5) > 0
    return Penalty(l1 * slopes, l2 * slopes, positive & slopes)


@pytest.mark.parametrize("rows", [200, 30_000])
@pytest.mark.parametrize("tied", [False, True])
def test_the_duals_prove_the_optimum(rows, tied):
    block, penalty = block_of(rows, tied=tied), elastic_net(0.004)
    solution, duals = QuantileSolver(Rows.in_memory(block), penalty).solve_with_duals(0.7)
    assert duals.min() * rows >= -0.3 - 1e-12 and duals.max() * rows <= 0.7 + 1e-12
    assert (np.abs(block.X.transposed_times(duals)) <= penalty.l1 + 1e-13).all()
    assert duals @ block.y == pytest.approx(solution.objective, rel=1e-9)


def test_the_gap_bounds_the_distance_of_a_wrong_answer_and_refuses_unbalanced_duals():
    block = block_of(100)

    def around(coef):
        slopes = (np.full(100, -0.5), np.full(100, 0.5))
        return ReducedProblem.around(
            coef, block.X, block.y - block.X.times(coef), slopes, elastic_net(0), np.ones(5, bool)
        )

    answer = interior_point(around(np.zeros(5)), 0.0)
    wrong = around(answer.step + 0.1)
    distance = 0.5 * np.abs(wrong.residuals).sum() - 100 * optimum(block.X.dense, block.y)
    assert wrong.gap(answer.duals, 0.0) == pytest.approx(distance, rel=1e-8)
    assert wrong.gap(0.5 * np.sign(wrong.residuals), 0.0) == np.inf


@pytest.mark.parametrize("method", [in_orthonormal_basis, minimize_with_cvxpy])
@pytest.mark.parametrize("l2", [0, 5])
@pytest.mark.parametrize("positive", [False, True])
def test_the_slower_methods_agree_with_the_interior_point(method, l2, positive):
    block, slopes, penalty = block_of(150), (np.full(150, -0.7), np.full(150, 0.3)), elastic_net(3, l2, positive)
    reduced = ReducedProblem.around(np.zeros(5), block.X, block.y, slopes, penalty, np.ones(5, bool))
    found, expected = method(reduced, 0.0), interior_point(reduced, 0.0)
    assert_allclose(found.step, expected.step, atol=1e-7)
    assert_allclose(found.duals[:150], expected.duals[:150], atol=1e-6)


@pytest.mark.parametrize("tied", [False, True])
def test_many_rows_take_few_passes_and_few_are_gathered(monkeypatch, tied):
    rows, passes, taken = Rows.in_memory(block_of(400_000, tied=tied)), [], []
    take = Block.take
    monkeypatch.setattr(Block, "take", lambda block, chosen: taken.append(take(block, chosen)) or taken[-1])
    counted = Rows(rows.count, rows.width, True, lambda function: passes.append(1) or rows.map(function))
    assert solve_quantile(counted, 0.5, elastic_net(0)).gap <= 1e-8
    assert len(passes) <= 8
    assert sum(map(len, taken)) < 25_000


@pytest.mark.parametrize("tied", [False, True])
def test_a_hopeless_start_still_ends_at_the_optimum(tied):
    rows = Rows.in_memory(block_of(60_000, tied=tied))
    found = solve_quantile(rows, 0.5, elastic_net(0), start=np.full(5, 1e6))
    assert found.objective == pytest.approx(solve_quantile(rows, 0.5, elastic_net(0)).objective, rel=1e-10)


def claims(rows, seed):
    """Mostly zeros, with a chance of a claim that depends on a column whose rarest level has a few dozen rows."""
    rng = np.random.default_rng(seed)
    shares = np.geomspace(1, 0.003, 12)
    levels = rng.choice(12, rows, p=shares / shares.sum())
    chances = 0.07 * np.exp(0.4 * rng.standard_normal(12))
    return levels, np.where(rng.random(rows) < chances[levels], rng.lognormal(7, 1.2, rows), 0.0)


@pytest.mark.parametrize("quantile", [0.9, 0.93, 0.95])
@pytest.mark.parametrize("seed", range(3))
def test_levels_on_and_off_a_mass_of_zeros_each_get_their_own_quantile(quantile, seed):
    levels, y = claims(100_000, seed)
    found = solve_quantile(Rows.in_memory(Block(Matrix(np.eye(12)[levels, 1:], True), y)), quantile, Penalty.none(12))
    best = np.array([np.quantile(y[levels == level], quantile, method="inverted_cdf") for level in range(12)])
    assert 0 < np.count_nonzero(best) < 12
    assert found.objective == pytest.approx(Pinball(quantile).losses(y, best[levels]).mean(), rel=1e-10)
    assert found.gap <= 1e-8


@pytest.mark.parametrize("seed", [0, 2])
def test_rare_columns_under_skewed_noise(seed):
    rng = np.random.default_rng(seed)
    X = np.hstack([rng.lognormal(size=(100_000, 10)), rng.random((100_000, 10)) < np.geomspace(0.5, 0.002, 10)])
    y = X @ rng.standard_normal(20) + (1 + 0.5 * X[:, 0]) * rng.lognormal(size=100_000)
    assert solve_quantile(Rows.in_memory(Block(Matrix(X, True), y)), 0.5, Penalty.none(21)).gap <= 1e-8


def test_sparse_levels_each_get_their_own_quantile():
    rng = np.random.default_rng(0)
    levels = rng.permutation(np.repeat(np.arange(160), 2 * (3000 // np.arange(1, 161) ** 1.5).astype(int) + 1))
    y = levels + rng.standard_normal(len(levels))
    X = Matrix(np.empty((len(y), 0)), False, (Levels(levels + 1, 160),))
    coef = solve_quantile(Rows.in_memory(Block(X, y)), 0.5, Penalty.none(160)).coef
    assert_allclose(coef, [np.median(y[levels == level]) for level in range(160)], atol=1e-9)


def test_threads_do_not_change_a_bit():
    rows, found = Rows.in_memory(block_of(200_000)), []
    for count in (1, 3):
        with own_threads(count):
            found.append(solve_quantile(rows, 0.9, elastic_net(0)).coef.tolist())
    assert found[0] == found[1]


def test_uneven_weights_on_a_mass_of_ties():
    for seed in (16, 62, 99):
        rng = np.random.default_rng(seed)
        x = 1.0 * (rng.random((8000, 1)) < 0.3)
        y, weights = 2 * x[:, 0] + rng.standard_t(3, 8000) * (rng.random(8000) < 0.2), np.exp(2 * rng.normal(size=8000))
        assert solve_quantile(Rows.in_memory(Block(Matrix(x, True), y, weights)), 0.9, Penalty.none(2)).gap <= 1e-8


@pytest.mark.filterwarnings("error")
def test_rows_that_every_plane_passes_through_leave_no_band():
    rng = np.random.default_rng(11)
    X = 1.0 * rng.integers(0, 5, (3000, 2))
    rows = Rows.in_memory(Block(Matrix(X), X.sum(axis=1)))
    assert solve_quantile(rows, 0.5, Penalty.none(2), start=np.array([1.012, 0.987])).coef.tolist() == [1, 1]
