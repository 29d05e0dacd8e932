"""Every estimator in Python, on tables of many shapes, beside its fastest peer."""

import math
import multiprocessing
import resource
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.contenders import CONTENDERS, Contender
from benchmarks.harness import Table, ratio, seconds, timed
from benchmarks.processes import run_r
from benchmarks.shapes import tables

_PEER_MEMORY = 8 * 2**30
_LOWESS_POINTS = 300
_PATIENCE, _LEAST_WAIT = 3, 0.5


def run(quick: bool) -> list[Table]:
    fits = Table(
        "Fits in Python: times faster than the fastest peer",
        "linfit gets the raw data frame. The peer is scikit-lego, or imodels' RuleFit for rules; it gets the frame "
        "already encoded and filled, and its objective is not checked. (R) marks where quantreg's `rq`, on the filled "
        "frame and by the best of `br`, `fn`, `pfn` and `sfn`, is the faster peer. A peer is stopped (>) at "
        f"{_PATIENCE} times our time, but no sooner than {_LEAST_WAIT} s; it fails if it raises an error or needs over "
        "8 GB. A dash is a table that the estimator refuses. The own loss is Huber's, on each library's base class. "
        f"LOWESS includes predicting {_LOWESS_POINTS} rows; groups are a loop of fits.",
    )
    for place, table in tables(quick):
        fits.rows.append(place | {title: _beside_peers(table, found) for title, found in CONTENDERS.items()})
    return [fits]


def _work(kind: type, X: pd.DataFrame, table: pd.DataFrame, contender: Contender) -> Callable[[], None]:
    takes_weights = "w" in table and "sample_weight" in kind(**contender.params).fit.__code__.co_varnames
    weights = table.w.to_numpy() if takes_weights else None
    groups = list(table.groupby("g").indices.values()) if "g" in table else [slice(None)]
    parts = [(X.iloc[rows], table[contender.target].to_numpy()[rows], rows) for rows in groups]

    def work() -> None:
        for features, target, rows in parts:
            estimator = kind(**contender.params)
            estimator.fit(features, target, **({} if weights is None else {"sample_weight": weights[rows]}))
            if contender.name == "LowessRegression":
                estimator.predict(features[:_LOWESS_POINTS])

    return work


def _beside_peers(table: pd.DataFrame, contender: Contender) -> str:
    if (X := contender.features(table)) is None:
        return "–"
    if not find_spec(contender.peer.replace(":", ".").split(".")[0]):
        return "not installed"
    with warnings.catch_warnings(action="ignore"):
        own, _ = timed(_work(contender.own_class(), X, table, contender), 7, 1.0)
    patience = max(_PATIENCE * own, _LEAST_WAIT)
    filled = X.fillna(X.median(numeric_only=True))
    if (other := _time_in_python(filled, table, contender, patience)) is None:
        return f"peer fails ({seconds(own)})"
    in_r = _time_in_r(filled, table, contender, min(other, patience))
    if (best := min(other, in_r)) == math.inf:
        return f"> {ratio(patience / own)}"
    text = ratio(best / own) + " (R)" * (in_r < other)
    return text if best >= own else f"**{text}**"


def _time_in_python(X: pd.DataFrame, table: pd.DataFrame, contender: Contender, patience: float) -> float | None:
    """Infinity if the peer was stopped, and None if it failed."""
    # A server with the peers already imported makes a process that can be stopped cheap to start.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.breadth", "sklego.linear_model", "imodels"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_times, args=(X, table, contender, sender))
    process.start()
    sender.close()
    times: list[float] = []
    try:
        receiver.recv()
        while len(times) < 7 and sum(times) < 1.0 and receiver.poll(patience):
            times.append(receiver.recv())
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()
    return min(times, default=math.inf)


def _send_times(X: pd.DataFrame, table: pd.DataFrame, contender: Contender, sender: Any) -> None:
    """Sends None when ready, and then one time after another, until it is stopped or the peer fails."""
    resource.setrlimit(resource.RLIMIT_AS, (_PEER_MEMORY, _PEER_MEMORY))
    warnings.simplefilter("ignore")
    work = _work(contender.peer_class(), pd.get_dummies(X, drop_first=True).astype(np.float64), table, contender)
    sender.send(None)
    try:
        while True:
            sender.send(timed(work, repeats=1)[0])
    except Exception:
        return


def _time_in_r(X: pd.DataFrame, table: pd.DataFrame, contender: Contender, patience: float) -> float:
    """Infinity if R has no such estimator, is not installed, or was stopped."""
    if contender.name not in ("QuantileRegression", "LADRegression"):
        return math.inf
    frame = X.join(table[[name for name in ("y", "w", "g") if name in table]])
    columns = np.array([pd.factorize(cells)[0] if name[0] == "t" else cells for name, cells in frame.items()], float)
    printed = run_r("breadth.R", columns, contender.params.get("quantile", 0.5), patience, *frame.columns)
    return math.inf if printed is None else float(printed)
