"""Where a feature's training values lie. Every share is of all the training rows, by weight."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Bins:
    """Bin k holds the values over cuts[k - 1] and up to cuts[k]. The first and the last bin are open-ended."""

    cuts: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()  # one more than there are cuts, or none where nothing was measured


@dataclass(frozen=True)
class Distribution:
    missing: float = 0.0
    # Of a categorical feature:
    levels: Mapping[str, float] = field(default_factory=dict)  # a saved model keeps only those that its table shows
    other: float = 0.0  # all the levels that are not listed
    # Of a number or date:
    whole: bool = False  # the values are whole numbers, or whole days
    deciles: Bins = Bins()  # at round numbers near the deciles, and fewer where values are tied: for drift
    histogram: Bins = Bins()  # of equal widths, and with empty end bins: for plots
    pieces: Bins = Bins()  # at the cut points of the terms that read this feature alone: for tables
