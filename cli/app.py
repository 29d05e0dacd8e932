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
from linfit.cli.train import train

app = typer.Typer(
    no_args_is_help=True,
    epilog="\b\nExample:\n  linfit init sales.csv --target units -o sales.yaml\n"
    "  linfit train sales.yaml -o model.pkl\n  linfit explain",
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
        from linfit.cli.terminal import fail

        try:
            command(**arguments)
        except (Exception, KeyboardInterrupt) as error:
            fail(error)

    return run


_EXAMPLES: dict[Callable[..., None], str] = {
    init: "sales.csv --target units -o sales.yaml",
    check: "sales.yaml",
    train: "sales.yaml -o model.pkl",
    predict: "model.pkl new.csv --keep id -o predictions.csv",
    explain: "model.pkl --plot effects.png",
    edit: "model.pkl table.csv -o signed.pkl",
    evaluate: "model.pkl june.csv --baseline last_week",
    audit: "loans.csv --decision approved --positive yes --sensitive sex",
    export: "model.pkl --dialect duckdb --verify sales.csv",
    report: "model.pkl june.csv -o report.html",
    models: "AdditiveRegression",
}
for _command, _example in _EXAMPLES.items():
    # \b keeps the paragraph from being wrapped.
    app.command(_command.__name__, epilog=f"\b\nExample:\n  linfit {_command.__name__} {_example}")(
        _reporting_errors(_command)
    )
