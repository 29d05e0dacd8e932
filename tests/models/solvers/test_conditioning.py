from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from linfit.models.solvers.conditioning import condition
from linfit.models.solvers.rows import Block, Matrix, Rows
from linfit.models.solvers.solution import Penalty


def conditioned(columns, intercept=True, **penalty):
    X = Matrix(np.column_stack(columns).astype(float), intercept)
    return X, condition(Rows.in_memory(Block(X, np.zeros(len(X)))), replace(Penalty.none(X.width), **penalty))


def normal(rows, columns):
    return np.random.default_rng(0).standard_normal((columns, rows))


@pytest.mark.parametrize("rows", [50, 30_000])
def test_constant_duplicate_and_collinear_columns_are_redundant(rows):
    a, b, c = normal(rows, 3)
    _, found = conditioned([a + 1e9, np.full(rows, 0.1), b, b, (a + 1e9) + 0.3 * b, 0 * a, c * 1e-12])
    assert found.redundant == (2, 4, 5, 6)
    assert np.flatnonzero(~found.needed).tolist() == [2, 4, 5, 6]


def test_a_difference_in_one_row_that_the_sample_missed_counts():
    a, b = normal(100_000, 2)
    dummy, almost_b = np.arange(100_000) == 777, b.copy()
    almost_b[4321] += 1
    _, found = conditioned([a, dummy, b, almost_b, a])
    assert found.redundant == (5,)
    assert len(found.sample) == len(conditioned([a, b, a * b, a * a, b * b])[1].sample) + 2


def test_under_a_penalty_only_constants_can_be_dropped():
    (a,) = normal(100, 1)
    _, found = conditioned([a, 2 * a, np.full(100, 3)], l1=np.array([0.0, 1, 1, 1]))
    assert found.redundant == (2, 3)
    assert found.needed.tolist() == [True, True, True, False]


def test_columns_beyond_the_number_of_rows_are_redundant():
    assert conditioned(normal(5, 9))[1].redundant == (5, 6, 7, 8, 9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["offsets", "powers"])
def test_the_new_columns_are_well_conditioned_and_give_the_same_predictions(kind, intercept):
    years = np.linspace(1950, 2020, 3000)
    X, found = conditioned(normal(3000, 4) + 1e9 if kind == "offsets" else [years**k for k in range(1, 5)], intercept)
    new = found.rows.gather(lambda block: slice(None)).X
    assert found.redundant == ()
    assert np.linalg.cond(new.to_array() / found.scale) < 1e5
    coef = 1 / found.scale
    assert_allclose(X.times(found.change.restore(coef)), new.times(coef), atol=1e-5)
    assert_allclose(found.change.enter(found.change.restore(coef)), coef, rtol=1e-5)
