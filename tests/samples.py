"""Small seeded tables, and the slow, obvious way to read an explanation."""

import numpy as np
import pandas as pd
from command_line import ROOT

from linfit.models.solvers.rows import Block, Matrix

EXAMPLES = sorted((ROOT / "configs").glob("*.yaml"))


def shops(rows=240, seed=0):
    """Numbers, labels and dates, with and without gaps. `y` is a number and `won` a class."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "price": rng.integers(1, 40, rows) / 4,
            "stock": np.where(rng.random(rows) < 0.15, np.nan, rng.normal(50, 10, rows).round(1)),
            "town": rng.choice(["Leeds", "York", "St. Mary's"], rows, p=[0.5, 0.3, 0.2]),
            "garage": rng.choice(np.array(["yes", "no", None]), rows),
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, rows), "D")).astype(str),
        }
    )
    signal = 2 * table.price + 8 * (table.town == "York") * (table.price > 5) + 6 * table.stock.isna()
    table["y"] = signal + 5 * table.garage.isna() + 4 * (table.day > "2024-02-15") + rng.normal(0, 1, rows)
    table["won"] = np.where(table.y + rng.normal(0, 3, rows) > table.y.median(), "yes", "no")
    return table


def weighted_block(seed, rows, width, whole=False):
    rng = np.random.default_rng(seed)
    X = rng.poisson(2.0, (rows, width)) * 1.0 if whole else rng.normal(size=(rows, width))
    y = X @ rng.normal(size=width) + rng.standard_t(2, rows)
    return Block(Matrix(X * np.geomspace(1, 1e4, width)), y.round() if whole else y, rng.uniform(0.5, 2, rows))


def line(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, rows)
    return pd.DataFrame({"x": x, "y": 1 + 2 * x + rng.normal(0, 1, rows)})


def add_up(explained, row, output=None, group=None):
    """One row's sum of terms, from `explain --format json` alone."""

    def value(column):
        return explained["fill"].get(column) if pd.isna(row[column]) else row[column]

    def holds(column, op, bound):
        if op in ("is missing", "is not missing"):
            return pd.isna(row[column]) == (op == "is missing")
        cell = value(column)
        if cell is None:
            return False
        return cell <= bound if op == "<=" else cell > bound if op == ">" else (cell == bound) == (op == "==")

    def number(column):
        cell = value(column)
        return (pd.Timestamp(cell) - pd.Timestamp(0)) / pd.Timedelta(days=1) if isinstance(cell, str) else cell

    return sum(
        term["coefficient"] * (1 if term["column"] is None else number(term["column"]))
        for term in explained["terms"]
        if term.get("output") == output
        and term.get("group") == group
        and all(holds(test["column"], test["op"], test["value"]) for test in term["conditions"])
    )
