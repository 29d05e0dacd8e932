"""LOWESS beside scikit-lego, statsmodels and fastlowess."""

import numpy as np
from fastlowess import Lowess
from sklego.linear_model import LowessRegression as Peer
from statsmodels.nonparametric.smoothers_lowess import lowess

from benchmarks.harness import Table, timed
from linfit import LowessRegression

_PEER_POINTS = 100


def run(quick: bool) -> list[Table]:
    table = Table(
        "LOWESS",
        f"Fit, and predict as many points. scikit-lego is timed on {_PEER_POINTS} points and scaled up. Cleveland's "
        "has span 0.1 and three robust rounds. The last column is the largest difference, over the target's range.",
    )
    shrink = 10 if quick else 1
    _gaussian(table, 100_000 // shrink, 1, 100)
    _gaussian(table, 20_000 // shrink, 5, 8)
    _cleveland(table, 20_000 // shrink)
    return [table]


def _data(rows: int, columns: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    return X, np.sin(2 * X).sum(axis=1) + 0.3 * rng.standard_t(3, rows)


def _gaussian(table: Table, rows: int, columns: int, target: float) -> None:
    (X, y), (points, _) = _data(rows, columns), _data(rows, columns, seed=1)
    own, ours = timed(lambda: LowessRegression().fit(X, y).predict(points), repeats=3)
    other, theirs = timed(lambda: Peer().fit(X, y).predict(points[:_PEER_POINTS]), repeats=2)
    difference = f"{np.abs(ours[:_PEER_POINTS] - theirs).max() / np.ptp(y):.0e}"
    table.compare(
        f"Gaussian, {rows:,} × {columns}", own, "scikit-lego", other * rows / _PEER_POINTS, difference, target
    )


def _cleveland(table: Table, rows: int) -> None:
    X, y = _data(rows, 1)
    model = LowessRegression(span=0.1, kernel="tricube", degree=1, robust_iterations=3)
    own, ours = timed(lambda: model.fit(X, y).predict(X))
    # These settings give Cleveland's values.
    fast = Lowess(0.1, iterations=3, delta=0.0, boundary_policy="noboundary", scaling_method="mar")
    for name, peer in {
        "statsmodels": lambda: lowess(y, X[:, 0], frac=0.1, it=3, delta=0.0, return_sorted=False),
        "fastlowess": lambda: fast.fit(X[:, 0], y).y,
    }.items():
        other, theirs = timed(peer, repeats=2)
        table.compare(f"Cleveland's, {rows:,} × 1", own, name, other, f"{np.abs(ours - theirs).max() / np.ptp(y):.0e}")
