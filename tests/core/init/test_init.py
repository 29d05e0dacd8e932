import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from command_line import run
from hypothesis import given
from hypothesis import strategies as st

from linfit.config.loading import Document
from linfit.init.config_text import scalar
from linfit.models.registry import NAMES, find_estimator

pytestmark = pytest.mark.usefixtures("folder")
LINEAR = ("--estimator", "ImbalancedLinearRegression")


def sales(rows=80):
    rng = np.random.default_rng(0)
    price, size = rng.uniform(1, 9, rows).round(2), rng.integers(1, 30, rows)
    units = (50 - 3 * price + size + rng.normal(0, 5, rows)).round()
    return pd.DataFrame({"price": price, "size": size, "city": rng.choice(["Oslo", "Rome"], rows), "y": units})


def init(table, *options, target="y", code=0):
    table.to_csv("sales.csv", index=False)
    return run("init", "sales.csv", "--target", target, *options, code=code)


def drafted(table, *options, **keywords):
    return yaml.safe_load(init(table, *options, **keywords).out)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "BaseScipyMinimizeRegressor"])
def test_the_config_trains_as_it_stands(name):
    table = sales().assign(patchy=lambda table: table.price.where(table["size"] > 3) % 1)
    if find_estimator(name).task == "classification":
        table["y"] = np.where(table.y > 50, "yes", "no")
    init(table, "--estimator", name.lower(), "-o", "job.yaml")
    trained = run("train", "job.yaml", "--json").json
    assert (trained["estimator"], trained["rows"], trained["output"]) == (name, 80, "job.pkl")


def test_estimators_that_need_more_say_what():
    assert "subclass" in init(sales(), "--estimator", "BaseScipyMinimizeRegressor", code=2).err
    table = sales().assign(y=lambda table: table.y > 50)
    fair = ("--estimator", "DemographicParityClassifier")
    assert "no fairness bound" in init(table, *fair).err
    bound = ("--set", "params.sensitive_cols=[city]", "--set", "params.min_ratio=0.8")
    assert drafted(table, *fair, *bound)["params"] == {"sensitive_cols": ["city"], "min_ratio": 0.8}


@pytest.mark.parametrize(
    ("target", "expected"),
    [("y", "AdditiveRegression"), ("CITY", "AdditiveClassifier"), ("flag", "AdditiveClassifier")],
)
def test_the_default_is_an_additive_table_that_suits_the_target(target, expected):
    config = drafted(sales().assign(flag=np.arange(80) % 2), target=target)
    assert (config["estimator"], config["validation"]) == (expected, {"folds": 5})


def test_identifiers_are_left_out_and_codes_become_categorical():
    rows = np.arange(80)
    table = sales().assign(
        instant=rows + 1,
        orderId=rows * 7,
        ref=[f"R{row}" for row in rows],
        year=rows + 1940,
        shop_id=rows % 4,
        paid=rows % 7,
    )
    data = drafted(table, *LINEAR)["data"]
    assert (data["exclude"], data["categorical"]) == (["instant", "orderId", "ref"], ["shop_id"])


def test_a_lone_feature_stays():
    assert not drafted(pd.DataFrame({"x": range(9, 19), "y": np.arange(10) ** 2}), *LINEAR)["data"]["exclude"]


@pytest.mark.parametrize(
    ("leaking", "excluded"),
    [
        (lambda t: {"a": t.index % 9, "b": t.y - t.index % 9}, ["a", "b"]),
        (lambda t: {"a": t.y, "b": t.y}, ["a", "b"]),
        (lambda t: {"a": 1 + t.index % 9, "b": t.y / (1 + t.index % 9)}, ["a", "b"]),
        (lambda t: {"a": 100 * t.y + 3}, None),
        (lambda t: {"a": np.exp(t.y / 10) + 1}, None),
    ],
)
def test_columns_that_give_a_number_away(leaking, excluded):
    table = sales(400)
    result = init(table.assign(**leaking(table)), *LINEAR)
    assert yaml.safe_load(result.out)["data"]["exclude"] == excluded
    warnings = [line for line in result.err.splitlines() if "given away" in line]
    assert "'a'" in warnings[0]
    assert not any("price" in line for line in warnings)


def test_columns_that_give_a_class_away():
    table = sales(400).assign(y=lambda table: table.y > 50)
    result = init(table.assign(word=table.y.map({True: "hi", False: "lo"}), paid=table.y * table.price))
    assert yaml.safe_load(result.out)["data"]["exclude"] == ["word"]
    assert "'paid' all but determines the target" in result.err


def test_honest_columns_raise_no_alarm():
    result = init(sales(400), *LINEAR)
    assert "Warning" not in result.err
    assert "Oslo" in result.err


