"""Printing. Results go to stdout and all else to stderr, and users' text never acts as markup or escape codes."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from linfit.files import STDOUT, naming
from linfit.models.errors import Note
from linfit.progress import listening
from linfit.sheets import Sheet
from linfit.text import printable

_WIDTH_IN_PIPES = 120


def write(text: str) -> None:
    with naming(STDOUT):
        sys.stdout.write(text)
        sys.stdout.flush()


def write_json(value: Any) -> None:
    write(json.dumps(value, indent=2, allow_nan=False) + "\n")


def say(text: str) -> None:
    print(printable(text, keep="\n"), file=sys.stderr)


def say_notes(notes: Iterable[Note], quiet: bool = False) -> None:
    for note in notes:
        if note.warning or not quiet:
            say(f"{'Warning' if note.warning else 'Note'}: {printable(note.text)}")


def drop_stdout() -> None:
    """After a failed write, keep Python from trying again, and complaining, as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show(*blocks: Sheet | str) -> None:
    """Print tables and paragraphs, with a blank line between them."""
    from linfit.cli.layout import Layout

    layout = Layout(shutil.get_terminal_size((_WIDTH_IN_PIPES, 24)).columns, sys.stdout.isatty())
    laid_out = (layout.paragraph(block) if isinstance(block, str) else layout.table(block) for block in blocks if block)
    write("\n\n".join("\n".join(lines) for lines in laid_out) + "\n")


@contextmanager
def progress(quiet: bool = False) -> Iterator[None]:
    """Show how far the work in the block is, if stderr is a terminal."""
    if quiet or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)

        def update(stage: str, done: int, total: int | None) -> None:
            # `update` takes a total of None to mean no change, so a stage of unknown length is set directly.
            bar.tasks[0].total = total
            bar.update(task, description=stage, completed=done)

        with listening(update):
            yield
