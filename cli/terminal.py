"""Printing. Results go to stdout and all else to stderr, and users' text never acts as markup or escape codes."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from linfit.models.errors import Note
from linfit.progress import listening
from linfit.sheets import Sheet
from linfit.text import printable

_WIDTH_IN_PIPES = 120
_COLUMN_GAP = 2


def write(text: str) -> None:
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
    from rich.console import Console
    from rich.text import Text

    width = shutil.get_terminal_size((_WIDTH_IN_PIPES, 24)).columns
    console = Console(width=width, highlight=False, emoji=False, markup=False)
    with console.capture() as capture:
        for index, block in enumerate(block for block in blocks if block):
            if index:
                console.print()
            if isinstance(block, str):
                console.print(Text(printable(block, keep="\n")))
                continue
            if block.title:
                console.print(Text(printable(block.title), style="bold"))
            console.print(_table(block, width))
            if block.caption:
                console.print(Text(printable(block.caption)))
    write("".join(f"{line.rstrip()}\n" for line in capture.get().split("\n")[:-1]))


def _table(sheet: Sheet, width: int) -> Any:
    from rich import box
    from rich.cells import cell_len
    from rich.table import Table
    from rich.text import Text

    headings, *rows = ([printable(cell) for cell in row] for row in (sheet.headings, *sheet.rows))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for j, heading in enumerate(headings):
        # Nothing is ever cut off: a figure with its end missing would be a wrong figure.
        table.add_column(Text(heading), justify="left" if j < sheet.text_columns else "right", overflow="fold")
    room = width - sum(max(map(cell_len, cells)) + _COLUMN_GAP for cells in list(zip(headings, *rows, strict=True))[1:])
    for first, *others in rows:
        wrapped = first.replace(" AND ", "\n  AND ") if cell_len(first) > room else first
        table.add_row(*map(Text, (wrapped, *others)))
    return table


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