@given(st.text(min_size=1) | st.sampled_from(["no", "null", "None", "2024", "1e3", ".5", "a: b", "a #b", "~", "x "]))
def test_any_name_survives_yaml(name):
    assert yaml.safe_load(f"- {scalar(name)}  # why") == [name]
    document = Document({})
    document.override([f"names=[{scalar(name)}]"])
    assert document.tree == {"names": [name]}


def test_hostile_names_and_read_settings_reach_training():
    names = ["no", "a: #b\n- c", "*é", "[y]"]
    table = sales().set_axis(names, axis=1)
    table["copy\n: '"] = table["[y]"]
    table.to_csv("sales.csv", index=False, sep="^", decimal=",", encoding="cp1252")
    settings = ["encoding=cp1252", "separator=^", "decimal=,", "missing=-200", "date_format=%d/%m/%Y"]
    options = [word for setting in settings for word in ("--set", f"data.read.{setting}")]
    run("init", "sales.csv", "--target", "[y]", *LINEAR, *options, "-o", "job.yaml")
    assert run("train", "job.yaml", "--json").json["rows"] == 80


def test_paths_are_right_wherever_the_config_is_written(monkeypatch):
    Path("real/deep").mkdir(parents=True)
    Path("link").symlink_to("real/deep")
    init(sales(), *LINEAR, "-o", "link/job.yaml")
    assert yaml.safe_load(Path("link/job.yaml").read_text())["data"]["path"] == "../../sales.csv"
    Path("real/printed.yaml").write_text(init(sales(), *LINEAR).out)
    monkeypatch.chdir("real")
    assert run("train", "deep/job.yaml", "--json").json["output"] == "deep/job.pkl"
    assert run("train", "printed.yaml", "--json").json["output"] == "sales-y.pkl"


def test_neither_a_config_nor_another_model_is_overwritten():
    Path("job.pkl").write_text("another model")
    init(sales(), *LINEAR, "-o", "job.yaml")
    first = Path("job.yaml").read_text()
    assert yaml.safe_load(first)["output"] == "job-2.pkl"
    assert "never overwrites" in init(sales(), "-o", "job.yaml", code=2).err
    assert Path("job.yaml").read_text() == first


def test_a_bad_cell_writes_nothing_and_the_advice_works():
    table = sales().astype({"size": str})
    table.loc[5, "size"] = "30+"
    assert "sales.csv:7" in init(table, "-o", "job.yaml", code=3).err
    assert not Path("job.yaml").exists()
    assert drafted(table, "--set", "data.categorical=[size]")["data"]["categorical"] == ["size"]


def test_data_from_a_pipe():
    result = run("init", "-", "--target", "y", *LINEAR, stdin=sales().to_csv(index=False))
    assert yaml.safe_load(result.out)["data"]["path"] == "-"


@pytest.mark.parametrize(
    "name", ["AdditiveRegression", "QuantileRegression", "DeadZoneRegressor", "LowessRegression", LINEAR[1]]
)
def test_the_config_is_short_and_each_line_that_it_offers_trains(name):
    table = sales().assign(y=lambda t: np.exp(t.y / 10), day=pd.date_range("2024-01-01", periods=80))
    text = init(table, "--estimator", name).out
    assert len(text.splitlines()) <= 18
    assert max(len(line) for line in text.splitlines() if "path:" not in line) <= 100
    Path("all.yaml").write_text(re.sub(r"(?m)^( *)# (\w+:)", r"\1\2", text))
    assert Path("all.yaml").read_text() != text
    run("train", "all.yaml")


@pytest.mark.parametrize(
    ("y", "line", "is_clipped"),
    [
        (lambda rng: rng.poisson(3, 300), "  # loss: poisson", True),
        (lambda rng: rng.poisson(0.2, 300), "  # loss: poisson", True),
        (lambda rng: rng.poisson(0.2, 300) * rng.gamma(2, 500, 300).round(), "  # loss: tweedie", True),
        (lambda rng: rng.lognormal(5, 1, 300), "  # loss: gamma", True),
        (lambda rng: rng.normal(20, 2, 300), None, False),
        (lambda rng: rng.poisson(3, 300) - 1, None, False),
    ],
)
def test_the_loss_and_the_bound_suit_the_target(y, line, is_clipped):
    text = init(sales(300).assign(y=y(np.random.default_rng(1)))).out
    assert re.findall(r".*loss: \w+", text) == ([line] if line else [])
    assert yaml.safe_load(text).get("clip") == ({"min": 0} if is_clipped else None)


