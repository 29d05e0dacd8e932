"""Whether a fit belongs in memory, in passes over its files, or nowhere."""

from pathlib import Path

from linfit.models.base.errors import LinfitError

# Above this much data, passes are preferred even where it would fit: they leave the machine to other jobs.
OUT_OF_CORE_ABOVE_BYTES = 512 * 2**20
# The parsed table, its typed columns and the design matrix are all alive at the peak.
_COPIES = 3


def available_bytes() -> int | None:
    """The least that the machine, the container and `ulimit -v` leave; None where the system does not say."""
    rooms = [
        _less(_number("/proc/meminfo", "MemAvailable:", 1024), 0),
        _less(_number("/sys/fs/cgroup/memory.max"), _number("/sys/fs/cgroup/memory.stat", "anon ")),
        _less(_number("/proc/self/limits", "Max address space"), _number("/proc/self/status", "VmSize:", 1024)),
    ]
    return min((room for room in rooms if room is not None), default=None)


def _less(limit: int | None, used: int | None) -> int | None:
    return None if limit is None else limit - (used or 0)


def _number(path: str, label: str = "", unit: int = 1) -> int | None:
    try:
        line = next(line for line in Path(path).read_text(encoding="ascii").splitlines() if line.startswith(label))
        return int(line.removeprefix(label).split()[0]) * unit
    except (OSError, StopIteration, ValueError):
        return None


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
