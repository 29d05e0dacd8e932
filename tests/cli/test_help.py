import shlex

import pytest
import typer.main
from command_line import run

from linfit.cli.app import app
from linfit.models.base.errors import suggest
from linfit.models.registry import NAMES

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_ends_with_an_example_that_parses(name):
    examples = run(*filter(None, [name]), "--help").out.split("Example:")[1].strip().splitlines()
    assert examples
    for example in examples:
        program, command, *arguments = shlex.split(example)
        assert (program, command) == ("linfit", name or command)
        COMMANDS[command].make_context(command, arguments)


@pytest.mark.parametrize(
    ("typed", "valid", "meant"),
    [
        ("QuantileRegressor", NAMES, "QuantileRegression"),
        ("alhpa", ["alpha", "power"], "alpha"),
        ("max rules", ["max_rules", "max_conditions"], "max_rules"),
        ("LassoRegression", NAMES, None),
        ("RandomForestRegressor", NAMES, None),
        ("max_depth", ["max_rules", "max_iter"], None),
        ("weight", ["height_cm", "width"], None),
        ("C", ["K", "B"], None),
    ],
)
def test_only_what_is_close_is_suggested(typed, valid, meant):
    assert suggest(typed, valid).startswith(f"Did you mean {meant!r}" if meant else "Choose from")


def test_search_options_are_listed_apart():
    usual, rare = run("models", "LinearRuleRegression").out.split("seldom needed")
    assert "max_rules" in usual and "wLB" in rare and "wLB" not in usual
