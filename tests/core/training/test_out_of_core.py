"""Training out-of-core on Parquet, here and on a real Dask cluster on loopback."""

import json
import platform
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import coefficients, explanation, run, write_config
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from samples import frame_of, in_parts, shops

import linfit
from linfit import cluster
from linfit.models.base.encoder import medians
from linfit.training import dataset, memory

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.xdist_group("cluster")]

NUMBERS = {"exclude": ["won"]}
JOBS = {
    "QuantileRegression": ({"quantile": 0.8, "alpha": 0.01}, NUMBERS | {"standardize": True, "calendar": ["weekday"]}),
    "ImbalancedLinearRegression": ({"overestimation_punishment_factor": 5}, NUMBERS | {"weight": "w"}),
    "LinearRegression": ({"loss": "tweedie"}, {"target": "price", "exclude": ["won"], "weight": "w"}),
    "LogisticRegression": ({}, {"target": "town", "exclude": ["won"]}),
    "ProbWeightRegression": ({}, {"features": ["price", "w"]}),
    "DemographicParityClassifier": (
        {"covariance_threshold": 0.01, "sensitive_cols": ["town"], "positive_target": "yes"},
        {"target": "won", "exclude": ["y"]},
    ),
}


def write_parts(estimator, **keys):
    table = shops(6000).assign(w=lambda rows: rows.index % 5).sort_values("town")
    table.loc[::50, ["y", "won"]] = None
    Path("parts").mkdir()
    for k in range(6):
        table[k * 1000 : (k + 1) * 1000].to_parquet(f"parts/{k}.parquet")
    params, data = JOBS.get(estimator, ({}, NUMBERS))
    write_config("", estimator, params, data | {"path": "parts"}, **keys)


def trained(*options):
    return run("train", "config.yaml", "--json", *options).json, coefficients()


@pytest.mark.parametrize("estimator", JOBS)
def test_out_of_core_reaches_the_optimum_found_in_memory(estimator, monkeypatch):
    write_parts(estimator)
    (in_memory, expected), fill = trained(), explanation()["fill"]
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    out_of_core, found = trained()
    assert any("out-of-core" in note for note in out_of_core["notes"])
    assert (out_of_core["rows"], out_of_core["warnings"]) == (in_memory["rows"], in_memory["warnings"])
    assert out_of_core["objective"] == approx(in_memory["objective"], rel=1e-8)
    assert out_of_core["gap"] <= 1e-8
    # Rows that lie on the plane fall on either side of it by rounding.
    for done in (out_of_core, in_memory):
        done["metrics"]["train"].pop("coverage", None)
    assert out_of_core["metrics"]["train"] == approx(in_memory["metrics"]["train"], rel=1e-3)
    assert found == approx(expected, rel=1e-3, abs=1e-4)
    assert explanation()["fill"] == fill


def test_data_that_is_not_in_memory_is_validated_on_a_sample(monkeypatch):
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=(2, 1_400_000)) / 4 + 3
    table = pd.DataFrame({"x": x, "years": years, "guess": x + 0.5, "y": years * (x + rng.normal(size=len(x)) / 4)})
    table.to_parquet("rows.parquet", row_group_size=200_000)
    data = {"path": "rows.parquet", "exposure": "years", "exclude": ["guess"]}
    write_config("", "LinearRegression", data=data, validation={"holdout": 0.2}, baseline={"column": "guess"})
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    done, found = trained()
    assert done["rows"] == len(x)
    assert "on a random sample of" in done["validation"]["method"]
    assert found["x"] == approx(1, abs=0.01)
    assert done["metrics"]["validation"]["skill"] == approx(1 - 0.2**0.5, abs=0.01)


def test_a_huge_row_group_is_streamed_to_the_same_model(monkeypatch):
    x = np.arange(2_200_000) % 1000.0
    pd.DataFrame({"x": x, "y": 3 + 2 * x}).to_parquet("huge.parquet", row_group_size=len(x))
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    model = linfit.train({"data": {"path": "huge.parquet", "target": "y"}, "estimator": "ImbalancedLinearRegression"})
    assert model.record.rows == len(x)
    assert [term["coefficient"] for term in model.explain()["terms"]] == approx([3, 2])


