"""95% intervals for rates, and for their ratios to the highest."""

from statistics import NormalDist

import numpy as np

from linfit.models.base.arrays import FloatArray

_TAIL = 0.025


def wilson(rates: FloatArray, rows: FloatArray, tail: float = _TAIL) -> tuple[FloatArray, FloatArray]:
    """The score interval (Wilson 1927), in a form that gives exactly 0 and 1 at the ends."""
    extra = NormalDist().inv_cdf(tail) ** 2 / rows
    half = np.sqrt(extra * (rates * (1 - rates) + extra / 4))

    def lower(share: FloatArray) -> FloatArray:
        return share**2 / (share + extra / 2 + half)

    return lower(rates), 1 - lower(1 - rates)


def ratio_intervals(rates: FloatArray, rows: FloatArray, comparisons: int) -> tuple[FloatArray, FloatArray]:
    """For each group, bounds on its true rate over the highest true rate.

    Which group is truly highest is not known. The ratio is the least of the group's ratios to all the others, so
    the least of their lower bounds holds as it is, and the least of their upper bounds holds once the tail is
    shared among the `comparisons` (Bonferroni).
    """
    lower = _lowest_ratios(rates, rows, _TAIL)
    with np.errstate(divide="ignore"):
        upper = 1 / _lowest_ratios(rates, rows, _TAIL / comparisons).T
    for bounds in (lower, upper):
        np.fill_diagonal(bounds, 1.0)
    return lower.min(axis=1), upper.min(axis=1)


def _lowest_ratios(rates: FloatArray, rows: FloatArray, tail: float) -> FloatArray:
    """Lower bounds on rates[i] / rates[j], from their Wilson intervals (MOVER: Donner and Zou 2012)."""
    low, high = wilson(rates, rows, tail)
    products = np.outer(rates, rates)
    above, below = (low * (2 * rates - low))[:, None], high * (2 * rates - high)
    divisors = products + np.sqrt(np.maximum(products**2 - above * below, 0.0))
    return np.divide(above, divisors, out=np.zeros_like(products), where=divisors > 0)
