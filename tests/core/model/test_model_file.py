import hashlib
import os
import pickle
import pickletools
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from command_line import explanation, predict, run, train, write_config
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import FORMAT_1, FORMAT_2, line, shops

import linfit
from linfit.model import storage
from linfit.models.base.errors import DataError
from linfit.models.registry import NAMES

pytestmark = pytest.mark.usefixtures("folder")
KEPT = sorted([*FORMAT_1.glob("*.pkl"), *FORMAT_2.glob("*.pkl")])


@cache
def model_bytes():
    train(line(40), "LowessRegression")
    return Path("model.pkl").read_bytes()


def test_python_and_the_command_agree():
    table = shops().drop(columns="won")
    train(table, "QuantileRegression", {"quantile": [0.1, 0.9]}, by=["town"])
    written = predict(table).frame.to_numpy()
    for model in (joblib.load("model.pkl"), linfit.load("model.pkl"), linfit.train("config.yaml")):
        assert_array_equal(model.predict(table), written)
        assert model.explain() == explanation()


def test_a_classifier_gives_the_users_own_labels():
    table = line().assign(y=lambda rows: (rows.y > 11).astype(int))
    config = {"data": {"path": "data.csv", "target": "y"}, "estimator": "LogisticRuleRegression"}
    table.to_csv("data.csv", index=False)
    model = linfit.train(config)
    assert (model.predict(table) == table.y).mean() > 0.9
    assert model.predict_proba(table).shape == (len(table), 2)


def test_the_pickle_is_one_call_over_plain_data():
    opcodes = [(opcode.name, argument) for opcode, argument, _ in pickletools.genops(model_bytes())]
    assert [name for name, _ in opcodes if "GLOBAL" in name or name == "REDUCE"] == ["STACK_GLOBAL", "REDUCE"]
    assert [argument for _, argument in opcodes if isinstance(argument, str)][:2] == [storage.__name__, "restore_model"]


def test_the_same_run_gives_the_same_bytes_and_records_the_datas_hash():
    train(shops().drop(columns="won"), "LinearRuleRegression", validation={"folds": 2})
    first = Path("model.pkl").read_bytes()
    run("train", "config.yaml", "--jobs", 1)
    assert Path("model.pkl").read_bytes() == first
    assert linfit.load("model.pkl").record.data_sha256 == hashlib.sha256(Path("data.csv").read_bytes()).hexdigest()


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


class MakesFolderInsideAModel:
    def __reduce__(self):
        return storage.restore_model, (1, "", MakesFolder(), b"")


@pytest.mark.parametrize("foreign", [MakesFolder(), MakesFolderInsideAModel(), {"a": 1}, storage.restore_model])
def test_a_foreign_pickle_is_refused_without_running(foreign):
    Path("model.pkl").write_bytes(pickle.dumps(foreign, protocol=4))
    assert "model.pkl" in run("explain", code=3).err
    assert not Path("ran").exists()


def test_a_newer_format_says_so(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("linfit.model.model.FORMAT", 3)
        train(line(), "LADRegression")
    assert "newer linfit" in run("explain", code=3).err


@settings(max_examples=300)
@given(st.data())
def test_any_change_to_the_bytes_is_refused(data):
    content = model_bytes()
    at = data.draw(st.integers(0, 130) | st.integers(0, len(content)) | st.integers(len(content) - 12, len(content)))
    removed = data.draw(st.sampled_from([0, 1, 1, 2, len(content)]))
    altered = content[:at] + data.draw(st.binary(max_size=2)) + content[at + removed :]
    Path("altered.pkl").write_bytes(altered)
    # Bytes 1 to 10 hold only the pickle's protocol and a hint for buffering.
    if altered[:1] + altered[11:] != content[:1] + content[11:]:
        with pytest.raises(DataError, match=r"altered\.pkl"):
            linfit.load("altered.pkl")


def test_train_never_overwrites_what_is_not_a_model():
    write_config(line(), "LADRegression")
    Path("notes.txt").write_text("keep me")
    for name in ("notes.txt", "data.csv", "config.yaml"):
        before = Path(name).read_bytes()
        run("train", "config.yaml", "-o", name, code=2)
        assert Path(name).read_bytes() == before


def test_the_default_output_belongs_to_one_config():
    train(line(), "LADRegression")
    run("train", "./config.yaml", "--set", "params.alpha=1")
    Path("other.yaml").write_text(Path("config.yaml").read_text())
    assert "another config (config.yaml)" in run("train", "other.yaml", code=2).err
    run("train", "other.yaml", "-o", "model.pkl")


@pytest.mark.parametrize("saved", KEPT, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_file_of_each_format_still_opens_whole(saved):
    recorded = pd.read_csv(saved.with_suffix(".csv"))
    predicted = run("predict", saved, FORMAT_1 / "rows.csv").frame
    pd.testing.assert_frame_equal(predicted, recorded, rtol=1e-12)
    model = linfit.load(saved)
    assert model.roles.target in run("explain", saved).out
    assert model.predictor.edited or np.isfinite(list(model.record.train["metrics"].values())).all()


def test_a_file_is_kept_for_every_estimator():
    kept = {linfit.load(saved).estimator for saved in KEPT}
    assert set(NAMES) - kept == {"BaseScipyMinimizeRegressor"}
    assert kept - set(NAMES), "a model with a loss of its own is missing"


def test_predicting_needs_named_columns():
    train(line(), "LADRegression")
    with pytest.raises(DataError, match="give a data frame"):
        linfit.load("model.pkl").predict(np.ones((2, 1)))


@pytest.mark.parametrize("compress", [3, ("gzip", 1), ("bz2", 1), ("xz", 1), ("lzma", 1)], ids=str)
def test_a_model_that_joblib_compressed_opens_and_can_be_replaced(compress):
    train(line(), "LADRegression")
    expected = predict(line()).out
    joblib.dump(joblib.load("model.pkl"), "model.pkl", compress=compress)
    assert predict(line()).out == expected
    Path("cut.pkl").write_bytes(Path("model.pkl").read_bytes()[:300])
    assert "cut.pkl" in run("explain", "cut.pkl", code=3).err
    run("train", "config.yaml")


@pytest.mark.parametrize("saved", sorted(FORMAT_1.glob("*.pkl")), ids=lambda path: path.stem)
def test_format_1_opens_through_joblib_and_saves_again(saved):
    model = joblib.load(saved)
    model.save("again.pkl")
    assert run("predict", "again.pkl", FORMAT_1 / "rows.csv").out == run("predict", saved, FORMAT_1 / "rows.csv").out
    assert linfit.load("again.pkl").record == model.record
