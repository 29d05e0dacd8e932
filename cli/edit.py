"""linfit edit"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from linfit.cli.arguments import ModelArgument, ReadSettings


def edit(
    model: ModelArgument,
    table: Annotated[str, typer.Argument(metavar="TABLE", help="The output of `explain --format csv`, edited.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="NEW", help="The model file to write.")],
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="DATA", help="Rows to measure the edit on; by default the training file's."),
    ] = None,
    settings: ReadSettings = None,
) -> None:
    """Make a model of a table in which values were changed, or lines struck out or added."""
    from linfit.cli.terminal import progress, say_notes, show
    from linfit.config.loading import read_settings
    from linfit.io.files import is_stream
    from linfit.io.formats import read_options
    from linfit.model.pickling import saving
    from linfit.model.record import check_spares_inputs
    from linfit.model.storage import load
    from linfit.models.base.errors import ConfigError, counted
    from linfit.reporting.edited_table import read_lines
    from linfit.reporting.editing import Evidence, edited_model
    from linfit.reporting.summary import edits_table

    path, read = Path(output), read_options(read_settings(settings or ()))
    original = load(model)
    if original.predictor.form == "smoother":
        raise ConfigError(f"{original.estimator} has no table of terms to edit.")
    check_spares_inputs(path, model, original.record, [table, *filter(None, [data])])
    with progress():
        lines, notes = read_lines(original.predictor, table, read)
        edited = edited_model(original, lines, Evidence(original, Path(model), data))
    if config := edited.record.config_file:
        config = os.path.relpath(Path(model).resolve().parent / config, path.resolve().parent)
    edits = edited.record.edits[len(original.record.edits) :]
    with saving(replace(edited, record=replace(edited.record, config_file=config)), path):
        say_notes([*notes, *edited.record.notes])
        if not is_stream(path):
            advice = f"To see what that costs: linfit evaluate {path} DATA --baseline {model}"
            saved = f"Saved {path}, with {counted(len(edits), 'edit')}."
            show(edits_table(edits) if edits else "", f"{saved}\n{advice}" if edits else saved)
