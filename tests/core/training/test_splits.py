"""Validation that cannot flatter: copies, groups and time."""

import numpy as np
import pandas as pd
import pytest
from command_line import ROOT, coefficients, run, train
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx
from samples import frame_of

from linfit.config.keys import Validation
from linfit.model.roles import Roles
from linfit.models.base.folds import deal, find_units
from linfit.models.base.frame import Column, Frame
from linfit.training.splits import make_splits, telling_date

pytestmark = pytest.mark.usefixtures("folder")

FOLDS = {"validation": {"folds": 5}}


def noise(rows, columns=5, seed=0):
    values = np.random.default_rng(seed).normal(size=(rows, columns + 1)).round(3)
    return pd.DataFrame(values, columns=[*(f"x{j}" for j in range(columns)), "y"])


def units_of(table, group=None):
    return find_units(frame_of(table), [name for name in table if name not in ("y", group)], "y", group)


def passengers():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(0, size, 2200) for name, size in {"deck": 4, "sex": 2, "age": 2}.items()})
    return table.assign(y=1 * (rng.random(2200) < 0.1 + 0.6 * table.sex))


@pytest.mark.parametrize("validation", [{"folds": 5}, {"holdout": 0.3}])
def test_copies_of_noise_validate_as_noise(validation):
    done = train(pd.concat([noise(100)] * 4), "LinearRuleRegression", {"lambda0": 0.001}, validation=validation).json
    assert done["metrics"]["train"]["r2"] > 0.8
    assert done["metrics"]["validation"]["r2"] < 0.05
    assert "Validation keeps copies of a row together: the 400 rows count as 100." in done["notes"]


@pytest.mark.parametrize(
    ("estimator", "params"), [("LinearRuleRegression", {"lambda0": "auto"}), ("AdditiveRegression", {})]
)
def test_auto_is_not_fooled_by_copies_or_by_groups(estimator, params):
    copies = pd.concat([noise(100)] * 4)
    assert train(copies, estimator, params, **FOLDS).json["metrics"]["validation"]["r2"] == approx(0, abs=0.1)
    assert len(coefficients()) <= 3
    visits = (copies + noise(400, seed=1).to_numpy() / 100).assign(patient=copies.index)
    done = train(visits, estimator, params, validation={"group": "patient"}).json
    assert done["metrics"]["validation"]["r2"] == approx(0, abs=0.1)
    assert done["validation"]["method"] == "5 folds, keeping each patient together"
    assert len(coefficients()) <= 3


@given(st.integers(0, 999), st.integers(2, 6), st.integers(2, 5), st.booleans())
def test_copies_are_found_whatever_their_number_and_target(seed, columns, copies, is_binary):
    table = noise(80, columns, seed)
    table.loc[::9, "x0"] = np.nan
    # Two rows whose rounded features happen to be equal are rightly taken for copies.
    assume(not table.drop(columns="y").duplicated().any())
    table = pd.concat([table.assign(y=table.y > 0) if is_binary else table] * copies)
    assert list(units_of(table)) == list(table.index)


def test_only_the_copied_rows_are_joined():
    table = noise(300)
    table = pd.concat([table, table[:10]])
    assert list(units_of(table)) == list(table.index)


def test_repeats_by_chance_stay_independent():
    table, rng = passengers(), np.random.default_rng(1)
    assert units_of(table) is None
    assert units_of(table.assign(y=table.sex)) is None
    assert units_of(pd.get_dummies(table, columns=["deck", "sex", "age"])) is None
    towns = noise(200).loc[rng.integers(0, 200, 1000)]
    assert units_of(towns.assign(y=rng.random(1000) < 0.3)) is None
    assert units_of(pd.DataFrame(rng.integers(0, 5, (5000, 7)), columns=[*"abcdefy"])) is None


