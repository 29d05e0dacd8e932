import numpy as np
import pytest
from command_line import run, write_config
from hypothesis import given
from hypothesis import strategies as st
from samples import shops

from linfit.cli.layout import Layout
from linfit.text import TextTable

LONG = "_as_it_was_last_recorded_by_the_head_office"
WORDS = st.text("abc_", min_size=1, max_size=70) | st.sampled_from(["AND", "価格"])
TEXTS = st.lists(WORDS, max_size=4).map(" ".join)
FIGURES = st.floats(allow_nan=False).map("{:.6g}".format)


@st.composite
def tables(draw):
    texts, figures = draw(st.integers(1, 3)), draw(st.integers(0, 9))
    headings = draw(st.tuples(*[TEXTS] * (texts + figures)))
    rows = draw(st.lists(st.tuples(*[TEXTS] * texts, *[FIGURES] * figures), min_size=1, max_size=3))
    if draw(st.booleans()):
        return TextTable(draw(TEXTS), headings, rows, texts)
    subheading = [draw(TEXTS), *[""] * (len(headings) - 1)]
    return TextTable("", headings, [subheading, *rows], texts, subheadings=frozenset({0}))


@given(table=tables())
def test_any_table_fits_with_every_word_whole(table):
    lines = list(Layout(80, is_styled=False).table(table))
    assert max(map(len, lines)) <= 80
    headings = table.headings[bool(table.subheadings) :]
    words = {word for cells in ([table.title], headings, *table.rows) for cell in cells for word in cell.split()}
    assert {word for line in lines for word in line.split() if "─" not in word} == words


def test_a_wide_table_becomes_several_that_repeat_the_first_column():
    table = TextTable("", ["Name", "first", "second", "third"], [["a", "1,000,000", "2,000,000", "3,000,000"]])
    assert list(Layout(28, is_styled=False).table(table)) == [
        *("Name      first     second", "─" * 26, "a     1,000,000  2,000,000", ""),
        *("Name      third", "─" * 15, "a     3,000,000"),
    ]


@pytest.mark.parametrize(
    "command",
    [
        ["models"],
        ["models", "LogisticRuleRegression"],
        ["check", "config.yaml"],
        ["train", "config.yaml", "-o", "other.pkl"],
        ["explain"],
        ["evaluate", "model.pkl", "data.csv"],
        ["audit", "data.csv", "--decision", f"won{LONG}", "--positive", "yes", "--sensitive", f"sex{LONG},town{LONG}"],
    ],
    ids=lambda command: command[0],
)
def test_no_command_splits_a_word_at_80_columns(command, folder, monkeypatch):
    table = shops().drop(columns="y").add_suffix(LONG)
    table[f"sex{LONG}"] = np.resize([f"female{LONG}", f"male{LONG}"], len(table))
    params = {"sensitive_cols": [f"sex{LONG}"], "covariance_threshold": 0.1, "positive_target": "yes"}
    run("train", write_config(table, "DemographicParityClassifier", params, {"target": f"won{LONG}"}))
    printed = {}
    for width in (80, 1000):
        monkeypatch.setenv("COLUMNS", str(width))
        printed[width] = run(*command).out
    assert max(map(len, printed[80].splitlines())) <= 80
    # `train` says how long it took, which differs between runs.
    narrow, wide = ({word for word in text.split() if "─" not in word} for text in printed.values())
    assert len(wide ^ narrow) <= 4 * (command[0] == "train")
    assert {word for word in wide if LONG in word} <= narrow
