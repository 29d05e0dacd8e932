"""Printing. Results go to stdout and all else to stderr, and users' text never acts as markup or escape codes."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TextIO

from linfit.io.files import STDOUT, naming
from linfit.models.base.errors import LinfitError, Note
from linfit.progress import listening
from linfit.text import TextTable, printable

INTERRUPTED = 130
_WIDTH_IN_PIPES = 120


def write(text: str) -> None:
    with naming(STDOUT):
        sys.stdout.write(text)
        sys.stdout.flush()


def write_json(value: Any) -> None:
    write(json.dumps(value, indent=2, allow_nan=False) + "\n")


def say(text: str) -> None:
    try:
        print(printable(text, keep="\n"), file=sys.stderr, flush=True)
    except OSError as error:
        _drop(sys.stderr)
        # As on stdout, a reader that has gone away is no failure, and the run carries on.
        if not isinstance(error, BrokenPipeError):
            raise


def say_notes(notes: Iterable[Note], quiet: bool = False) -> None:
    for note in notes:
        if note.warning or not quiet:
            say(f"{'Warning' if note.warning else 'Note'}: {printable(note.text)}")


@contextmanager
def even_if_unread() -> Iterator[None]:
    """For printing after which the command has more to do, though a reader such as `head` may have gone away."""
    try:
        yield
    except BrokenPipeError:
        _drop(sys.stdout)


def _drop(stream: TextIO) -> None:
    """After a failed write, keep Python from trying again, and complaining, as it exits."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def show(*blocks: TextTable | str) -> None:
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
            bar.tasks[0].total, bar.tasks[0].finished_time = total, None
            bar.update(task, description=stage, completed=done)

        with listening(update):
            yield


def fail(error: BaseException) -> NoReturn:
    """Say what went wrong, without a traceback unless LINFIT_TRACEBACK is set, and exit."""
    if isinstance(error, BrokenPipeError):
        _drop(sys.stdout)
        sys.exit(0)
    if os.environ.get("LINFIT_TRACEBACK"):
        raise error
    if isinstance(error, KeyboardInterrupt):
        say("Interrupted.")
        sys.exit(INTERRUPTED)
    if isinstance(error, LinfitError):
        message = str(error)
    elif isinstance(error, OSError):
        if error.filename in (None, STDOUT):
            _drop(sys.stdout)
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    elif isinstance(error, MemoryError):
        message = "Out of memory. Use fewer rows or columns, or train a linear model from Parquet."
    else:
        message = f"A fault in linfit ({type(error).__name__}: {error}). Set LINFIT_TRACEBACK=1 to see where."
    with suppress(OSError):
        say(f"Error: {message}")
    sys.exit(error.exit_code if isinstance(error, LinfitError) else 1)
