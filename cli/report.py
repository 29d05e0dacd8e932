"""linfit report"""

from pathlib import Path
from typing import Annotated

import typer

from linfit.cli.arguments import DataArgument, ModelArgument, ReadSettings, names_in
from linfit.cli.audit import BandsOption
from linfit.cli.evaluate import BaselineOption, ByOption


def report(
    model: ModelArgument,
    data: DataArgument,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE.html", help="The page; - is stdout.")],
    baseline: BaselineOption = None,
    by: ByOption = None,
    sensitive: Annotated[
        list[str] | None, typer.Option("--sensitive", metavar="A,B", help="Audit by these, besides the model's own.")
    ] = None,
    bands: BandsOption = None,
    positive: Annotated[
        str | None, typer.Option("--positive", metavar="LABEL", help="The favourable class, for the audit.")
    ] = None,
    settings: ReadSettings = None,
) -> None:
    """Write one self-contained page on a model and how it does on data that has the target."""
    from linfit.cli.terminal import progress, say_notes
    from linfit.config.loading import read_settings
    from linfit.evaluation.diagnostics import Diagnostics
    from linfit.evaluation.run import Evaluation
    from linfit.evaluation.segments import parse_bands
    from linfit.io.files import check_not_among, is_stream, replacing
    from linfit.model.record import check_spares_inputs
    from linfit.model.storage import load
    from linfit.models.base.errors import ConfigError
    from linfit.models.base.threads import own_threads
    from linfit.reporting.html import report_page

    path, read = Path(output), read_settings(settings or ())
    if not is_stream(path) and path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"-o {path}: the report is a web page, so its name must end in .html.")
    trained = load(model)
    with progress(), own_threads():
        evaluation = Evaluation(trained.predictor, data, read, baseline, names_in(by), needs_target=True)
        diagnostics = Diagnostics(evaluation, names_in(sensitive), parse_bands(bands or ()), positive)
        check_spares_inputs(path, model, trained.record, [*filter(None, [baseline]), *evaluation.data.table.paths])
        check_not_among(path, data)
        page, notes = report_page(trained, Path(model), evaluation, diagnostics)
    with replacing(path) as file:
        file.write(page.encode())
        # Before the file takes its place, so that a failure to warn changes nothing.
        say_notes(notes)
