"""The dead-zone search beside scikit-lego."""

from importlib.util import find_spec

import numpy as np

from benchmarks.harness import Table, ratio, seconds, timed
from benchmarks.synthetic import DATA
from linfit import DeadZoneRegressor
from linfit.models.base.arrays import FloatArray

_THRESHOLD = 0.3
_POWERS = {"linear": 1, "quadratic": 2, "constant": 0}


def run(quick: bool) -> list[Table]:
    rows = 10_000 if quick else 200_000
    table = Table(
        "Dead zone",
        f"One fit to {rows:,} × 20 with threshold {_THRESHOLD} and no intercept. Both losses are computed by the same "
        "function. With the constant effect scikit-lego returns zeros without a search, so its time is not compared.",
    )
    for title, make in DATA.items():
        X, y = make(rows, 20)
        table.rows += [{"Data": title} | _row(X, y, effect, None if quick else 1) for effect in _POWERS]
    return [table]


def _loss(residuals: FloatArray, effect: str) -> float:
    errors = np.abs(residuals)
    return float(np.mean(errors ** _POWERS[effect] * (errors > _THRESHOLD * (1 + 1e-9))))


def _row(X: FloatArray, y: FloatArray, effect: str, target: float | None) -> dict[str, str]:
    time, model = timed(lambda: DeadZoneRegressor(_THRESHOLD, effect=effect).fit(X, y), repeats=3, budget=1.0)
    row = {"Effect": effect, "linfit": seconds(time), "Loss": f"{_loss(y - model.predict(X), effect):.8g}"}
    if not find_spec("sklego"):
        return row | {"scikit-lego": "not installed"}
    from sklego.linear_model import DeadZoneRegressor as Peer

    peer_time, peer = timed(lambda: Peer(_THRESHOLD, effect=effect).fit(X, y), repeats=3, budget=1.0)
    return row | {
        "scikit-lego": seconds(peer_time),
        "Its loss": f"{_loss(y - peer.predict(X), effect):.8g}",
        "Speed-up": "" if effect == "constant" else ratio(peer_time / time, target),
    }
