"""A data frame with every kind of column, and conditions tested with pandas alone."""

import operator

import numpy as np
import pandas as pd

_COMPARISONS = {"<=": operator.le, ">": operator.gt, "==": operator.eq, "!=": operator.ne}


def mixed_table(seed, rows=400):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.lognormal(4, 0.4, rows),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(1, 60, rows)),
            "shop": rng.choice(np.array(["east", "north", "west", None]), rows),
            "lift": rng.choice(["no", "yes"], rows),
            "garden": rng.integers(0, 2, rows),
            "floor": rng.integers(1, 5, rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, rows), "D"),
        },
        index=np.arange(rows) + 100,
    )
    y = X["size"] / 20 + X.age.fillna(80) / 20 + 2 * (X.shop == "east") + 3 * ((X.lift == "no") & (X.floor > 2))
    return X, y + X.garden + 2 * (X.day > "2024-07-01") + 0.1 * rng.normal(size=rows)


def holds(column, op, value=None):
    if "missing" in op:
        found = column.isna() == (op == "is missing")
    elif op in ("==", "!="):
        found = _COMPARISONS[op](column.astype(str), value) & column.notna()
    else:
        found = _COMPARISONS[op](column, pd.Timestamp(value) if column.dtype.kind == "M" else float(value))
    return found.to_numpy(bool)
