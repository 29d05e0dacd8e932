"""Whether a fit belongs in memory, out-of-core, or nowhere."""

import os
from collections.abc import Iterator
from pathlib import Path

from linfit.models.base.errors import LinfitError

PROC, CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# Above this much data, out-of-core is preferred even where it would fit: it leaves the machine to other jobs.
OUT_OF_CORE_ABOVE_BYTES = 512 * 2**20
# The parsed table, its typed columns and the design matrix are all alive at the peak.
_COPIES = 3


def available_bytes() -> int | None:
    """The least that the machine, the control groups and `ulimit -v` leave; None where the system does not say."""
    rooms = [
        _number(PROC / "meminfo", "MemAvailable:", 1024),
        _less(_number(PROC / "self/limits", "Max address space"), _number(PROC / "self/status", "VmSize:", 1024)),
        *_control_group_rooms(),
    ]
    return min((room for room in rooms if room is not None), default=None)


def _control_group_rooms() -> Iterator[int | None]:
    """A limit on any group above this process binds it too. In a container, the top group is the container's own."""
    for line in _lines(PROC / "self/cgroup"):
        _, controllers, name = line.split(":", 2)
        if not controllers:
            top, limit, used = CGROUPS, "memory.max", "anon "
        elif "memory" in controllers.split(","):
            top, limit, used = CGROUPS / "memory", "memory.limit_in_bytes", "total_rss "
        else:
            continue
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents):
            yield _less(_number(top / group / limit), _number(top / group / "memory.stat", used))


def _less(limit: int | None, used: int | None) -> int | None:
    return None if limit is None else limit - (used or 0)


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def _number(path: Path, heading: str = "", unit: int = 1) -> int | None:
    words = next((line.removeprefix(heading).split() for line in _lines(path) if line.startswith(heading)), [])
    return int(words[0]) * unit if words and words[0].isdecimal() else None


def prefers_out_of_core(rows: int, columns: int) -> bool:
    size, available = 8 * rows * columns, available_bytes()
    return size > OUT_OF_CORE_ABOVE_BYTES or (available is not None and _COPIES * size > available)


def require_room(rows: int, columns: int, advice: str, copies: float = _COPIES) -> None:
    needed, available = copies * 8 * rows * columns, available_bytes()
    if available is not None and needed > available:
        raise LinfitError(
            f"Fitting about {rows:,} rows × {columns:,} columns needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {max(available, 0) / 1e9:,.1f} GB is available. {advice}"
        )
