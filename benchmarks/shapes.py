"""Tables in the shapes that users bring. Each has a number `y`, a class `won` and a sensitive 0/1 column `s`."""

from collections.abc import Callable

import numpy as np
import pandas as pd


def _table(rows: int, numbers: int = 12, level_counts: tuple[int, ...] = (), whole: bool = False) -> pd.DataFrame:
    rng = np.random.default_rng(2024)
    X = rng.poisson(1.5, (rows, numbers)) if whole else rng.gamma(2.0, size=(rows, numbers)).round(4)
    table = pd.DataFrame(X).add_prefix("x")
    y = X @ (rng.normal(size=numbers) / numbers**0.5) + 2.0 * (X[:, 0] > 2) * (X[:, 1] > 1) + rng.laplace(size=rows)
    for j, count in enumerate(level_counts):
        shares = 1 / np.arange(10, count + 10)
        codes = rng.choice(count, rows, p=shares / shares.sum())
        table[f"t{j}"] = np.array([f"level {k}" for k in range(count)])[codes]
        y += 0.5 * rng.normal(size=count)[codes]
    sensitive = X[:, 0] + rng.normal(size=rows) > 2
    return table.assign(s=1 * sensitive, y=y.round(0 if whole else 4), won=1 * (y > np.quantile(y, 0.7)))


def _with_missing_values(rows: int) -> pd.DataFrame:
    table = _table(rows, level_counts=(8,))
    is_missing = np.random.default_rng(1).random(table.shape) < 0.1
    return table.mask(is_missing & ~table.columns.isin(["s", "y", "won"]))


SHAPES: dict[str, Callable[[int], pd.DataFrame]] = {
    "text-heavy": lambda rows: _table(rows, 3, (2, 3, 4, 5, 7, 8, 12, 15, 20, 30, 40, 50)),
    "100 columns": lambda rows: _table(rows, 100),
    "1,000 levels": lambda rows: _table(rows, 5, (1000,)),
    "ties": lambda rows: _table(rows, 6, whole=True),
    "missing values": _with_missing_values,
    "weights": lambda rows: _table(rows).assign(w=np.random.default_rng(2).lognormal(size=rows).round(3) + 0.001),
}
