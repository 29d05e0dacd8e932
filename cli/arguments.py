"""Arguments that several commands share."""

from typing import Annotated

import typer

ConfigArgument = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML config.")]
ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="A model file from `linfit train`.")]
DataArgument = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="CSV, TSV (also compressed), .xlsx or Parquet, a folder or glob of them, or - for stdin."
    ),
]
ConfigSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override a key of the config, as in params.alpha=0.1. Repeatable."
    ),
]
ReadSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="data.read.KEY=VALUE", help="Say how to read the data. Repeatable."),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
SchedulerOption = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]


def names_in(comma_separated: list[str] | None) -> list[str]:
    """The names in options such as `--keep a,b --keep c`. A name that holds a comma goes in double quotes."""
    import csv

    rows = csv.reader(comma_separated or (), skipinitialspace=True)
    return list(dict.fromkeys(name.strip() for row in rows for name in row if name.strip()))


def estimator_names(incomplete: str) -> list[str]:
    from linfit.models.registry import NAMES

    return [name for name in NAMES if name.startswith(incomplete)]
