"""Single-precision numbers as the decimals that they show.

A float32 0.4 is really 0.4000000059, so a rule `x > 0.4` would hold for it but not for the same cell in CSV.
"""

import numpy as np

from linfit.models.solvers.arrays import FloatArray

# The powers of ten that a double holds exactly.
_POWERS = np.array([float(10**k) for k in range(23)])


def as_shown(singles: FloatArray) -> FloatArray:
    """For each float32, the double nearest to its shortest decimal. This is several times faster than by text."""
    values = singles.astype(np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        exponents = np.floor(np.log10(np.abs(values)))
    is_usual = (exponents >= -14) & (exponents <= 5)
    unusual = np.flatnonzero(np.isfinite(exponents) & ~is_usual)
    values[unusual] = singles[unusual].astype(str).astype(np.float64)
    rows = np.flatnonzero(is_usual)
    # Six digits show any decimal that has no more than that, and nine show every float32.
    for digits in range(6, 10):
        scales = _POWERS.take((digits - 1 - exponents[rows]).astype(np.intp))
        rounded = np.rint(values[rows] * scales) / scales
        fits = rounded.astype(np.float32) == singles[rows]
        values[rows[fits]] = rounded[fits]
        rows = rows[~fits]
    return values
