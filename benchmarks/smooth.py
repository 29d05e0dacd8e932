"""Imbalanced least squares and simplex weights beside scikit-lego."""

import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np

import linfit
from benchmarks.harness import Table, ratio, seconds, timed
from benchmarks.synthetic import DATA
from linfit.models.base.arrays import FloatArray

_FACTOR = 5


def run(quick: bool) -> list[Table]:
    method = "Times are of `fit` in Python. Excess is how far scikit-lego's objective is above ours, as a share of it."
    imbalanced = Table("Imbalanced least squares", f"20 columns, and a factor of {_FACTOR}. {method}")
    for rows in (1000, 50_000) if quick else (1000, 50_000, 1_000_000):
        for title, make in DATA.items():
            row = _compare(
                "ImbalancedLinearRegression",
                {"overestimation_punishment_factor": _FACTOR},
                *make(rows, 20),
                lambda residuals: np.where(residuals < 0, _FACTOR, 1) @ residuals**2,
                target=10 if rows == 1_000_000 else None,
            )
            imbalanced.rows.append({"Data": title} | row)
    simplex = Table(
        "Simplex weights",
        f"A blend of 20 forecasts whose errors are related. {method} "
        "It is negative where its weights slightly break the constraints. "
        "Where it gives no answer, its time is that until it reports the problem as infeasible.",
    )
    for rows in (1000, 5000) if quick else (1000, 20_000, 200_000):
        target = 100 if rows == 200_000 else None
        simplex.rows.append(_compare("ProbWeightRegression", {}, *_forecasts(rows, 20), lambda r: r @ r, target))
    return [imbalanced, simplex]


def _forecasts(rows: int, columns: int) -> tuple[FloatArray, FloatArray]:
    rng = np.random.default_rng(0)
    y = rng.standard_normal(rows)
    shared = rng.standard_normal((rows, 3)) @ rng.random((3, columns))
    return y[:, None] + shared + rng.standard_normal((rows, columns)) * rng.uniform(0.3, 2, columns), y


def extra_memory(fit: Callable[[], object]) -> int:
    """The most bytes that `fit` holds at once."""
    tracemalloc.start()
    try:
        fit()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _compare(
    name: str,
    params: dict[str, Any],
    X: FloatArray,
    y: FloatArray,
    loss: Callable[[FloatArray], float],
    target: int | None,
) -> dict[str, str]:
    ours = getattr(linfit, name)(**params)
    time, _ = timed(lambda: ours.fit(X, y), repeats=9, budget=1.0)
    memory = ratio(extra_memory(lambda: ours.fit(X, y)) / X.nbytes, 1 if target else None, at_most=True)
    row = {"Rows": f"{len(X):,}", "linfit": seconds(time), "Gap": f"{ours.gap_:.0e}", "Memory / X": memory}
    if not find_spec("sklego"):
        return row | {"scikit-lego": "not installed"}
    from sklego import linear_model

    def fit_peer() -> Any:
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            return getattr(linear_model, name)(**params).fit(X, y)

    peer_time, peer = timed(fit_peer, repeats=3, budget=1.0)
    excess = "no answer" if peer is None else f"{loss(y - peer.predict(X)) / loss(y - ours.predict(X)) - 1:.0e}"
    return row | {"scikit-lego": seconds(peer_time), "Excess": excess, "Speed-up": ratio(peer_time / time, target)}
