"""The commands. Each imports what it needs when it runs, so that `--help` stays quick."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import typer

from linfit import __version__
from linfit.cli.audit import audit
from linfit.cli.check import check
from linfit.cli.edit import edit
from linfit.cli.evaluate import evaluate
from linfit.cli.explain import explain
from linfit.cli.export import export
from linfit.cli.init import init
from linfit.cli.models import models
from linfit.cli.predict import predict
from linfit.cli.report import report
from linfit.cli.terminal import fail
from linfit.cli.train import train

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"linfit {__version__}")
        raise typer.Exit


@app.callback()
def _linfit(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Fit models that people can read, from a few lines of YAML."""


def _reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
        except (Exception, KeyboardInterrupt) as error:
            fail(error)

    return run


for _command in (init, check, train, predict, explain, edit, evaluate, audit, export, report, models):
    app.command()(_reporting_errors(_command))
