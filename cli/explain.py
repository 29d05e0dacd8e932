"""linfit explain"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from linfit.cli.arguments import ModelArgument

if TYPE_CHECKING:
    from linfit.model.model import Model


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"


_FIGURES = ("coefficient", "importance", "support", "std_error", "lower", "upper", "relativity", "points")


def explain(
    model: ModelArgument = "model.pkl",
    layout: Annotated[Format, typer.Option("--format", help="How to print the table.")] = Format.table,
    top: Annotated[
        int | None, typer.Option("--top", min=1, metavar="N", help="Show only the N most important terms, or columns.")
    ] = None,
    interactions: Annotated[
        bool, typer.Option("--interactions", help="Show only the rules over several columns.")
    ] = False,
    precision: Annotated[
        int | None,
        typer.Option(
            "--precision", min=1, max=17, metavar="N", help="Significant digits; CSV and JSON default to all."
        ),
    ] = None,
    plot: Annotated[
        str | None, typer.Option("--plot", metavar="FILE", help="Draw each feature's effect in a .png, .svg or .pdf.")
    ] = None,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="In CSV, put no apostrophe before text that a spreadsheet would run.")
    ] = False,
) -> None:
    """Print the table of terms that adds up to the model's predictions."""
    from linfit.cli.terminal import even_if_unread, show, write
    from linfit.io.files import replacing
    from linfit.model.storage import load
    from linfit.models.base.errors import ConfigError
    from linfit.reporting.explain import model_blocks
    from linfit.text import markdown

    trained = load(model)
    if trained.predictor.form == "smoother" and (top or interactions):
        raise ConfigError(f"--top and --interactions choose among terms, and {trained.estimator} has none.")
    picture = None if plot is None else _draw(trained, model, Path(plot))
    with even_if_unread():
        if layout is Format.table:
            show(*model_blocks(trained, top, interactions, precision))
        elif layout is Format.markdown:
            write(markdown(model_blocks(trained, top, interactions, precision)))
        else:
            _write_terms(trained, layout, top, interactions, precision, verbatim)
    if plot is not None and picture is not None:
        # Last, so that a run that fails leaves the earlier plot.
        with replacing(Path(plot)) as file:
            file.write(picture)


def _draw(model: "Model", model_file: str, path: Path) -> bytes:
    from linfit.cli.terminal import say_notes
    from linfit.model.record import check_spares_inputs
    from linfit.models.base.errors import ConfigError, Note
    from linfit.reporting.figures import FORMATS
    from linfit.reporting.plots import effect_plot

    check_spares_inputs(path, model_file, model.record)
    format = path.suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise ConfigError(f"--plot {path}: the name must end in .png, .svg or .pdf.")
    picture, caveats = effect_plot(model, format)
    say_notes(map(Note, caveats))
    return picture


def _write_terms(
    model: "Model", layout: Format, top: int | None, interactions: bool, precision: int | None, verbatim: bool
) -> None:
    """For programs: one entry for each term, with the notes on stderr."""
    from linfit.cli.terminal import say_notes, write_json
    from linfit.model.explanation import explanation
    from linfit.models.base.errors import Note
    from linfit.reporting.explain import fill_notes, left_out_note

    explained = explanation(model.predictor, top, interactions)
    _round(explained, precision)
    notes = [left_out_note(explained)] if explained["left_out"] else []
    if layout is Format.json:
        write_json(explained)
    else:
        notes += _write_csv(model, explained, verbatim)
        notes += [*explained["notes"], *fill_notes(model, list(model.predictor.used))]
    say_notes(map(Note, notes))


def _round(explained: dict[str, Any], precision: int | None) -> None:
    """Cut points and fill values are never rounded: that would change which rows a term applies to."""
    if precision is None:
        return
    for term in explained["terms"]:
        term |= {name: float(f"{term[name]:.{precision}g}") for name in _FIGURES if term.get(name) is not None}
    for curve in explained.get("curves", ()):
        curve["y"] = [float(f"{value:.{precision}g}") for value in curve["y"]]


def _write_csv(model: "Model", explained: dict[str, Any], verbatim: bool) -> list[str]:
    """Returns the note on guarded cells, if there are any."""
    import csv
    import io

    from linfit.cli.terminal import write
    from linfit.reporting.explain import entry_place
    from linfit.text import guard_note, printable, spreadsheet_safe

    if "curves" in explained:
        entries = [c | {"x": x, "y": y} for c in explained["curves"] for x, y in zip(c["x"], c["y"], strict=True)]
        names = ["column", "x", "y", "group"]
    else:
        entries, names = explained["terms"], ["term", *_FIGURES, "output", "group"]
    names = [name for name in names if any(name in entry for entry in entries)] or names[:4]
    rows = [[entry_place(model, entry) if name == "group" else entry.get(name) for name in names] for entry in entries]
    guard = str if verbatim else spreadsheet_safe
    safe = [[guard(printable(cell)) if isinstance(cell, str) else cell for cell in row] for row in rows]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([names, *safe])
    write(text.getvalue())
    guarded = sum(isinstance(cell, str) and guard(cell) != cell for row in rows for cell in row)
    return [guard_note(guarded)] if guarded else []
