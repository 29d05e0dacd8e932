"""Seeded regression data for the suites."""

import numpy as np

from linfit.models.base.arrays import FloatArray


def heavy_tailed(rows: int, columns: int, seed: int = 0) -> tuple[FloatArray, FloatArray]:
    """Normal columns, and Student's t noise with three degrees of freedom."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    return X, 1.0 + X @ rng.standard_normal(columns) + rng.standard_t(3, rows)


def skewed_with_dummies(rows: int, columns: int, seed: int = 0) -> tuple[FloatArray, FloatArray]:
    """Half log-normal columns in units from 1 to 1,000, and half dummies that hold on 50% down to 0.2% of rows.

    The noise is skewed, and grows with the first column.
    """
    rng = np.random.default_rng(seed)
    dummies = columns // 2
    units = np.geomspace(1, 1000, columns - dummies)
    X = np.empty((rows, columns))
    X[:, : len(units)] = rng.lognormal(size=(rows, len(units))) * units
    X[:, len(units) :] = rng.random((rows, dummies)) < np.geomspace(0.5, 0.002, dummies)
    coef = rng.standard_normal(columns) / np.concatenate([units, np.ones(dummies)])
    return X, 1.0 + X @ coef + (1 + 0.5 * X[:, 0]) * rng.lognormal(size=rows)


DATA = {"heavy tails": heavy_tailed, "skewed, dummies": skewed_with_dummies}
