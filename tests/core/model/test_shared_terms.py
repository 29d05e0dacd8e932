"""All groups predicted at once, beside the slow twin: each group's own fit on its own rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import linfit
from linfit.model.new_data import NewData
from linfit.models.base.scores import predictions


def shops(count, seed):
    rng, rows = np.random.default_rng(seed), 60 * count
    table = pd.DataFrame(
        {
            "shop": np.arange(rows) % count,
            "a": rng.normal(size=rows),
            "b": rng.gamma(2, size=rows),
            "kind": rng.choice(list("pqrs"), rows, p=[0.45, 0.4, 0.14, 0.01]),
        }
    )
    table["y"] = rng.poisson(np.exp(1 + table.a / 3 + table.shop / count))
    table["size"] = pd.cut(table.y, [-1, 3, 6, np.inf], labels=["small", "middle", "large"]).astype(str)
    return table.assign(**{name: table[name].mask(rng.random(rows) < 0.01) for name in ("a", "b", "kind")})


@pytest.mark.filterwarnings("ignore::linfit.LinfitWarning")
@pytest.mark.parametrize(
    ("count", "target", "estimator", "params"),
    [
        (25, "y", "LinearRegression", {"alpha": 0.1, "l1_ratio": 1}),
        (25, "y", "LinearRegression", {"loss": "poisson"}),
        (110, "y", "QuantileRegression", {"quantile": [0.2, 0.5, 0.9]}),
        (25, "size", "LogisticRegression", {"alpha": 0.01}),
    ],
)
def test_every_row_gets_the_very_value_of_its_own_fit(folder, count, target, estimator, params):
    data = {"path": "shops.csv", "target": target, "features": ["a", "b", "kind"]}
    shops(count, seed=0).to_csv("shops.csv", index=False)
    predictor = linfit.train({"data": data, "estimator": estimator, "params": params, "by": ["shop"]}).predictor
    assert predictor.shared_terms is not None

    with_new_shops_and_kinds = shops(count + 2, seed=1).replace({"kind": {"s": "new"}})
    frame = NewData(predictor, with_new_shops_and_kinds).whole()
    alone = predictor.per_row(frame, lambda fit, rows: predictions(fit, rows, predictor.fill))
    assert_array_equal(predictor.predict(frame), alone)