def test_claims_become_a_rate_and_their_costs_are_left_out():
    rng = np.random.default_rng(1)
    table = sales(400).assign(Exposure=rng.uniform(0.1, 1, 400), y=lambda t: rng.poisson(0.4 * t.Exposure))
    config = drafted(table.assign(cost=table.y * rng.gamma(2, 500, 400)))
    assert (config["data"]["exposure"], config["data"]["exclude"]) == ("Exposure", ["cost"])
    assert config["params"] == {"loss": "poisson"}
    for unrelated in (sales(400).y + 100.5, rng.poisson(2, 400)):
        assert "exposure" not in drafted(table.assign(y=unrelated))["data"]


@pytest.mark.parametrize(
    ("name", "values", "effect", "is_left_out"),
    [
        ("invoice", lambda rng: 1000 + rng.integers(1, 40, 300).cumsum(), 0, True),
        ("invoice", lambda rng: 7000 + rng.geometric(0.8, 300).cumsum(), 30, True),
        ("invoice_no", lambda rng: 1000 + rng.integers(1, 40, 300).cumsum(), 30, True),
        ("area", lambda rng: np.sort(rng.choice(np.arange(500, 5000), 300, replace=False)), 30, False),
        ("income", lambda rng: np.sort(rng.lognormal(13, 1, 300).round()), 0, False),
        ("depth", lambda rng: rng.uniform(0, 1, 300).cumsum(), 0, False),
    ],
)
def test_a_rising_id_is_left_out_but_not_a_sorted_measurement(name, values, effect, is_left_out):
    table = sales(300).assign(y=lambda t: t.y + effect * t.index / 300, **{name: values(np.random.default_rng(1))})
    assert drafted(table)["data"].get("exclude") == ([name] if is_left_out else None)


def test_validation_goes_by_time_only_where_order_matters():
    table = sales(400).assign(day=pd.date_range("2024-01-01", periods=400))
    assert drafted(table)["validation"] == {"folds": 5}
    walk = table.assign(y=np.random.default_rng(1).normal(size=400).cumsum()).sample(frac=1, random_state=0)
    assert drafted(walk)["validation"] == {"time": "day", "folds": 5}
    assert "Warning" not in init(walk).err
    assert (
        drafted(walk.assign(y=walk.y + 500 * pd.factorize(walk["size"])[0]), "--set", "data.categorical=[size]")[
            "validation"
        ]["time"]
        == "day"
    )


@pytest.mark.parametrize("options", [(), ("--estimator", "LinearRuleRegression")])
def test_repeated_noise_validates_as_noise(options):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 6)), columns=[*"abcdey"])
    init(pd.concat([noise] * 4), *options, "-o", "job.yaml")
    assert -0.2 < run("train", "job.yaml", "--json").json["metrics"]["validation"]["r2"] < 0.05


@pytest.mark.parametrize("rows", [2, 3, 5, 10, 12, 40])
@pytest.mark.parametrize("classes", [None, "ab", "a" + "b" * 39, "aabbbbbbbbc"])
def test_a_tiny_file_trains(rows, classes):
    table = sales(rows).assign(day=pd.date_range("2024-01-01", periods=rows))
    if classes:
        table["y"] = np.sort(np.resize([*classes], rows))
        table.loc[rows - 1, "y"] = classes[-1]
    init(table, "-o", "job.yaml")
    assert run("train", "job.yaml", "--json").json["rows"] == rows


def test_settings_override_what_init_would_choose():
    settings = ["validation=null", "clip.max=90", "by=[city]", "params.interactions=1"]
    config = drafted(sales(), *(word for setting in settings for word in ("--set", setting)))
    expected = {"validation": None, "clip": {"max": 90}, "by": ["city"], "params": {"interactions": 1}}
    assert {key: config[key] for key in expected} == expected
    assert "any key but" in init(sales(), "--set", "validation.path=other.csv", code=2).err


def test_a_code_for_missing_values_is_named_and_the_advice_works():
    table = sales().assign(price=lambda t: t.price.mask(t.index % 9 == 0, -200))
    assert "-200 lies far from the other values of 'price'" in init(table).err
    assert "Warning" not in init(table, "--set", "data.read={missing: [-200]}").err


def test_data_larger_than_memory_is_not_bounded_by_its_first_rows(monkeypatch):
    monkeypatch.setattr("linfit.training.memory.available_bytes", lambda: 10_000)
    Path("parts").mkdir()
    sales(400).to_parquet("parts/1.parquet")
    assert "clip" in run("init", "parts", "--target", "y").out
    sales(400).assign(y=lambda t: t.y - 50).to_parquet("parts/2.parquet")
    assert "out-of-core" in run("init", "parts", "--target", "y", "-o", "job.yaml").err
    assert "clip" not in Path("job.yaml").read_text()
    assert run("train", "job.yaml", "--json").json["metrics"]["validation"]["r2"] < 0.5
