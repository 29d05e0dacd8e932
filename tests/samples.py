"""Small seeded tables, and the slow, obvious ways to read an explanation and a ratio."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from command_line import ROOT

from linfit.models.base.frame import Column, Frame
from linfit.models.solvers.rows import Block, Matrix

EXAMPLES = sorted((ROOT / "configs").glob("*.yaml"))
FORMAT_1, FORMAT_2 = ROOT / "tests" / "format_1", ROOT / "tests" / "format_2"


def shops(rows=240, seed=0):
    """Numbers, levels and dates, some with missing values. `y` is a number and `won` a class."""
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


def applicants(rows=1500, seed=0):
    """Experience favours one group, and skill neither."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["f", "m"], rows)
    X = pd.DataFrame({"skill": rng.normal(size=rows), "years": rng.normal(size=rows) + 1.5 * (sex == "m"), "sex": sex})
    return X, np.where(X.skill + X.years + rng.logistic(size=rows) > 1.5, "hired", "refused")


def frame_of(table):
    """The solvers' own kind of table, from a data frame or a dict of columns."""

    def column(cells):
        if pd.api.types.is_numeric_dtype(cells):
            return Column("number", cells.to_numpy(float))
        codes, levels = pd.factorize(cells, sort=True)
        return Column("categorical", codes.astype(np.int32), tuple(levels))

    table = pd.DataFrame(table)
    return Frame({name: column(cells) for name, cells in table.items()}, len(table))


def in_parts(values, count):
    """The values as column x of data that is read out-of-core."""
    frames = [frame_of({"x": part}) for part in np.array_split(np.array(values), count)]
    return SimpleNamespace(rows=len(values), map=lambda function: map(function, frames))


def ratio_of(selected, groups):
    """The lowest of the groups' selection rates, over the highest."""
    rates = pd.Series(np.asarray(selected)).groupby(np.asarray(groups)).mean()
    return rates.min() / rates.max()


def altered(content, edits):
    """Each edit has its place as a share of the length, how many bytes it removes, and what it inserts."""
    for share, removed, inserted in edits:
        at = int(share * len(content))
        content = content[:at] + inserted + content[at + removed :]
    return content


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
