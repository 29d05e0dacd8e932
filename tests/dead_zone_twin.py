"""The dead-zone loss by its definition, and its exact minimum on tiny problems."""

from itertools import combinations, product

import numpy as np

POWERS = {"constant": 0, "linear": 1, "quadratic": 2}


def dead_zone_loss(y, predicted, weights=None, *, threshold=0.3, relative=False, effect="linear"):
    """`predicted` may have a row for each of several fits."""
    errors = np.abs(y - predicted) / (np.abs(y) if relative else 1)
    return np.average(errors ** POWERS[effect] * (errors > threshold * (1 + 1e-9)), axis=-1, weights=weights)


def enumerated_minimum(X, y, weights, *, threshold, relative, effect):
    """Some optimum holds a few rows on the zone's edge, and is least squares on the rows outside in what is left."""
    rows, width = X.shape
    scale = np.abs(y) if relative else np.ones(rows)
    A, b = X / scale[:, None], y / scale
    outside = np.array(list(product((0.0, 1.0), repeat=rows))) * weights if effect == "quadratic" else None
    best = np.inf
    for count in range(width + 1) if effect == "quadratic" else [width]:
        for held in map(list, combinations(range(rows), count)):
            if count and np.linalg.matrix_rank(A[held]) < count:
                continue
            free = np.linalg.svd(A[held])[2][count:].T
            for sides in product((-threshold, threshold), repeat=count):
                coefs = (np.linalg.pinv(A[held]) @ (b[held] + sides))[None]
                if count < width:
                    B = A @ free
                    inverses = np.linalg.pinv(np.einsum("sr,ri,rj->sij", outside, B, B), hermitian=True, rcond=1e-12)
                    coefs = coefs + np.einsum("sij,sj->si", inverses, outside * (b - A @ coefs[0]) @ B) @ free.T
                losses = dead_zone_loss(y, coefs @ X.T, weights, threshold=threshold, relative=relative, effect=effect)
                best = min(best, losses.min())
    return best


def tiny_problem(seed, rows, width):
    """Even seeds give whole numbers, where many edges meet in one point."""
    rng = np.random.default_rng(seed)
    X = np.c_[np.ones(rows), rng.normal(size=(rows, width - 1)) * 2] if seed % 3 else rng.normal(size=(rows, width))
    y = X @ rng.normal(size=width) + rng.standard_t(2, rows)
    if seed % 2 == 0:
        X, y = np.round(X), np.round(y)
        X[:width] += 7 * np.eye(width)
    return X, np.where(y == 0, 1.0, y), rng.integers(1, 4, rows).astype(float)
