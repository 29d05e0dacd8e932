import ast
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile

import pytest
from command_line import ROOT

import linfit

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
HOMES = {"cli": "linfit/cli", "core": "linfit", "models": "linfit/models"}
LAYERS = ["linfit.models.base.errors", "linfit.models.solvers", "linfit.models", "linfit.cli", "linfit"]
RANKS = dict(zip(LAYERS, [0, 0, 1, 3, 2], strict=True))


def sources():
    """Each source file, with its path in the installed package."""
    for folder, home in HOMES.items():
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                yield path, f"{home}/{path.relative_to(ROOT / folder).as_posix()}"


def rank(module):
    return RANKS[next(layer for layer in LAYERS if f"{module}.".startswith(f"{layer}."))]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_imports_run_one_way():
    wrong = []
    for path, installed in sources():
        if path.suffix == ".py" and path.name != "__main__.py":
            own = rank(installed.replace("/", "."))
            for module in imports(path):
                package = module.split(".")[0]
                if rank(module) > own if package == "linfit" else own < 2 and package in ("pandas", "pyarrow"):
                    wrong.append((installed, module))
    assert wrong == []


def test_the_version_is_stated_alike():
    assert PROJECT["project"]["version"] == linfit.__version__
    assert f"## {linfit.__version__}" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


@pytest.mark.skipif("UV" not in os.environ, reason="needs uv, which sets UV when it runs the tests")
def test_the_wheel_is_whole_and_runs_the_main_job(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in HOMES:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([os.environ["UV"], "build", "--quiet", "--wheel", "-o", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == {name for _, name in sources()}
        wheel.extractall(site)
    # -S keeps the editable install out, so only the wheel's code can run.
    environment = {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    for arguments in (["train", ROOT / "configs" / "quantile.yaml", "-o", "model.pkl"], ["explain"]):
        command = [sys.executable, "-S", "-m", "linfit", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", check=True)
    assert "income" in done.stdout
