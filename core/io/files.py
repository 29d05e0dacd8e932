"""Writing files so that a reader sees the old bytes or the new, never a part."""

import errno
import glob
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from linfit.models.base.errors import ConfigError

STDOUT = "standard output"

_DRAFT = ".draft"
_ABANDONED_SECONDS = 12 * 3600
_drafts: set[Path] = set()


def is_stream(path: Path) -> bool:
    """Whether `path` is `-`, a device, a pipe or an open descriptor: something to write into, not to replace."""
    if str(path) == "-" or (path.exists() and not path.is_file() and not path.is_dir()):
        return True
    # /dev/stdout leads, by way of a descriptor's folder, to whatever file the shell opened.
    for _ in range(40):
        if path.parent.resolve().parts[:2] == ("/", "proc") or path.parent.resolve() == Path("/dev/fd"):
            return True
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return False


def check_output(path: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work is done, an output that is an input or that cannot be written."""
    if (written := _regular_file(1 if str(path) == "-" else path)) and written in map(_regular_file, (0, *inputs)):
        raise ConfigError(f"The output {path} is also an input, and would be lost. Choose another name.")
    if is_stream(path):
        return
    if path.is_dir():
        raise ConfigError(f"{path} is a folder. Give the name of a file to write.")
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise ConfigError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


def check_not_among(path: Path, data: str) -> None:
    """Refuse an output that the next run over the same folder or glob would read as data."""
    output = Path(os.path.abspath(path))
    is_among = output.is_relative_to(os.path.abspath(data)) or output.match(os.path.abspath(data))
    if is_among and not is_stream(path):
        raise ConfigError(f"The output {path} would join the input files in {data}. Write it elsewhere.")


def _regular_file(path_or_descriptor: str | Path | int) -> tuple[int, int] | None:
    """What identifies the file, by whatever name or link it is reached."""
    try:
        found = os.stat(path_or_descriptor)
    except OSError:
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends well. A link's target is replaced, not the link."""
    with naming(STDOUT if str(path) == "-" else str(path)):
        if str(path) == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif is_stream(path):
            with path.open("ab") as file:
                yield file
        else:
            yield from _draft_then_rename(Path(os.path.realpath(path)))


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Give a failed write the name by which the user knows the output."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).endswith(_DRAFT)):
            error.filename, error.filename2 = name, None
        raise


def _draft_then_rename(target: Path) -> Iterator[BinaryIO]:
    stem = f".{target.name[:50]}."
    _remove_abandoned(target.parent.glob(f"{glob.escape(stem)}{'[0-9a-f]' * 12}{_DRAFT}"))
    draft = target.with_name(f"{stem}{secrets.token_hex(6)}{_DRAFT}")
    _drafts.add(draft)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
        _drafts.remove(draft)


def _remove_abandoned(drafts: Iterable[Path]) -> None:
    """A run that is killed outright leaves its draft. One that is still writing keeps its draft's time fresh."""
    for draft in drafts:
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


def remove_drafts() -> None:
    """For a process that is about to end without unwinding."""
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)
