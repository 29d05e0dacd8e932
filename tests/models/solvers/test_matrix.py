import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from linfit.models.solvers.linalg import System
from linfit.models.solvers.rows import Levels, Matrix, stack_matrices

shapes = given(st.booleans(), st.integers(0, 3), st.lists(st.integers(1, 6), max_size=3), st.integers(0, 1000))


def with_twin(intercept, columns, widths, rng, rows=80):
    dense = rng.normal(size=(rows, columns))
    levels = tuple(Levels(rng.integers(0, width + 1, rows), width) for width in widths)
    indicators = [np.eye(group.width + 1)[group.codes][:, 1:] for group in levels]
    return Matrix(dense, intercept, levels), np.hstack([np.ones((rows, int(intercept))), dense, *indicators])


@shapes
def test_products_equal_those_of_the_full_array(intercept, columns, widths, seed):
    rng = np.random.default_rng(seed)
    X, full = with_twin(intercept, columns, widths, rng)
    coef, values, weights = rng.normal(size=(X.width, 2)), rng.normal(size=(80, 2)), rng.random(80)
    for found, expected in [
        (X.to_array(), full),
        (X.compact().to_array(), full),
        (X.to_array(intercept_last=True), np.roll(full, -intercept, axis=1)),
        (stack_matrices([X.take(slice(30)), X.take(np.arange(30, 80))]).to_array(), full),
        (X.times(coef), full @ coef),
        (X.times(coef[:, 0]), full @ coef[:, 0]),
        (X.transposed_times(values), full.T @ values),
        (X.transposed_times(weights), full.T @ weights),
        (X.gram(), full.T @ full),
        (X.gram(weights), full.T * weights @ full),
        (X.squares(), (full**2).sum(axis=0)),
    ]:
        assert_allclose(found, expected, atol=1e-12)


@shapes
def test_eliminating_the_levels_first_gives_least_squares(intercept, columns, widths, seed):
    rng = np.random.default_rng(seed)
    X, full = with_twin(intercept, columns, widths, rng)
    y, root, movable = rng.normal(size=80), rng.uniform(0.1, 3, 80), rng.random(X.width) < 0.8
    system = System(X.gram_parts(root**2), movable)
    expected = np.zeros(X.width)
    expected[movable] = np.linalg.lstsq(full[:, movable] * root[:, None], y * root)[0]
    assert system.has_pivots_above(1e-5)
    assert_allclose(system.solve(X.transposed_times(root**2 * y)), expected, atol=1e-9)


@given(st.lists(st.integers(2, 5), min_size=2, max_size=3), st.sampled_from([0, 3, 6000]), st.integers(0, 1000))
def test_columns_that_share_a_code_equal_the_same_columns_apart(bases, wide, seed):
    rng = np.random.default_rng(seed)
    digits = [rng.integers(0, base, 80) for base in bases]
    shared = Levels(np.ravel_multi_index(digits, bases).astype(np.int16), sum(bases) - len(bases), tuple(bases))
    apart = [Levels(digit, base - 1) for digit, base in zip(digits, bases, strict=True)]
    dense, last = rng.normal(size=(80, 2)), [Levels(rng.integers(0, wide + 1, 80), wide)] if wide else []
    X, twin = Matrix(dense, True, (shared, *last)), Matrix(dense, True, (*apart, *last))
    coef, weights, full = rng.normal(size=X.width), rng.random(80), twin.to_array()
    gram = X.gram_parts(weights)
    assert_allclose(X.to_array(), full)
    assert_allclose(X.times(coef), full @ coef, atol=1e-12)
    assert_allclose(X.transposed_times(weights), weights @ full, atol=1e-12)
    assert_allclose(gram.left, full.T * weights @ full[:, : X.head], atol=1e-12)
    assert_allclose(gram.dot(coef), (weights * (full @ coef)) @ full, atol=1e-10)
    assert np.abs(full @ coef).max() <= X.largest_product(coef) + 1e-12


def test_levels_that_add_up_to_another_column_leave_no_pivot():
    codes = np.arange(40) % 8 + 1
    X = Matrix(1.0 * (codes <= 3)[:, None], False, (Levels(codes, 8),))
    assert not System(X.gram_parts()).has_pivots_above(1e-5)
