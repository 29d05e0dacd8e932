"""Quantile regression beside R's quantreg and conquer, and scikit-lego."""

from functools import partial
from typing import Any

import numpy as np
from sklego.linear_model import QuantileRegression as Peer

from benchmarks.harness import Table, excess, timed
from benchmarks.processes import run_r
from benchmarks.synthetic import DATA
from linfit import QuantileRegression

_QUANTILE = 0.9
_TARGETS = {"pfn": 5, "conquer": 2, "scikit-lego": 30}
# pfn starts again on a larger sample for as long as it is unsure, which can take minutes.
_R_SECONDS = 20


def run(quick: bool) -> list[Table]:
    table = Table(
        "Quantile regression",
        f"The {_QUANTILE} quantile. `pfn` is R quantreg's exact method, and R's conquer is approximate; both are timed "
        "inside R, on a ready matrix.",
    )
    cases = [("heavy tails", 1_000_000, 20), ("skewed, dummies", 100_000, 100)]
    for data, rows, columns in [("heavy tails", 50_000, 20)] if quick else cases:
        X, y = DATA[data](rows, columns)
        own, coef = _in_python(QuantileRegression, X, y)
        peers = {name: _in_r(name, X, y) for name in ("pfn", "conquer")} | {"scikit-lego": _in_python(Peer, X, y)}
        for name, found in peers.items():
            if found is not None:
                quality = "none" if np.isnan(found[1]).any() else excess(_loss(X, y, found[1]), _loss(X, y, coef))
                table.compare(f"{rows:,} × {columns}, {data}", own, name, found[0], quality, _TARGETS[name])
    return [table]


def _loss(X: np.ndarray, y: np.ndarray, coef: np.ndarray) -> float:
    residuals = y - X @ coef[1:] - coef[0]
    return float(np.maximum(_QUANTILE * residuals, (_QUANTILE - 1) * residuals).mean())


def _in_python(kind: Any, X: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    time, model = timed(partial(kind(quantile=_QUANTILE).fit, X, y))
    return time, np.append(model.intercept_, model.coef_)


def _in_r(method: str, X: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray] | None:
    if (printed := run_r("quantile.R", np.vstack([X.T, y]), *X.shape, method, _R_SECONDS, _QUANTILE)) is None:
        return None
    time, *coef = np.loadtxt(printed.splitlines())
    return time, np.array(coef)