@given(st.integers(1, 20_000), st.sampled_from([2, 50, 10**9]), st.integers(1, 7), st.booleans())
def test_medians_out_of_core_are_exact(rows, distinct, pieces, is_sorted):
    values = np.random.default_rng(rows).integers(0, distinct, rows).astype(float)
    values = np.append(np.sort(values) if is_sorted else values, np.nan)
    for source in (in_parts(values, pieces), frame_of({"x": values})):
        assert medians(source, ["x"]) == {"x": np.nanmedian(values)}


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, and the processes of its two workers."""
    from distributed import Client

    home = tmp_path_factory.mktemp("dask")

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "scheduler.json"]
        return subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0"), *(start("worker", "--nthreads", "1", "--no-nanny") for _ in "ab")]
    try:
        with Client(scheduler_file=str(home / "scheduler.json"), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads((home / "scheduler.json").read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_folds_groups_and_predictions_on_a_cluster_equal_the_local_ones(dask):
    address, _ = dask
    write_parts("ImbalancedLinearRegression", by=["town"], tune={"alpha": [0, 1]}, validation={"folds": 2})
    run("train", "config.yaml", "-o", "local.pkl")
    run("train", "config.yaml", "--scheduler", address)
    assert Path("model.pkl").read_bytes() == Path("local.pkl").read_bytes()
    arguments = ["predict", "model.pkl", "parts", "--keep", "town", "--reasons", 1]
    assert run(*arguments, "--scheduler", address) == run(*arguments)
    pd.read_parquet("parts").to_csv("rows.csv", index=False)
    assert run("predict", "model.pkl", "rows.csv", "--scheduler", address) == run("predict", "model.pkl", "rows.csv")


@pytest.mark.parametrize("estimator", ["LinearRegression", "AdditiveRegression", "LinearRuleRegression"])
def test_a_fit_on_a_cluster_predicts_as_the_local_one(dask, estimator):
    write_parts(estimator)
    run("train", "config.yaml", "-o", "local.pkl")
    assert "out-of-core" in run("train", "config.yaml", "--scheduler", dask[0]).err
    local, remote = (run("predict", model, "parts").frame for model in ("local.pkl", "model.pkl"))
    pd.testing.assert_frame_equal(local, remote, rtol=1e-6, atol=1e-6)


def test_validation_on_a_cluster_leaves_the_fit_out_of_core(dask):
    write_parts("QuantileRegression", validation={"folds": 2})
    (local, _), (remote, _) = trained(), trained("--scheduler", dask[0])
    assert any("out-of-core" in note for note in remote["notes"])
    assert remote["metrics"]["validation"] == approx(local["metrics"]["validation"], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "own", "theirs"),
    [
        ("platform.python_version", lambda: "3.99.1", platform.python_version()),
        ("__version__", "9.9", linfit.__version__),
    ],
    ids=["python", "linfit"],
)
def test_another_version_on_the_cluster_is_an_error_that_names_both(dask, monkeypatch, name, own, theirs):
    write_parts("QuantileRegression")
    monkeypatch.setattr(f"linfit.cluster.{name}", own)
    message = run("train", "config.yaml", "--scheduler", dask[0], code=1).err
    assert theirs in message
    assert (own() if callable(own) else own) in message


def test_a_worker_killed_midway_through_a_fit_changes_nothing(dask, monkeypatch):
    address, workers = dask
    write_parts("QuantileRegression")
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    run("train", "config.yaml", "-o", "local.pkl")
    parts_read = []

    def kill_in_the_fifth_pass(*_):
        parts_read.append(1)
        if len(parts_read) == 6 * 4 + 1:
            workers[0].kill()

    monkeypatch.setattr(dataset, "report_progress", kill_in_the_fifth_pass)
    run("train", "config.yaml", "--scheduler", address)
    assert workers[0].wait(timeout=5) < 0
    assert Path("model.pkl").read_bytes() == Path("local.pkl").read_bytes()


def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch):
    write_parts("ProbWeightRegression")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    # A port that is bound but not listening refuses connections, and cannot be anyone else's.
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert (
            f"No Dask scheduler answered at {address}"
            in run("train", "config.yaml", "--scheduler", address, code=1).err
        )
