"""linfit init"""

import os
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from linfit.cli.arguments import DataArgument, estimator_names


def init(
    data: DataArgument,
    target: Annotated[str, typer.Option("--target", metavar="COL", help="The column to predict.")],
    estimator: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A name from `linfit models`; by default an additive table.",
            autocompletion=estimator_names,
        ),
    ] = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="CONFIG", help="The config to write. It must not exist yet.")
    ] = "-",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A key of the config, as in data.read.decimal=,"),
    ] = None,
) -> None:
    """Write a short config that trains as it stands."""
    from linfit.cli.terminal import progress, say_notes, show
    from linfit.init.config_text import config_text
    from linfit.init.draft import draft_config
    from linfit.io.files import check_output, is_stream, replacing
    from linfit.models.base.errors import ConfigError

    path = Path(output)
    if os.path.lexists(path) and not is_stream(path):
        raise ConfigError(f"{path} exists, and init never overwrites. Remove it, or choose another name.")
    check_output(path, ())
    home = _redirected_to() if output == "-" else None if is_stream(path) else path
    with progress():
        draft = draft_config(data, target, estimator, settings or (), home)
    with replacing(path) as file:
        file.write(config_text(draft.lines).encode())
        file.flush()
        # Before the file takes its place, so that a failure to print leaves no config.
        say_notes(draft.notes)
        if is_stream(path):
            with redirect_stdout(sys.stderr):
                show(draft.columns)
        else:
            show(draft.columns, f"Wrote {path}, for {draft.estimator.name}. Next: linfit train {shlex.quote(output)}")


def _redirected_to() -> Path | None:
    """The file in `linfit init ... > FILE.yaml`, on systems that tell. Any other file may be a mere stopover."""
    try:
        path = Path(os.readlink(f"/proc/self/fd/{sys.stdout.fileno()}"))
    except OSError:
        return None
    return path if path.suffix in (".yaml", ".yml") else None
