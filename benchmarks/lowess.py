"""LOWESS beside scikit-lego, statsmodels and fastlowess."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

from benchmarks.harness import Table, ratio, seconds, timed
from linfit import LowessRegression
from linfit.models.base.arrays import FloatArray

_PEER_POINTS = 100


def run(quick: bool) -> list[Table]:
    shrink = 10 if quick else 1
    gaussian = Table(
        "LOWESS, Gaussian kernel",
        "Fit and predict, with as many new points as training rows, normal features and sigma 1. scikit-lego "
        f"predicts one point at a time, so it is timed on {_PEER_POINTS} points and scaled up. The difference is the "
        "largest on those points, as a share of the target's range. Memory is linfit's peak beyond the data.",
    )
    for rows, columns, span, target in [
        (100_000, 1, None, 100),
        (100_000, 1, 0.1, 20),
        (20_000, 5, None, 8),
        (10_000, 5, 0.1, 2),
    ]:
        gaussian.rows.append(_gaussian_row(rows // shrink, columns, span, None if quick else target))
    return [gaussian, _cleveland_table(20_000 // shrink, None if quick else 2)]


def _data(rows: int, columns: int, seed: int) -> tuple[FloatArray, FloatArray]:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    return X, np.sin(2 * X).sum(axis=1) + 0.3 * rng.standard_t(3, rows)


def _gaussian_row(rows: int, columns: int, span: float | None, target: float | None) -> dict[str, str]:
    (X, y), (points, _) = _data(rows, columns, 0), _data(rows, columns, 1)

    def ours() -> FloatArray:
        return LowessRegression(span=span).fit(X, y).predict(points)

    time, predicted = timed(ours, repeats=3)
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row = {
        "Rows × features": f"{rows:,} × {columns}",
        "Span": str(span or "all"),
        "linfit": seconds(time),
        "Memory": f"{peak / 1e6:.0f} MB",
    }
    if not find_spec("sklego"):
        return row | {"scikit-lego": "not installed"}
    from sklego.linear_model import LowessRegression as Peer

    peer = Peer(span=span).fit(X, y)
    peer_time, expected = timed(lambda: peer.predict(points[:_PEER_POINTS]), repeats=2)
    peer_time *= rows / _PEER_POINTS
    difference = np.abs(predicted[:_PEER_POINTS] - expected).max() / np.ptp(y)
    return row | {
        "scikit-lego": seconds(peer_time),
        "Speed-up": ratio(peer_time / time, target),
        "Difference": f"{difference:.0e}",
    }


def _cleveland_table(rows: int, target: float | None) -> Table:
    X, y = _data(rows, 1, 0)
    table = Table(
        "Cleveland's LOWESS",
        f"Fitted values of {rows:,} rows: tricube, local lines, span 0.1, three robust rounds, delta 0. fastlowess "
        "runs on all cores, with the boundary and scale settings that give Cleveland's values.",
    )
    model = LowessRegression(span=0.1, kernel="tricube", degree=1, robust_iterations=3)
    time, fitted = timed(lambda: model.fit(X, y).predict(X))
    peers: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
        "statsmodels": _statsmodels,
        "fastlowess": _fastlowess,
    }
    for name, peer in peers.items():
        row = {"Peer": name, "linfit": seconds(time), "Peer's time": "not installed", "Speed-up": "", "Difference": ""}
        if find_spec(name):
            peer(X[:50, 0], y[:50])  # imports it
            peer_time, expected = timed(partial(peer, X[:, 0], y), repeats=2)
            row |= {
                "Peer's time": seconds(peer_time),
                "Speed-up": ratio(peer_time / time, target),
                "Difference": f"{np.abs(fitted - expected).max() / np.ptp(y):.0e}",
            }
        table.rows.append(row)
    return table


def _statsmodels(x: FloatArray, y: FloatArray) -> FloatArray:
    from statsmodels.nonparametric.smoothers_lowess import lowess

    return lowess(y, x, frac=0.1, it=3, delta=0.0, return_sorted=False)


def _fastlowess(x: FloatArray, y: FloatArray) -> FloatArray:
    from fastlowess import Lowess

    return Lowess(0.1, iterations=3, delta=0.0, boundary_policy="noboundary", scaling_method="mar").fit(x, y).y
