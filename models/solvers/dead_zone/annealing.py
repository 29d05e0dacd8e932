"""Follow the slope of the loss with its jumps smeared over a band, from many starts at once, as the band narrows.

Residuals, bands and moves are measured in half-widths of the zone.
"""

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.dead_zone.zone import Landscape

# The first band spans the noise in a convex fit, and the last holds less than a row for each coefficient.
_FIRST_BAND, _LAST_BAND = 1.3, 0.05
_LONGEST_MOVE = 0.35  # as a share of the band
_MOMENTUM = 0.5
# The basis overstates the loss's curvature about this many times.
_BOLDNESS = 2.0
# Rows this many bands from an edge will not reach it. They are set aside whenever they are many, and most of the rows.
_REACH = 4.0
_FEW_ROWS = 1000


def anneal(land: Landscape, basis: FloatArray, coefs: FloatArray, steps: int) -> FloatArray:
    """Where each row of `coefs` ends. The first, which should be the best, sets the bands."""
    sizes = np.abs(land.residuals(coefs[0])) / land.half_widths
    # What turns a slope along the basis into a move.
    gain = _BOLDNESS / (land.jumps @ land.curvatures(sizes))
    noise, share = max(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2], 1.0), basis.shape[1] / len(land)
    first, last = _FIRST_BAND * noise * share**0.2, _LAST_BAND * noise * share
    moves = np.zeros((len(coefs), basis.shape[1]))
    far_urges, far_curvature = np.zeros_like(moves), 0.0
    for step, band in enumerate(first * (last / first) ** np.linspace(0, 1, steps)):
        residuals = land.residuals(coefs)
        residuals /= land.half_widths
        slopes = _smeared_slopes(residuals, band, land.power)
        slopes *= land.jumps_per_width
        urges = land.X.transposed_times(slopes.T).T @ basis + far_urges
        if len(land) > _FEW_ROWS and step % 3 == 2:
            beyond = np.abs(residuals) - 1
            near = np.flatnonzero((np.abs(beyond) < _REACH * band).any(axis=0))
            if len(near) < len(land) / 3:
                beyond[0, near] = 0.0
                far_curvature += 2 * land.jumps @ (beyond[0] > 0) if land.power == 2 else 0.0
                land = land.take(near)
                far_urges = urges - land.X.transposed_times(slopes[:, near].T).T @ basis
        lengths = np.sqrt(np.vecdot(urges, urges, keepdims=True))
        moves = _MOMENTUM * moves + urges * np.fmin(gain, _LONGEST_MOVE * band / lengths)
        coefs = coefs + moves @ basis.T
        if far_curvature:
            far_urges -= far_curvature * moves
    return coefs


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
