import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linfit.models.solvers.linalg import inverse_of_lower
from linfit.models.solvers.qp import Constraints, minimize_quadratic, pivoted_step
from linfit.models.solvers.rows import Levels, Matrix
from linfit.models.solvers.solution import Penalty


def random_problem(seed):
    """Least squares on unscaled, often dependent columns, under constraints that are often dependent too."""
    rng = np.random.default_rng(seed)
    rows, width, count = rng.integers(2, 60), rng.integers(1, 40), rng.choice([0, 0, 1, 3, 8])
    X = rng.normal(size=(rows, width)) if rng.random() < 0.5 else 1.0 * (rng.random((rows, width)) < 0.3)
    if width > 3 and rng.random() < 0.5:
        X[:, 1], X[:, 3] = X[:, 0], X[:, 0] + X[:, 2]
    units = 10.0 ** rng.integers(-3, 4, width) if rng.random() < 0.5 else np.ones(width)
    X, y = X * units, rng.normal(size=rows)
    groups = rng.normal(size=(rows, count))
    matrix = (groups - (count > 1) * groups.sum(axis=1, keepdims=True) / max(count, 1)).T @ X
    penalty = Penalty(
        rng.choice([0, 0.01, 1]) * (rng.random(width) < 0.9),
        np.full(width, rng.choice([0, 0, 0.1])),
        rng.random(width) < rng.choice([0, 0.5]),
    )
    start = rng.random(width) * (rng.random(width) < rng.choice([0, 0.3, 1])) / units
    return X.T @ X, X.T @ y, penalty, start, Constraints.within(matrix, rng.choice([0, 0.1, 3]))


def assert_optimal(hessian, linear, penalty, constraints, found):
    """The KKT conditions, which prove the optimum of a convex problem."""
    coef, multipliers = found.coef, found.multipliers
    lengths = np.sqrt(hessian.diagonal() + penalty.l2)
    slack = 1e-10 * (1 + lengths @ np.abs(coef))
    slopes = hessian @ coef - linear + penalty.l2 * coef + multipliers @ constraints.matrix
    at_zero = np.where(penalty.nonnegative, -slopes, np.abs(slopes)) - penalty.l1
    assert (np.where(coef == 0, at_zero, np.abs(slopes + penalty.l1 * np.sign(coef))) <= slack * lengths).all()
    assert (coef[penalty.nonnegative] >= 0).all()
    values = constraints.matrix @ coef
    assert (np.abs(constraints.excess(coef)) <= 10 * slack).all()
    assert (np.abs(multipliers) * constraints.upper - multipliers * values <= 10 * slack).all()
    assert found.violation < 1e-10


@settings(max_examples=200)
@given(st.integers(0, 2**32 - 1))
def test_meets_the_kkt_conditions(seed):
    hessian, linear, penalty, start, constraints = random_problem(seed)
    found = minimize_quadratic(hessian, linear, penalty, start, constraints)
    assert_optimal(hessian, linear, penalty, constraints, found)


def test_a_repeated_column_stays_at_zero():
    X = np.random.default_rng(0).normal(size=(30, 2))[:, [0, 1, 0]]
    found = minimize_quadratic(X.T @ X, X.T @ (X @ [1, 2, 3]), Penalty.none(3))
    assert found.coef[:2] == pytest.approx([4, 2])
    assert found.coef[2] == 0


def test_inverse_by_halves_is_the_inverse():
    factor = np.tril(np.random.default_rng(0).random((101, 101))) + 5 * np.eye(101)
    np.testing.assert_allclose(inverse_of_lower(factor), np.linalg.inv(factor), atol=1e-14)


@given(st.integers(0, 999), st.sampled_from([0, 0.3, 3]), st.booleans())
def test_a_pivoted_step_meets_the_kkt_conditions(seed, l1, positive):
    rng = np.random.default_rng(seed)
    X = Matrix(rng.normal(size=(300, 3)), True, (Levels(rng.permutation(300) % 21, 20),))
    slopes, gram = np.arange(24) > 0, X.gram_parts(rng.random(300))
    penalty = Penalty(l1 * slopes, 0.1 * slopes, positive & slopes)
    start, linear = rng.random(24) * (rng.random(24) < 0.5), X.transposed_times(rng.normal(size=300))
    found = pivoted_step(gram, gram.dot(start) - linear, penalty, start, np.ones(24, bool))
    assert_optimal(gram.to_array(), linear, penalty, Constraints.none(24), found)
