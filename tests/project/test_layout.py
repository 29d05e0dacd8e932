import ast
import graphlib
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
# Each package imports only from itself and from those before it.
LAYERS = ["models.base", "models.solvers", "models", "", "io", "model", "evaluation", "config", "training", "reporting"]
LAYERS += ["init", "sklearn", "cli"]


def sources():
    """Each source file, with its path in the installed package."""
    for folder, home in HOMES.items():
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                yield path, f"{home}/{path.relative_to(ROOT / folder).as_posix()}"


MODULES = {
    installed.removesuffix(".py").removesuffix("/__init__").replace("/", "."): path
    for path, installed in sources()
    if path.suffix == ".py" and path.name != "__main__.py"
}


def imports(module):
    """Also those inside functions, and those for type checking."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in inner)


def package_of(module):
    return module if MODULES[module].name == "__init__.py" else module.rpartition(".")[0]


def layer_of(module):
    package = package_of(module).removeprefix("linfit").removeprefix(".")
    return LAYERS.index(max((name for name in LAYERS if f"{package}.".startswith(f"{name}.")), key=len))


@pytest.mark.parametrize("node_of", [str, package_of], ids=["files", "packages"])
def test_imports_form_no_circle(node_of):
    order = graphlib.TopologicalSorter()
    for module in MODULES:
        order.add(
            node_of(module), *{node_of(other) for other in imports(module) if other in MODULES} - {node_of(module)}
        )
    assert set(order.static_order()) == set(map(node_of, MODULES))


def test_imports_run_one_way():
    pairs = [(module, other) for module in MODULES for other in imports(module)]
    assert [pair for pair in pairs if pair[1] in MODULES and layer_of(pair[1]) > layer_of(pair[0])] == []
    tables = ("pandas", "polars", "pyarrow")
    assert [pair for pair in pairs if pair[0].startswith("linfit.models") and pair[1].startswith(tables)] == []


def test_the_links_for_editors_lead_to_every_source_file():
    for path, installed in sources():
        assert (ROOT / ".editor" / installed).resolve() == path.resolve()
    assert all(link.exists() for link in (ROOT / ".editor" / "linfit").iterdir())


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
