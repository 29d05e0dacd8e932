"""Every estimator on tables of many shapes: in Python beside its peer, and by command beside reading the file."""

import multiprocessing
import resource
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import linfit
from benchmarks.harness import Table, ratio, seconds, timed
from benchmarks.processes import LINFIT, measure, python, train_command
from benchmarks.shapes import SHAPES

_ROLES = ["y", "won", "s", "w", "g"]
_PEER_MEMORY = 8 * 2**30
_LOWESS_POINTS = 300
_LOWESS_COMMAND_ROWS = 5000


@dataclass(frozen=True)
class Contender:
    name: str
    peer: str = "sklego.linear_model"
    params: dict[str, Any] = field(default_factory=dict)
    target: str = "y"


_BOUND = {"covariance_threshold": 0.05, "sensitive_cols": ["s"]}
CONTENDERS = {
    "Quantile": Contender("QuantileRegression", params={"quantile": 0.75}),
    "Imbalanced": Contender("ImbalancedLinearRegression", params={"overestimation_punishment_factor": 4}),
    "Simplex": Contender("ProbWeightRegression"),
    "Dead zone": Contender("DeadZoneRegressor"),
    "LOWESS": Contender("LowessRegression", params={"sigma": 20}),
    "Parity": Contender("DemographicParityClassifier", params=_BOUND, target="won"),
    "Opportunity": Contender("EqualOpportunityClassifier", params=_BOUND | {"positive_target": 1}, target="won"),
    "Rules": Contender("LinearRuleRegression", "imodels:RuleFitRegressor"),
    "Logistic rules": Contender("LogisticRuleRegression", "imodels:RuleFitClassifier", target="won"),
}


def run(quick: bool) -> list[Table]:
    fits = Table(
        "Fits in Python: times faster than the peer",
        "linfit gets the raw data frame; the peer gets it already encoded and filled, and its objective is not "
        "checked. The peer is scikit-lego, or imodels' RuleFit for rules. It is stopped (>) at five times our time, "
        "but no sooner than one second and no later than fifteen; it fails if it raises an error or needs over 8 GB. "
        f"A dash is a table that the estimator refuses. LOWESS includes predicting {_LOWESS_POINTS} rows; groups are "
        "a loop of fits.",
    )
    commands = Table(
        "Commands: time over that of reading the file",
        "Whole processes on CSV, over a process that only runs `pandas.read_csv`; lower is better. `train` has a "
        "column for each estimator. The other commands share their code, and show the worse of the quantile and "
        f"logistic rule models. LOWESS trains on the first {_LOWESS_COMMAND_ROWS:,} rows.",
    )
    shapes = list(SHAPES)[3:4] if quick else SHAPES
    contenders = dict(list(CONTENDERS.items())[:2]) if quick else CONTENDERS
    for rows in [3000] if quick else [3000, 100_000]:
        for shape in shapes:
            table = SHAPES[shape](rows)
            place = {"Shape": shape, "Rows": f"{len(table):,}"}
            fits.rows.append(place | {title: _beside_peer(table, found) for title, found in contenders.items()})
            with tempfile.TemporaryDirectory() as folder:
                commands.rows.append(place | _beside_reading(table, contenders, Path(folder)))
    return [fits, commands]


def _features(table: pd.DataFrame, contender: Contender) -> pd.DataFrame | None:
    X = table.drop(
        columns=[name for name in _ROLES if name in table and name not in contender.params.get("sensitive_cols", ())]
    )
    is_refused = contender.name == "ProbWeightRegression" and X.select_dtypes("number").dropna().shape != X.shape
    return None if is_refused else X


def _work(kind: type, X: pd.DataFrame, table: pd.DataFrame, contender: Contender) -> Callable[[], None]:
    groups = list(table.groupby("g").indices.values()) if "g" in table else [slice(None)]
    parts = [(X.iloc[rows], table.iloc[rows]) for rows in groups]

    def work() -> None:
        for features, rest in parts:
            estimator = kind(**contender.params)
            takes_weights = "w" in rest and "sample_weight" in estimator.fit.__code__.co_varnames
            estimator.fit(
                features,
                rest[contender.target].to_numpy(),
                **({"sample_weight": rest.w.to_numpy()} if takes_weights else {}),
            )
            if contender.name == "LowessRegression":
                estimator.predict(features[:_LOWESS_POINTS])

    return work


def _beside_peer(table: pd.DataFrame, contender: Contender) -> str:
    if (X := _features(table, contender)) is None:
        return "–"
    if not find_spec(contender.peer.replace(":", ".").split(".")[0]):
        return "not installed"
    with warnings.catch_warnings(action="ignore"):
        own, _ = timed(_work(getattr(linfit, contender.name), X, table, contender), 3, 1.0)
    # A server with the peers already imported makes a process that can be stopped cheap to start.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.breadth", "sklego.linear_model", "imodels"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_time_peer, args=(X, table, contender, sender))
    process.start()
    sender.close()
    patience = min(max(5 * own, 1.0), 15.0)
    try:
        receiver.recv()
        if not receiver.poll(patience):
            return f"> {ratio(patience / own)}"
        other = receiver.recv()
        while other < 0.2 and receiver.poll(1.0) and (again := receiver.recv()) is not None:
            other = min(other, again)
    except EOFError:
        return f"peer fails ({seconds(own)})"
    finally:
        process.kill()
        process.join()
    return ratio(other / own) if other >= own else f"**{ratio(other / own)}**"


def _time_peer(X: pd.DataFrame, table: pd.DataFrame, contender: Contender, sender: Any) -> None:
    """Sends None when ready, three times, and None."""
    resource.setrlimit(resource.RLIMIT_AS, (_PEER_MEMORY, _PEER_MEMORY))
    warnings.simplefilter("ignore")
    module, _, name = contender.peer.partition(":")
    kind = getattr(import_module(module), name or contender.name)
    encoded = pd.get_dummies(X.fillna(X.median(numeric_only=True)), drop_first=True).astype(np.float64)
    work = _work(kind, encoded, table, contender)
    sender.send(None)
    try:
        for _ in range(3):
            sender.send(timed(work, repeats=1)[0])
    except Exception:
        return
    sender.send(None)


def _beside_reading(table: pd.DataFrame, contenders: dict[str, Contender], folder: Path) -> dict[str, str]:
    table.to_csv(folder / "data.csv", index=False)
    table[:_LOWESS_COMMAND_ROWS].to_csv(folder / "head.csv", index=False)
    reading = measure(python("import pandas; pandas.read_csv('data.csv')"), folder, repeats=2).seconds
    cells = {"Reading": seconds(reading)}
    for title, contender in contenders.items():
        if (X := _features(table, contender)) is None:
            cells[title] = "–"
            continue
        data = {"target": contender.target, "features": list(X), "weight": "w" if "w" in table else None}
        path = "head.csv" if title == "LOWESS" else "data.csv"
        keys = {"data": data, "params": contender.params, "by": ["g"] if "g" in table else []}
        cells[title] = ratio(
            measure(train_command(folder, title, path, contender.name, **keys), folder).seconds / reading
        )
    others = {
        "predict": ["data.csv", "-o", "out.csv"],
        "evaluate": ["data.csv"],
        "explain": [],
        "export": [],
        "report": ["data.csv", "-o", "out.html"],
    }
    models = [f"{title}.pkl" for title in ("Quantile", "Logistic rules") if title in contenders]
    for command, arguments in others.items():
        worst = max(measure([*LINFIT, command, model, *arguments], folder).seconds for model in models)
        cells[f"`{command}`"] = ratio(worst / reading)
    return cells