def test_a_copy_in_two_groups_joins_them():
    table = noise(100).assign(customer=np.arange(100) // 2)
    units = units_of(pd.concat([table, table[:10].assign(customer=lambda rows: rows.customer + 5)]), "customer")
    assert (units[:10] == units[10:20]).all()
    assert units.max() + 1 == 45


@given(st.lists(st.integers(1, 30), min_size=5, max_size=40), st.integers(2, 5))
def test_dealing_keeps_units_whole_and_folds_even(sizes, count):
    units = np.repeat(np.arange(len(sizes)), sizes)
    folds = deal(units, count, seed=0)
    assert len(set(zip(units, folds, strict=True))) == len(sizes)
    assert np.ptp(np.bincount(folds, minlength=count)) < max(sizes) + 1


def test_a_group_column_needs_every_value_and_enough_of_them():
    table, keys = noise(40).assign(g=np.arange(40) % 3), {"validation": {"group": "g"}}
    assert "3 values of g cannot be split into 5 folds" in train(table, "LADRegression", **keys, code=3).err
    assert "'g' is empty" in train(table.assign(g=[None, *range(39)]), "LADRegression", **keys, code=3).err


@pytest.mark.parametrize(("step", "horizon"), [(1, 7), (1 / 24, 1), (1 / 24, 0.25)])
def test_a_horizon_tests_the_latest_windows_of_its_length(step, horizon):
    frame = Frame({"t": Column("date", 19_000 + np.arange(200) * step)}, 200)
    splits = make_splits(frame, Roles({}, "y", time="t"), Validation(folds=3, time="t", horizon=horizon), 0)
    size = round(horizon / step)
    for segment, start in zip(splits.tested, range(200 - 3 * size, 200, size), strict=True):
        assert [list(rows) for rows in splits.rows(segment)] == [[*range(start)], [*range(start, start + size)]]


def test_a_horizon_longer_than_the_history_is_refused():
    table, validation = noise(40).assign(t=np.arange(40)), {"time": "t", "horizon": 10}
    assert "leave no earlier rows" in train(table, "LADRegression", validation=validation, code=3).err


def test_a_shuffled_split_that_a_date_gives_away_is_a_warning():
    table = noise(400).assign(day=pd.date_range("2020-01-01", periods=400))
    walk = table.assign(y=table.y.cumsum())
    (warning,) = train(walk, "LADRegression", **FOLDS).json["warnings"]
    assert "validation: {time: day}" in warning
    assert "validation: {time: day}" in run("check", "config.yaml").err
    assert not train(walk, "LADRegression", validation={"time": "day"}).json["warnings"]
    assert not train(table, "LADRegression", **FOLDS).json["warnings"]


@given(st.integers(0, 999), st.sampled_from([60, 300, 3000]))
def test_order_matters_for_a_walk_and_not_for_noise_or_a_weekly_pattern(seed, rows):
    table = noise(rows, seed=seed).assign(t=np.arange(rows))
    assert telling_date(frame_of(table), "y", ["t"]) is None
    assert telling_date(frame_of(table.assign(y=table.y + 5 * (table.t % 7 == 0))), "y", ["t"]) is None
    assert rows < 100 or telling_date(frame_of(table.assign(y=table.y.cumsum())), "y", ["x0", "t"]) == "t"


def test_the_example_forecast_beats_last_week_and_is_gated_on_it():
    config = ROOT / "configs" / "forecast.yaml"
    done = run("train", config, "--json", "-o", "model.pkl").json
    days = pd.read_csv(ROOT / "sample_data" / "departures.csv").query("date > '2013-07-16'")
    last_week, found = (days.departures - days.week_before).abs().mean(), done["metrics"]["validation"]
    assert found["skill"] == approx(1 - found["mae"] / last_week)
    assert found["skill"] > 0
    assert "skill is -" in run("train", config, "-o", "model.pkl", "--set", "params.alpha=1000", code=5).err


def splits_of(columns, rows, validation, **roles):
    splits = make_splits(Frame(columns, rows), Roles({}, "y", **roles), validation, seed=0)
    return [splits.rows(segment) for segment in splits.tested]


@given(st.lists(st.integers(0, 12), min_size=8, max_size=60).filter(lambda times: len(set(times)) > 4))
def test_time_splits_test_only_on_later_rows(times):
    times = np.array(times, dtype=float)
    splits = splits_of({"t": Column("date", times)}, len(times), Validation(folds=4), time="t")
    assert len(splits) == 4
    assert all(times[fitted].max() < times[held].min() for fitted, held in splits)
    assert sum(map(len, splits[-1])) == len(times)


def test_folds_hold_each_row_out_once_and_share_out_a_rare_class():
    target = Column("categorical", (np.arange(100) < 5).astype(np.int32), ("a", "b"))
    splits = splits_of({"y": target}, 100, Validation(folds=5), classes=("a", "b"))
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(100))
    assert [target.values[held].sum() for _, held in splits] == [1] * 5
