"""The best few columns of a quadratic model, by backward elimination and swaps."""

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray

_RIDGE = 1e-8
_MAX_SWAPS = 200


def best_subset(hessian: FloatArray, linear: FloatArray, sizes: IntArray, limit: int) -> BoolArray:
    """Columns whose `sizes` add up to at most `limit`, and over which ½·wᵀHw − linear·w falls low.

    It drops the column that is missed least until the rest fit, then swaps columns for as long as that helps.
    Columns of size 0 always stay.
    """
    chosen = _Subset(hessian, linear)
    chosen.shrink(sizes, limit)
    for _ in range(_MAX_SWAPS):
        if chosen.inside.all():
            break
        before, value = chosen.inside.copy(), chosen.value
        chosen.toggle(_first_lowest(np.where(before, np.inf, -chosen.worth())))
        chosen.shrink(sizes, limit)
        if chosen.value >= value - 1e-9 * abs(value):
            return before
    return chosen.inside


def _first_lowest(values: FloatArray) -> int:
    """Single precision turns ties that rounding has broken back into ties."""
    return int(values.astype(np.float32).argmin())


class _Subset:
    """The matrix [[H, linear], [linearᵀ, 0]], swept on the columns inside (Goodnight 1979)."""

    def __init__(self, hessian: FloatArray, linear: FloatArray) -> None:
        inverse = np.linalg.inv(hessian + np.diag(_RIDGE * hessian.diagonal() + 1e-30))
        coef = inverse @ linear
        self._swept = np.block([[-inverse, coef[:, None]], [coef, -coef @ linear]])
        self.inside = np.ones(len(linear), dtype=bool)

    @property
    def value(self) -> float:
        """Twice the minimum over the columns inside."""
        return float(self._swept[-1, -1])

    def worth(self) -> FloatArray:
        """How far `value` moves if a column changes sides."""
        return self._swept[-1, :-1] ** 2 / np.maximum(np.abs(self._swept.diagonal()[:-1]), 1e-30)

    def toggle(self, column: int) -> None:
        swept, pivot = self._swept, self._swept[column, column]
        row = swept[column].copy()
        swept -= np.outer(row, row / pivot)
        swept[column] = swept[:, column] = row / abs(pivot)
        swept[column, column] = -1 / pivot
        self.inside[column] ^= True

    def shrink(self, sizes: IntArray, limit: int) -> None:
        while sizes @ self.inside > limit:
            self.toggle(_first_lowest(np.where(self.inside & (sizes > 0), self.worth() / sizes.clip(1), np.inf)))
