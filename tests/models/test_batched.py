"""Groups fitted together, beside their slow twin: each group fitted alone."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linfit
from linfit.model.roles import Roles
from linfit.models.base.frame import Column, Frame
from linfit.models.batched import fit_together
from linfit.models.linear import IMBALANCED, LINEAR, QUANTILE
from linfit.training.fit import make_problem
from linfit.training.term_statistics import measure_terms

JOBS = [
    (QUANTILE, {"quantile": (0.1, 0.5, 0.97)}),
    (IMBALANCED, {"overestimation_punishment_factor": 5.0}),
    (LINEAR, {}),
    (LINEAR, {"loss": "poisson"}),
    (LINEAR, {"loss": "tweedie"}),
]
ROLES = Roles({"x": "number", "day": "number", "kind": "categorical"}, "y", weight="w")


def shops(is_tied):
    """The first shop has a constant column, and the second no sales."""
    rng = np.random.default_rng(0)
    shop = np.repeat(np.arange(110), rng.integers(30, 90, 110))
    x = rng.integers(0, 4, len(shop)) / 2 if is_tied else rng.normal(size=len(shop))
    y = rng.poisson(np.exp(2 + x / 3)) * (1.0 if is_tied else rng.uniform(1e5, 2e5, len(shop)))
    columns = {
        "x": Column("number", np.where(shop == 0, 0.3, x)),
        "day": Column("number", 19_000.0 + rng.integers(0, 3 if is_tied else 300, len(shop))),
        "kind": Column("categorical", rng.choice(3, len(shop), p=[0.6, 0.38, 0.02]), ("a", "b", "c")),
        "w": Column("number", np.ones(len(shop)) if is_tied else rng.uniform(0.5, 3, len(shop))),
        "y": Column("number", y * (shop != 1)),
    }
    return Frame(columns, len(shop)), [np.flatnonzero(shop == k) for k in range(110)]


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize(("estimator", "params"), JOBS)
def test_each_group_reaches_the_optimum_that_it_reaches_alone(estimator, params, is_tied):
    (frame, groups), options = shops(is_tied), estimator.options(**params)
    fits = fit_together(make_problem(frame, ROLES, estimator), estimator, options, groups)
    assert len(fits) > 100
    assert not {0, 1} & fits.keys()
    for position, fit in list(fits.items())[::6]:
        problem = make_problem(frame.take(groups[position]), ROLES, estimator)
        assert fit.objective == approx(estimator.fit(problem, options).objective, rel=1e-8)
        assert 0 <= fit.gap <= 1e-8
        for ours, theirs in zip(fit.outputs[0].terms, measure_terms(fit, problem).outputs[0].terms, strict=True):
            assert (ours.support, ours.mean, ours.importance) == approx(
                (theirs.support, theirs.mean, theirs.importance)
            )


def test_a_model_of_many_groups_predicts_each_by_its_own_line(folder):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": np.arange(6000) % 150, "x": rng.normal(size=6000)})
    table["y"] = table.shop * table.x + rng.normal(size=6000)
    table.loc[table.shop == 7, "x"] = 1.0
    table.to_csv("data.csv", index=False)
    model = linfit.train({"data": {"path": "data.csv", "target": "y"}, "estimator": "LinearRegression", "by": "shop"})
    for shop in (0, 7, 149):
        rows = table[table.shop == shop]
        X = np.column_stack([np.ones(40), rows.x])
        assert model.predict(rows) == approx(X @ np.linalg.lstsq(X, rows.y)[0])
