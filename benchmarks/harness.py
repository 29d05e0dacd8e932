"""What every benchmark suite shares: timing, and the table that it returns."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Table:
    """One table of results. Every row has the same keys, which are its column headings."""

    title: str
    method: str  # the data, the peers' settings and what is timed, in a sentence or two
    rows: list[dict[str, str]] = field(default_factory=list)

    def markdown(self) -> str:
        headings = list(self.rows[0])
        lines = [headings, ["---"] * len(headings), *([row[key] for key in headings] for row in self.rows)]
        return f"### {self.title}\n\n{self.method}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def timed(function: Callable[[], T], repeats: int = 5, budget: float = 2.0) -> tuple[float, T]:
    """The best wall time of up to `repeats` runs, stopping once `budget` seconds are spent, and the result."""
    times: list[float] = []
    while not times or (len(times) < repeats and sum(times) < budget):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def ratio(value: float, target: float | None = None, at_most: bool = False) -> str:
    """A ratio, with its target and a mark where the target is missed."""
    text = f"{value:,.0f}×" if value >= 99.5 else f"{value:.3g}×"
    if target is None:
        return text
    met = value <= target if at_most else value >= target
    return f"{text} (target {target:g}×)" if met else f"**{text} (misses {target:g}×)**"
