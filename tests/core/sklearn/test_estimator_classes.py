import inspect
import pickle

import numpy as np
import pytest
from command_line import predict, train
from numpy.testing import assert_allclose
from samples import line, shops
from sklearn.model_selection import GridSearchCV

import linfit


@pytest.mark.parametrize("name", ["LinearRegression", "AdditiveRegression", "LinearRuleRegression"])
@pytest.mark.usefixtures("folder")
def test_exposure_gives_the_commands_rates(name):
    rng = np.random.default_rng(0)
    table = shops()[["price"]].assign(years=rng.uniform(0.1, 3, 240), w=rng.integers(1, 4, 240))
    X, rate = table[["price"]], np.exp(table.price / table.price.mean())
    table["y"] = rng.poisson(table.years * rate)
    train(table, name, {"loss": "poisson"}, {"exposure": "years", "weight": "w"})
    fitted = getattr(linfit, name)(loss="poisson").fit(X, table.y, sample_weight=table.w, exposure=table.years)
    assert_allclose(fitted.predict(X), predict(X).frame["rate"])
    assert fitted.score(X, rate * table.years, exposure=table.years) > 0.8
    with pytest.raises(linfit.LinfitError, match=r"position 0.*negative"):
        fitted.fit(X, table.y, exposure=-table.years)


def test_another_librarys_name_says_what_to_write():
    with pytest.raises(ImportError, match=r"Write linfit.LinearRegression\(loss='poisson'\)"):
        from linfit import PoissonRegressor  # noqa: F401
    assert not hasattr(linfit, "Nothing")


def test_positional_arguments_keep_the_published_order():
    parameters = list(inspect.signature(linfit.QuantileRegression).parameters)
    assert parameters[:7] == ["alpha", "l1_ratio", "fit_intercept", "copy_X", "positive", "method", "quantile"]


@pytest.mark.usefixtures("folder")
def test_a_data_frame_fits_as_the_command_does_and_matches_by_name():
    table = shops().drop(columns=["won", "day"])
    train(table, "QuantileRegression", {"quantile": [0.2, 0.7]})
    fitted = linfit.QuantileRegression(quantile=[0.2, 0.7]).fit(table.drop(columns="y"), table.y)
    assert fitted.coef_.shape == (2, len(fitted.terms_[0]))
    shuffled = table[table.columns[::-1]]
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict(shuffled), predict(table).frame)


def test_arrays_are_left_unchanged_and_predict_as_frames_do():
    table = shops()[["price", "y"]].assign(other=np.arange(240.0))
    X = table[["price", "other"]].to_numpy()
    X.flags.writeable = False
    from_array = linfit.LADRegression(copy_X=False).fit(X, table.y)
    from_frame = linfit.LADRegression().fit(table[["price", "other"]], table.y)
    assert_allclose(from_array.predict(X), X @ from_array.coef_ + from_array.intercept_)
    assert_allclose(from_array.predict(X), from_frame.predict(X))


def test_several_quantiles_can_be_scored():
    table = line()
    search = GridSearchCV(linfit.QuantileRegression(quantile=[0.1, 0.9]), {"alpha": [10, 0]}, cv=2)
    assert search.fit(table[["x"]], table.y).best_params_ == {"alpha": 0}
    assert 0.5 < search.best_score_ < 1


def test_a_grid_written_for_scikit_legos_wrapped_classifier():
    model = linfit.DemographicParityClassifier(0.5, [0]).set_params(estimator__covariance_threshold=0.1)
    assert model.covariance_threshold == 0.1


def test_number_columns_that_skip_the_reader_fit_as_those_that_do_not():
    table = shops().assign(count=np.arange(240) % 7)
    X = table.drop(columns=["won", "y"]).mask(np.arange(240)[:, None] % 11 == [1, *[-1] * (table.shape[1] - 3)])
    read = X.astype(dict.fromkeys(X.select_dtypes("number"), "Float64"))
    plain, twin = (linfit.ImbalancedLinearRegression().fit(frame, table.y) for frame in (X, read))
    assert any(term.endswith("is missing") for term in plain.terms_)
    assert (plain.terms_, plain.coef_.tolist()) == (twin.terms_, twin.coef_.tolist())
    assert plain.predict(X).tolist() == plain.predict(read).tolist()
