"""Follow the slope of the loss with its jumps smeared over a band, from many starts at once, as the band narrows.

Residuals, bands and moves are measured in half-widths of the zone.
"""

import numpy as np

from linfit.models.base.arrays import FloatArray, ranked
from linfit.models.solvers.dead_zone.zone import Landscape

# The first band spans the noise in a convex fit, and the last holds less than a row for each coefficient.
_FIRST_BAND, _LAST_BAND = 1.3, 0.05
_LONGEST_MOVE = 0.35  # as a share of the band
_MOMENTUM = 0.5
# The basis overstates the curvature of the loss up to about this many times.
_BOLDNESS = 4.0
_REACH = 6.0  # in bands: the furthest that the remaining steps move a row
_FEW_ROWS = 1000
_PRUNING_STEPS = 3


def anneal(land: Landscape, basis: FloatArray, coefs: FloatArray, steps: int) -> FloatArray:
    """Where each row of `coefs` ends. The first, which should be the best, sets the bands."""
    sizes = np.abs(land.residuals(coefs[0])) / land.half_widths
    gain = _BOLDNESS / (land.jumps @ land.curvatures(sizes))
    noise, share = max(ranked(sizes, 0.5), 1.0), basis.shape[1] / len(land)
    first, last = _FIRST_BAND * noise * share**0.2, _LAST_BAND * noise * share
    slope, moves = _Slope(land, basis), np.zeros((len(coefs), basis.shape[1]))
    for step, band in enumerate(first * (last / first) ** np.linspace(0, 1, steps)):
        urges = slope.at(coefs, moves, band, prune=step % _PRUNING_STEPS == _PRUNING_STEPS - 1)
        overshoots = np.sqrt(np.vecdot(urges, urges)) * (gain / (_LONGEST_MOVE * band))
        moves = _MOMENTUM * moves + urges * (gain / np.maximum(overshoots, 1.0))[:, None]
        coefs = coefs + moves @ basis.T
    return coefs


class _Slope:
    """Downhill along the basis. Rows too far from an edge to reach it are set aside, as one sum for each start."""

    def __init__(self, land: Landscape, basis: FloatArray) -> None:
        self._land, self._basis = land, basis
        self._far_urges: FloatArray | float = 0.0
        self._far_curvature = 0.0  # taken to be the same in every direction of the basis

    def at(self, coefs: FloatArray, last_moves: FloatArray, band: float, prune: bool) -> FloatArray:
        land = self._land
        if self._far_curvature:
            self._far_urges -= self._far_curvature * last_moves
        residuals = land.residuals(coefs)
        residuals /= land.half_widths
        slopes = _smeared_slopes(residuals, band, land.power)
        slopes *= land.jumps_per_width
        urges = self._summed(slopes) + self._far_urges
        if prune and len(land) > _FEW_ROWS:
            beyond = np.abs(residuals) - 1
            near = np.flatnonzero((np.abs(beyond) < _REACH * band).any(axis=0))
            if len(near) < len(land) / 3:
                if land.power == 2:
                    self._far_curvature += 2 * np.delete(land.jumps * (beyond[0] > 0), near).sum()
                self._land = land.take(near)
                self._far_urges = urges - self._summed(slopes[:, near])
        return urges

    def _summed(self, slopes: FloatArray) -> FloatArray:
        return self._land.X.transposed_times(slopes.T).T @ self._basis


def _smeared_slopes(residuals: FloatArray, band: float, power: int) -> FloatArray:
    sizes = np.abs(residuals)
    slopes = _slopes_past_edge(sizes, band, power)
    if band > 1:
        # The far edge's band reaches across the middle.
        slopes -= _slopes_past_edge(-sizes, band, power)
    return np.copysign(slopes, residuals, out=slopes)


def _slopes_past_edge(residuals: FloatArray, band: float, power: int) -> FloatArray:
    """Across the band around 1, the jump is a parabola of area 1, and the slope beyond it sets in evenly."""
    depths = (residuals - (1 - band)).clip(0.0, 2 * band)
    slopes = depths * (-0.75 / band**3)
    slopes += 1.5 / band**2 + (residuals / band if power == 2 else power / (2 * band))
    slopes *= depths
    return slopes
