"""linfit predict"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from linfit.cli.arguments import DataArgument, ModelArgument, ReadSettings, SchedulerOption, names_in


def predict(
    model: ModelArgument,
    data: DataArgument,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="A .csv, .parquet or .jsonl file; - is CSV on stdout.")
    ] = "-",
    keep: Annotated[
        list[str] | None, typer.Option("--keep", metavar="A,B", help="Columns to copy to the output, as typed.")
    ] = None,
    reasons: Annotated[
        int, typer.Option("--reasons", min=0, max=100, metavar="N", help="Name the N terms that move each row most.")
    ] = 0,
    toward: Annotated[
        str | None,
        typer.Option("--toward", metavar="LABEL", help="Only reasons that push toward this class, or high or low."),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Refuse skipped rows, and levels, groups and missing values that are new.")
    ] = False,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Put no apostrophe before text that a spreadsheet would run.")
    ] = False,
    settings: ReadSettings = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Predict one row out for each row in, in order."""
    from linfit.cli.terminal import progress, say_notes
    from linfit.cluster import connected
    from linfit.config.loading import read_settings
    from linfit.io.files import check_not_among, is_stream
    from linfit.model.new_data import NewData
    from linfit.model.record import check_spares_inputs
    from linfit.model.storage import load
    from linfit.models.base.threads import own_threads
    from linfit.reporting.predictions import writer_for, writing_predictions
    from linfit.reporting.reasons import Reasons

    path, read = Path(output), read_settings(settings or ())
    writer = writer_for(path, verbatim)
    trained = load(model)
    asked = Reasons.asked(trained.predictor, reasons, toward)
    with ExitStack() as output_file:
        # A progress bar would tangle with rows that go to the same terminal.
        with progress(quiet=is_stream(path)), own_threads(), connected(scheduler):
            new_data = NewData(trained.predictor, data, read, names_in(keep), strict=strict)
            check_spares_inputs(path, model, trained.record, new_data.table.paths)
            check_not_among(path, data)
            notes = output_file.enter_context(writing_predictions(trained, new_data, writer, path, asked, strict))
        # Before the file takes its place, so that a failure to warn changes nothing.
        say_notes(notes)
