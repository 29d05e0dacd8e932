"""Running other processes: commands with their time and memory, and R."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linfit.models.base.arrays import FloatArray

_R_PACKAGE_MISSING = 9
LINFIT = [str(Path(sys.executable).with_name("linfit"))]

# A child's peak memory starts from its parent's, so a small process of its own starts each command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(status, time.perf_counter() - start, usage.ru_maxrss)
"""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float


def measure(command: list[str], folder: Path, repeats: int = 1, budget: float = 5.0) -> Cost:
    """The quickest of up to `repeats` runs, stopping once `budget` seconds are spent. Bytecode is compiled."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    costs: list[Cost] = []
    while len(costs) < repeats and sum(cost.seconds for cost in costs) < budget:
        launch = [sys.executable, "-S", "-c", _LAUNCHER, *command]
        done = subprocess.run(launch, cwd=folder, env=environment, capture_output=True, text=True, check=True)
        status, seconds, kilobytes = done.stdout.split()
        if status != "0":
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
        costs.append(Cost(float(seconds), int(kilobytes) * 1024 / 1e6))
    return min(costs)


def python(code: str) -> list[str]:
    return [sys.executable, "-c", code]


def train_command(folder: Path, name: str, path: str, estimator: str, **keys: Any) -> list[str]:
    """Write NAME.yaml, which trains NAME.pkl. The target is `y` unless `data` says otherwise."""
    data = {"path": path, "target": "y", **keys.pop("data", {})}
    config = {"data": data, "estimator": estimator, "output": f"{name}.pkl", **keys}
    (folder / f"{name}.yaml").write_text(json.dumps(config), encoding="utf-8")
    return [*LINFIT, "train", f"{name}.yaml"]


def run_r(script: str, columns: FloatArray, *arguments: object) -> str | None:
    """What a script in this folder prints, given a file of doubles; None if R or its package is missing."""
    if shutil.which("Rscript") is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data"
        columns.tofile(path)
        command = ["Rscript", *map(str, (Path(__file__).with_name(script), path, *arguments))]
        process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode == _R_PACKAGE_MISSING:
        return None
    process.check_returncode()
    return process.stdout
