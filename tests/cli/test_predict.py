import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import coefficients, explanation, predict, run_process, train
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from samples import add_up, line, shops

import linfit

pytestmark = pytest.mark.usefixtures("folder")


def test_the_three_formats_hold_the_same_exact_values():
    table = shops().drop(columns="y")
    train(table, "LogisticRuleRegression", data={"target": "won"})
    options = ["--keep", "town", "--reasons", 1]
    written = predict(table, *options).frame
    assert list(written) == ["town", "prediction", "p_no", "p_yes", "reason_1", "effect_1"]
    assert_array_equal(written[["p_no", "p_yes"]], linfit.load("model.pkl").predict_proba(table))
    for name in ("out.jsonl", "out.parquet"):
        predict(table, *options, "-o", name)
    lines = pd.DataFrame(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    for other in (lines, pd.read_parquet("out.parquet")):
        pd.testing.assert_frame_equal(other, written, check_exact=True, check_dtype=False)
    assert ".parquet" in predict(table, "-o", "out.xlsx", code=2).err


def test_kept_cells_come_back_as_typed_unless_a_spreadsheet_would_run_them():
    train(line(), "LADRegression")
    cells = ["007", "1.50", 'say "hi", twice', "two\nlines", "", "-5", "+44 20", "=1+1", "@SUM(A1)", "-2|cmd!A"]
    table = {"=id": cells, "x": 1}
    guarded = predict(table, "--keep", "=id")
    assert [row[0] for row in guarded.rows] == ["'=id", *cells[:7], *(f"'{cell}" for cell in cells[7:])]
    assert "4 cells" in guarded.err
    assert [row[0] for row in predict(table, "--keep", "=id", "--verbatim").rows] == ["=id", *cells]


def test_a_kept_column_cannot_shadow_the_prediction():
    train(line(), "LADRegression")
    assert "prediction" in predict({"x": [1], "prediction": [2]}, "--keep", "prediction", code=2).err


@pytest.mark.parametrize("intercept", [True, False])
def test_new_levels_and_missing_values_are_scored_as_typical_and_counted(intercept):
    table = shops()[["price", "town", "y"]]
    train(table, "LADRegression", {"fit_intercept": intercept})
    new = {"price": [table.price.median(), None, 1, 1, 1], "town": ["Leeds", "Leeds", "Leeds", "Hull", None]}
    done = predict(new)
    values = done.frame.prediction
    assert values[1] == values[0]
    assert values[2] == values[3] == values[4]
    assert "1 row had no 'price'" in done.err
    assert "1 row had a level of 'town' unseen in training, such as 'Hull'" in done.err
    assert "new.csv:3" in predict(new, "--strict", "-o", "out.csv", code=3).err
    assert not Path("out.csv").exists()


def test_simplex_weights_refuse_missing_values():
    table = {"a": [1, 2, 3], "b": [3, 1, 2], "y": [2, 1.5, 2.5]}
    train(table, "ProbWeightRegression")
    assert "new.csv:3" in predict({"a": [1, None], "b": [1, 2]}, code=3).err
    assert "'a' has missing values" in train(table | {"a": [1, None, 3]}, "ProbWeightRegression", code=3).err


def test_a_row_does_not_depend_on_the_others():
    table = shops(70_000).drop(columns="won")
    train(table[:500], "LinearRuleRegression", {"useOrd": True}, {"calendar": ["weekday"]}, by=["town"])
    whole = predict(table).frame.prediction
    for rows in ([69_999], [32_768, 5, 32_767]):
        assert list(predict(table.iloc[rows]).frame.prediction) == list(whole[rows])


def test_reasons_are_the_terms_furthest_from_their_average():
    table = shops().drop(columns="won")
    train(table, "LinearRuleRegression", {"useOrd": True})
    explained = explanation()
    terms = explained["terms"][1:]
    parts = np.array([[add_up(explained | {"terms": [term]}, row) for term in terms] for _, row in table.iterrows()])
    complete = table.notna().all(axis=1).to_numpy()
    table, parts, effects = table[complete], parts[complete], (parts - parts.mean(axis=0))[complete]
    written = predict(table, "--reasons", 2).frame
    for rank, chosen in enumerate(np.argsort(-np.abs(effects), axis=1).T[:2], start=1):
        assert_allclose(written[f"effect_{rank}"], effects[np.arange(len(table)), chosen], atol=1e-9)
        names = [terms[k]["term"] if parts[row, k] else f"NOT ({terms[k]['term']})" for row, k in enumerate(chosen)]
        assert list(written[f"reason_{rank}"]) == names


def test_reasons_among_many_levels_are_those_found_by_trying_every_term():
    rng = np.random.default_rng(0)
    codes = np.concatenate([np.arange(240) % 60, np.zeros(100, int), np.ones(80, int), np.full(70, 59)])
    table = pd.DataFrame({"c": [f"c{k}" for k in codes], "x": rng.normal(size=490), "y": rng.normal(size=60)[codes]})
    train(table, "ImbalancedLinearRegression")
    slopes = pd.Series(coefficients()).drop("(intercept)")

    def parts(rows):
        return (
            pd.DataFrame({t: rows.x if t == "x" else rows.c == t.removeprefix("c == ") for t in slopes.index}) * slopes
        )

    new = pd.DataFrame({"c": ["new", *table.c], "x": rng.normal(size=491)})
    effects = (parts(new) - parts(table).mean()).to_numpy(float)
    largest = np.take_along_axis(effects, np.argsort(-np.abs(effects), axis=1)[:, :3], axis=1)
    assert_allclose(predict(new, "--reasons", 3).frame.filter(like="effect"), largest, atol=1e-9)


def test_many_groups_over_many_batches_keep_rows_in_order_and_their_places():
    rows = np.arange(300_000)
    table = pd.DataFrame({"id": rows, "x": rows % 7, "g": rows % 120, "y": rows % 7 * (rows % 120)})
    train(table[:3600], "ImbalancedLinearRegression", data={"exclude": ["id"]}, by=["g"])
    assert_allclose(predict(table, "--keep", "id").frame[["id", "prediction"]], table[["id", "y"]], atol=1e-8)
    assert "new.csv:250002" in predict(table.assign(g=table.g.mask(rows == 250_000, 999)), "--strict", code=3).err


def test_reasons_are_empty_where_the_terms_run_out():
    train(line(), "QuantileRegression", {"quantile": [0.1, 0.5]})
    _, row = predict({"x": [1]}, "--reasons", 2).rows
    assert (row[2], row[4:]) == ("x", ["", ""])


def test_a_file_with_no_rows_gives_a_header_and_a_warning():
    train(shops().drop(columns="won"), "LADRegression", by=["town"])
    done = predict(shops()[:0], "--reasons", 1, "--keep", "town")
    assert done.out == "town,prediction,reason_1,effect_1\n"
    assert "no rows" in done.err


def test_rare_levels_are_pooled_but_not_counted_as_unseen():
    levels = [f"c{k}" for k in range(1200) for _ in range(4 if k < 999 else 2)]
    done = train(
        {"city": levels, "y": [float(int(c[1:]) if int(c[1:]) < 999 else -5) for c in levels]}, "LADRegression"
    )
    assert "pooled" in done.err
    assert len(coefficients()) == 1000
    predicted = predict({"city": ["c0", "c7", "c1100"]})
    assert list(predicted.frame.prediction) == approx([0, 7, -5], abs=1e-9)
    assert predicted.err == ""


def test_calendar_parts_match_pandas():
    moments = pd.Series(pd.date_range("1968-12-25", periods=400, freq="71h"))
    effects = {"weekday": moments.dt.day_of_week == 6, "month": moments.dt.month == 2, "hour": moments.dt.hour == 23}
    effects |= {"year": moments.dt.year == 1969, "day": moments.dt.day == 31, "quarter": moments.dt.quarter == 4}
    levels = {"weekday": "Sunday", "month": "February", "hour": 23, "year": 1969, "day": 31, "quarter": "Q4"}
    for part, holds in effects.items():
        train({"when": moments, "y": 10.0 * holds}, "LinearRuleRegression", data={"calendar": [part]})
        assert list(predict({"when": moments}).frame.prediction) == approx(list(10.0 * holds), abs=1e-9)
        if part != "year":
            assert any(term.endswith(f"= {levels[part]}") for term in coefficients()), coefficients()
    assert "needs a date column" in train(line(), "LADRegression", data={"calendar": ["month"]}, code=2).err


def test_a_smoother_finishes_a_file_of_several_batches_on_two_threads():
    rng = np.random.default_rng(0)
    train(dict(zip("abcy", rng.normal(size=(4, 200)), strict=True)), "LowessRegression")
    Path("parts").mkdir()
    for name in "123":
        pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc")).to_csv(f"parts/{name}.csv", index=False)
    done = run_process("predict", "model.pkl", "parts", env=os.environ | {"OPENBLAS_NUM_THREADS": "2"})
    assert len(done.frame) == 9000
