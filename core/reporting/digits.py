"""How many digits an effect is printed to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from linfit.text import figure

_USUAL_DIGITS = 3


@dataclass(frozen=True)
class Digits:
    """Prints sums and their parts, all to the same decimal place, or as multipliers."""

    decimals: int
    multiplies: bool = False

    @classmethod
    def fitting(cls, sizes: Sequence[float], precision: int | None, multiplies: bool) -> "Digits":
        """`sizes` has each column's largest effect, and `precision` counts the digits of the largest of all."""
        sizes = [size for size in sizes if size] or [0.001]
        decimals = (precision or _USUAL_DIGITS) - 1 - math.floor(math.log10(max(sizes)))
        if precision is None:
            # One outlier must not round the other columns away.
            decimals = max(decimals, 1 - math.floor(math.log10(sorted(sizes)[(len(sizes) - 1) // 2])), 2 * multiplies)
        return cls(max(decimals, 0), multiplies)

    def total(self, value: float) -> str:
        if self.multiplies:
            return _fixed(math.exp(value), self.decimals + 1 - math.ceil(value / math.log(10)))
        return _fixed(value, self.decimals)

    def effect(self, value: float, is_rate: bool = False) -> str:
        if is_rate:
            return f"×{figure(math.exp(value), 12)}" if self.multiplies else f"{value:+.{self.decimals + 6}g}"
        if self.multiplies:
            return "×" + _fixed(math.exp(min(value, 709)), self.decimals + max(int(-value / math.log(10)), 0))
        text = _fixed(value, self.decimals)
        return f"+{text}" if value > 0 and text.strip("0.") else text


def _fixed(value: float, decimals: int) -> str:
    """To that decimal place, with an exponent where it would otherwise run to many zeros."""
    rounded = round(value, max(decimals, 0)) + 0.0
    if rounded and (abs(rounded) >= 1e15 or abs(rounded) < 1e-6):
        return f"{rounded:.{min(max(decimals + math.floor(math.log10(abs(rounded))), 0), 16)}e}"
    return f"{rounded:,.{max(decimals, 0)}f}" if rounded or decimals < 10 else "0"
