"""Writing files so that a reader sees the old bytes or the new, never a part."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from linfit.models.errors import ConfigError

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
    if is_stream(path):
        return
    if path.is_dir():
        raise ConfigError(f"{path} is a folder. Give the name of a file to write.")
    for source in inputs:
        if path.exists() and os.path.exists(source) and path.samefile(source):
            raise ConfigError(f"The output {path} is also an input, and would be lost. Choose another name.")
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise ConfigError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends well. A link's target is replaced, not the link."""
    if str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_stream(path):
        with path.open("ab") as file:
            yield file
    else:
        try:
            yield from _draft_then_rename(Path(os.path.realpath(path)))
        except OSError as error:
            # The user knows the output by its own name, not the draft's.
            if error.errno and (error.filename is None or str(error.filename).endswith(".draft")):
                error.filename, error.filename2 = str(path), None
            raise


def _draft_then_rename(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(6)}.draft")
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


def remove_drafts() -> None:
    """For a process that is about to end without unwinding."""
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)
