"""Quantile regression beside R's quantreg and conquer, and scikit-lego."""

import tracemalloc
import warnings
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.harness import Table, ratio, seconds, timed
from benchmarks.processes import run_r
from benchmarks.synthetic import DATA
from linfit import QuantileRegression
from linfit.models.base.arrays import FloatArray

QUANTILES = (0.5, 0.9)
# Rows and columns, with the speed-up wanted over each peer.
SIZES: dict[tuple[int, int], dict[str, float]] = {
    (10_000, 10): {"pfn": 1},
    (100_000, 20): {"pfn": 5, "conquer": 2, "scikit-lego": 30},
    (1_000_000, 20): {"pfn": 5, "conquer": 2, "scikit-lego": 30},
    (100_000, 100): {"pfn": 5, "scikit-lego": 30},
}
PENALTIES = {"L1": {"alpha": 0.01, "l1_ratio": 1.0}, "Elastic net": {"alpha": 0.01, "l1_ratio": 0.5}}
# pfn starts again on a larger sample for as long as it is unsure, which can take minutes.
_R_SECONDS = 8


@dataclass(frozen=True)
class Result:
    time: float
    coef: FloatArray  # the intercept first

    def objective(self, X: FloatArray, y: FloatArray, quantile: float) -> float:
        residuals = y - X @ self.coef[1:] - self.coef[0]
        return float(np.maximum(quantile * residuals, (quantile - 1) * residuals).mean())


def fit_in_python(model: Any, X: FloatArray, y: FloatArray, budget: float = 1.0) -> Result:
    time, _ = timed(lambda: model.fit(X, y), budget=budget)
    return Result(time, np.append(model.intercept_, model.coef_))


def fit_with_scikit_lego(X: FloatArray, y: FloatArray) -> list[Result] | None:
    if find_spec("sklego") is None:
        return None
    from sklego.linear_model import QuantileRegression as Peer

    with warnings.catch_warnings(action="ignore"):
        return [fit_in_python(Peer(quantile=quantile), X, y, budget=0.5) for quantile in QUANTILES]


def fit_in_r(method: str, X: FloatArray, y: FloatArray) -> list[Result] | None:
    printed = run_r("quantile.R", np.vstack([X.T, y]), *X.shape, method, _R_SECONDS, *QUANTILES)
    return None if printed is None else [Result(line[0], line[1:]) for line in np.loadtxt(printed.splitlines())]


def compare(data: str, shape: tuple[int, int]) -> list[dict[str, str]]:
    X, y = DATA[data](*shape)
    ours = [fit_in_python(QuantileRegression(quantile=quantile), X, y) for quantile in QUANTILES]
    peers: dict[str, list[Result] | None] = {name: fit_in_r(name, X, y) for name in ("pfn", "conquer")}
    peers["scikit-lego"] = fit_with_scikit_lego(X, y)
    rows = []
    for index, (quantile, own) in enumerate(zip(QUANTILES, ours, strict=True)):
        row = {"Data": data, "Size": size_text(shape), "Quantile": f"{quantile}", "linfit": seconds(own.time)}
        for name, results in peers.items():
            if results is None:
                row[name] = "not installed"
                continue
            peer = results[index]
            excess = peer.objective(X, y, quantile) / own.objective(X, y, quantile) - 1
            speed = ratio(peer.time / own.time, SIZES[shape].get(name))
            if np.isnan(excess):
                row[name] = f"stopped after {seconds(peer.time)}, over {speed}" if peer.time >= _R_SECONDS else "failed"
            else:
                row[name] = f"{seconds(peer.time)}, {speed}, {excess:+.0e}"
        rows.append(row)
    return rows


def penalised(data: str, shape: tuple[int, int]) -> dict[str, str]:
    X, y = DATA[data](*shape)
    plain = fit_in_python(QuantileRegression(), X, y).time
    row = {"Data": data, "Size": size_text(shape), "No penalty": seconds(plain)}
    for name, options in PENALTIES.items():
        time = fit_in_python(QuantileRegression(**options), X, y).time
        row[name] = f"{seconds(time)}, {ratio(time / plain, 3, at_most=True)}"
    return row


def memory(data: str, shape: tuple[int, int]) -> dict[str, str]:
    X, y = DATA[data](*shape)
    tracemalloc.start()
    QuantileRegression(quantile=0.9).fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    share = ratio(peak / X.nbytes, 1, at_most=True)
    return {"Data": data, "Size": size_text(shape), "Peak": f"{peak / 1e6:.1f} MB", "Over the size of X": share}


def size_text(shape: tuple[int, int]) -> str:
    return "{:,} × {}".format(*shape)


def run(quick: bool) -> list[Table]:
    shapes = list(SIZES)
    timed_data = list(DATA)[:1] if quick else list(DATA)
    return [
        Table(
            "Quantile regression",
            "Best time of `fit`, with every library on its default threads. Each peer shows its time, how many times "
            "faster linfit is, and how far its objective lies above linfit's, relatively. `pfn` is R quantreg's "
            "exact method, and R's conquer is approximate; R is timed from inside, on a ready matrix.",
            [row for shape in (shapes[:1] if quick else shapes) for data in timed_data for row in compare(data, shape)],
        ),
        Table(
            "Quantile regression with a penalty",
            "The median with `alpha` 0.01, beside linfit's own time without a penalty.",
            [penalised(data, (20_000 if quick else 100_000, 50)) for data in DATA],
        ),
        Table(
            "Memory of a quantile fit",
            "The most that `fit` holds at once on top of X and y, as traced by `tracemalloc`.",
            [memory(data, shape) for shape in (shapes[1:2] if quick else shapes[1:]) for data in DATA],
        ),
    ]
