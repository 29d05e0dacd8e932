import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import predict, run, train

pytestmark = pytest.mark.usefixtures("folder")


def customers(effect_of_one=0):
    who = np.arange(1500) % 150
    x = np.random.default_rng(0).integers(0, 10, len(who))
    emails = [f"user{k}@example.com" for k in who]
    y = 10.0 * (x > 4) + effect_of_one * (who == 7)
    return pd.DataFrame({"email": emails, "x": x, "pay": 91234 + np.arange(len(who)) % 7, "y": y})


def emails_in(text):
    return set(re.findall(r"user\d+@example.com", text, re.IGNORECASE))


def saved():
    return Path("model.pkl").read_text("latin-1")


def test_a_column_that_no_term_uses_leaves_no_value_in_the_file():
    table = customers()
    table.loc[0, "email"] = "USER0@example.com"
    assert "USER0@example.com" in train(table, "LinearRuleRegression").err
    assert not emails_in(saved())
    assert not re.search(r"\b9123\d\b", saved())
    assert not predict({"email": ["new@example.com", None], "x": [1, 9], "pay": [None, 1]}, "--strict").err


def test_a_used_column_keeps_only_the_levels_shown_and_still_knows_the_others():
    train(customers(effect_of_one=5000), "LinearRuleRegression", {"lambda0": 0.001, "lambda1": 0.001})
    assert "user7@example.com" in emails_in(saved())
    assert emails_in(saved()) == emails_in(run("explain", "--format", "json").out)
    assert len(emails_in(saved())) <= 2
    rows = {"email": ["USER7@example.com", "USER8@example.com", "new@example.com"], "x": 1, "pay": 91234}
    done = predict(rows)
    np.testing.assert_allclose(done.frame.prediction, [5000, 0, 0], atol=1e-6)
    assert "1 row had a level of 'email' unseen in training, such as 'new@example.com'" in done.err


def test_levels_that_are_left_out_do_not_change_how_the_others_match():
    codes = np.tile(["1", "01", "A", "B", "C", "D"], 50)
    train({"code": codes, "y": 9.0 * (codes == "1")}, "LinearRuleRegression")
    np.testing.assert_allclose(predict("code\n1\n01\nA\n", "--strict").frame.prediction, [9, 0, 0], atol=1e-9)


def test_groups_without_a_table_of_their_own_are_not_named():
    train(customers().drop(columns="pay"), "LADRegression", by=["email"])
    assert not emails_in(saved())
    assert not predict({"email": ["User8@example.com"], "x": [1]}, "--strict").err
    assert "is new" in predict({"email": ["new@example.com"], "x": [1]}, "--strict", code=3).err
