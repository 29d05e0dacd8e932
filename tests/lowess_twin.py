"""LOWESS by its definition, one point at a time, and awkward data to try it on."""

import numpy as np


def direct_sum(X, y, points, weights=None, *, sigma=1.0, span=None, kernel="gaussian", degree=0):
    weights = np.ones(len(y)) if weights is None else weights
    return np.array([_one_point(X, y, point, weights, sigma, span, kernel, degree) for point in points])


def _one_point(X, y, point, weights, sigma, span, kernel, degree):
    distances = np.sqrt(((X - point) ** 2).sum(axis=1))
    squares = ((X.astype(np.longdouble) - point) ** 2).sum(axis=1) if distances.min() > 100 else distances**2
    excess = (squares - squares.min()).astype(float)
    excess[excess <= 4 * np.finfo(np.longdouble).eps * squares.min()] = 0
    radius = np.inf
    if kernel == "gaussian":
        closeness = np.exp(-excess / sigma) if sigma else 1.0 * (excess == 0)
        if span:
            radius = np.quantile(distances, span)
            closeness = closeness * (distances <= radius)
    else:
        radius = np.sort(distances)[min(max(int((span or 1) * len(y) + 1e-10), 2), len(y)) - 1]
        closeness = np.clip(1 - (distances / radius) ** 3, 0, 1) ** 3 if radius else 1.0 * (distances == 0)
        if (closeness > 1e-12).sum() < 2:
            return np.average(y, weights=weights * (excess == 0))
    shares = closeness * weights / (closeness @ weights)
    mean = shares @ y
    if not degree:
        return mean
    origin = X[distances.argmin()]
    centre = shares @ (X - origin)
    deviations = X - origin - centre
    variances = shares @ deviations**2
    bandwidth = radius**2 if kernel == "tricube" else min(radius**2, sigma)
    sloped = variances > 1e-12 * np.minimum(bandwidth, X.var(axis=0))
    units, root = np.sqrt(variances[sloped]), np.sqrt(shares)
    slopes = np.linalg.lstsq(root[:, None] * deviations[:, sloped] / units, root * (y - mean), rcond=1e-11**0.5)[0]
    return mean + (point - origin - centre)[sloped] / units @ slopes


SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "near 1e9": lambda rng, size: 1e9 + rng.normal(size=size) * 3,
    "ties": lambda rng, size: rng.integers(0, 12, size) * 0.1,
    "grid": lambda rng, size: rng.permutation(np.linspace(-3, 3, size[0] * size[1])).reshape(size),
    "skewed": lambda rng, size: rng.lognormal(sigma=2, size=size),
    "clusters": lambda rng, size: rng.normal(size=size) * 0.1 + rng.choice([0, 9, 70], size, p=[0.8, 0.19, 0.01]),
}


def awkward_data(shape, rows, columns, seed, count=25):
    """Training rows, and points that are on them, between them and beyond them."""
    rng = np.random.default_rng(seed)
    X = SHAPES[shape](rng, (rows, columns))
    y = np.sin(X - X[0]).sum(axis=1) + rng.standard_t(3, rows)
    inside = rng.uniform(X.min(axis=0), X.max(axis=0), (count, columns))
    return X, y, np.vstack([X[:count], inside, X.max(axis=0) + np.array([[0.5], [5], [1000]])])
