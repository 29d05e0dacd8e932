"""What every benchmark suite shares: timing, and the table that it returns."""

import json
import os
import subprocess
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


@dataclass
class Table:
    """One table of results. Every row has the same keys, which are its column headings."""

    title: str
    method: str  # the data, the peers' settings and what is timed, in a sentence or two
    rows: list[dict[str, str]] = field(default_factory=list)

    def compare(self, job: str, own: float, peer: str, theirs: float, quality: str, target: float = 2) -> None:
        """Add a row of two times. `quality` sets the peer's answer beside ours."""
        row = {"Job": job, "linfit": seconds(own), "Peer": peer, "Faster by": ratio(theirs / own, target)}
        self.rows.append(row | {"Peer's answer": quality})

    def markdown(self) -> str:
        headings = list(self.rows[0])
        lines = [headings, ["---"] * len(headings), *([row[key] for key in headings] for row in self.rows)]
        return f"### {self.title}\n\n{self.method}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def timed(function: Callable[[], T], repeats: int = 5, budget: float = 2.0) -> tuple[float, T]:
    """The best wall time of up to `repeats` runs, stopping once `budget` seconds are spent, and the result."""
    times: list[float] = []
    while not times or (len(times) < repeats and sum(times) < budget):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def ratio(value: float, target: float | None = None, at_most: bool = False) -> str:
    """A ratio, in bold and with its target where that is missed."""
    text = f"{value:,.0f}×" if value >= 99.5 else f"{value:.3g}×"
    if target is None:
        return text
    met = value <= target if at_most else value >= target
    return text if met else f"**{text} (aim {target:g}×)**"


def excess(theirs: float, own: float) -> str:
    """How far the peer's objective lies above ours, as a share of ours."""
    return "same" if abs(theirs / own - 1) < 1e-8 else f"{theirs / own - 1:+.0e}"


def extra_memory(work: Callable[[], object]) -> int:
    """The most bytes that `work` holds at once."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def ask_worker(python: str, script: str, task: Any) -> Any:
    """Run a peer that needs its own environment, on one thread. The task and the answer travel as JSON."""
    command = [python, str(Path(__file__).with_name(script))]
    one_thread = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    done = subprocess.run(
        command, input=json.dumps(task), stdout=subprocess.PIPE, text=True, check=True, env=one_thread
    )
    return json.loads(done.stdout)


def plain_columns(X: "pd.DataFrame") -> dict[str, list[Any]]:
    return X.astype(object).where(X.notna(), None).to_dict("list")
