"""Writing files so that a reader sees the old bytes or the new, never a part."""

import errno
import glob
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from linfit.models.base.errors import ConfigError

STDOUT = "standard output"

_ACL = "system.posix_acl_access"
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
    if any(is_same_file(path, source) for source in (0, *inputs)):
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


def check_not_among(path: Path, data: str | Path) -> None:
    """Refuse an output that the next run over the same folder or glob would read as data."""
    from linfit.io.sources import would_read

    if not is_stream(path) and not os.path.isfile(data) and would_read(Path(data), path):
        raise ConfigError(f"The output {path} would join the input files in {data}. Write it elsewhere.")


def is_same_file(output: Path, path_or_descriptor: str | Path | int) -> bool:
    """Whether both lead to one regular file, by whatever name or link."""
    try:
        written, other = os.stat(1 if str(output) == "-" else output), os.stat(path_or_descriptor)
    except OSError:
        return False
    return stat.S_ISREG(written.st_mode) and os.path.samestat(written, other)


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
    draft = target.with_name(f"{stem}{os.urandom(6).hex()}{_DRAFT}")
    _drafts.add(draft)
    try:
        with draft.open("xb") as file:
            if target.exists():
                _copy_access(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
        _drafts.remove(draft)
    _sync_folder(target.parent)


def _copy_access(target: Path, draft: Path) -> None:
    """Whoever could read the old file can read the new. Only root may keep the owner, and a member the group."""
    old = target.stat()
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)) if os.name == "posix" else ():
        with suppress(OSError):
            os.chown(draft, owner, group)
    with suppress(OSError, AttributeError):  # Linux alone has these, and few files do.
        os.setxattr(draft, _ACL, os.getxattr(target, _ACL))
    draft.chmod(stat.S_IMODE(old.st_mode))


def _sync_folder(folder: Path) -> None:
    """Make the rename outlast a power cut. It has been done, so a system that cannot do this fails nothing."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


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
