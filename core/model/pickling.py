"""The model file: a pickle of one call, `restore_model(format, checksum, document, arrays)`."""

import hashlib
import io
import os
import pickle
import pickletools
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from linfit.io.files import is_stream, replacing
from linfit.models.base.errors import ConfigError, DataError

# Every model file names this module and function, so neither may ever change.
ADDRESS = ("linfit.model.storage", "restore_model")
MAX_UNPACKED_BYTES = 2**30
# The opcodes of one call over an integer, two texts and bytes. Others can build objects or claim vast memory.
_TEXT, _BYTES = r"\w*BINUNICODE8? MEMOIZE", r"\w*BINBYTES8? MEMOIZE"
_OPCODES = re.compile(
    rf"PROTO {_TEXT} {_TEXT} STACK_GLOBAL MEMOIZE MARK BININT[12]? {_TEXT} {_TEXT} {_BYTES} "
    "TUPLE MEMOIZE REDUCE MEMOIZE STOP"
)
_HEAD_BYTES = 64
# What `joblib.dump(compress=...)` writes, by its first bytes. joblib's own reader would run any pickle.
_UNPACKERS = {
    b"x": ("joblib.compressor", "BinaryZlibFile"),
    b"\x1f\x8b": ("gzip", "open"),
    b"BZh": ("bz2", "open"),
    b"\xfd7zXZ": ("lzma", "open"),
    b"]\x00": ("lzma", "open"),
}


def checksum(version: int, document: str, arrays: bytes) -> str:
    digest = hashlib.sha256(f"{version}\n{document}".encode())
    digest.update(arrays)
    return digest.hexdigest()


@contextmanager
def saving(model: object, path: Path) -> Iterator[None]:
    """Write the model out. It replaces the file at `path` only if the block ends well."""
    check_replaceable(path)
    content = pickle.dumps(model, protocol=4)
    with replacing(path) as file:
        file.write(content)
        file.flush()
        yield


def check_replaceable(path: Path) -> None:
    if path.is_file() and not is_stream(path) and path.stat().st_size:
        with path.open("rb") as file:
            if _pickled(file, whole=False) is None:
                raise ConfigError(
                    f"{path} exists and is not a linfit model, so it stays as it is. Choose another output."
                )


def _pickled(file: io.BufferedReader, whole: bool = True) -> bytes | None:
    """The pickle in the file, or its start. None unless that starts as a model does."""
    from lzma import LZMAError

    start = file.peek(_HEAD_BYTES)
    unpacker = next((names for prefix, names in _UNPACKERS.items() if start.startswith(prefix)), None)
    stream: IO[bytes] = getattr(import_module(unpacker[0]), unpacker[1])(file, "rb") if unpacker else file
    try:
        head = stream.read(_HEAD_BYTES)
        if not head.startswith((b"\x80\x04", b"\x80\x05")) or ADDRESS[0].encode() not in head:
            return None
        content = head + stream.read(0 if not whole else MAX_UNPACKED_BYTES if unpacker else -1)
    except (OSError, EOFError, zlib.error, LZMAError):
        if unpacker:
            return None
        raise
    if unpacker and len(content) > MAX_UNPACKED_BYTES:
        raise DataError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes, which is the limit. Save it uncompressed")
    return content


def unpickle(path: str | os.PathLike[str], restore: Callable[..., Any]) -> Any:
    """What `restore` makes of the file's one call. Nothing else in a file can run."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) != ADDRESS:
                raise pickle.UnpicklingError(f"it names {module}.{name}")
            return restore

    try:
        with open(path, "rb") as file:
            found = "is not a linfit model file" if file.peek(1) else "is empty"
            content = _pickled(file)
        if content is not None:
            stream = io.BytesIO(content)
            opcodes = " ".join(opcode.name for opcode, _, _ in pickletools.genops(stream) if opcode.name != "FRAME")
            if not _OPCODES.fullmatch(opcodes) or stream.read(1):
                raise pickle.UnpicklingError("it holds more than a model")
            return Unpickler(io.BytesIO(content)).load()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise DataError(f"{path}: {error.strerror}. Give a model file that `linfit train` wrote.") from None
    except DataError as error:
        raise DataError(f"{path} cannot be opened: {error}.") from None
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise DataError(f"{path} is truncated, altered or damaged. Restore a copy, or train again.") from None
    raise DataError(f"{path} {found}. Give a file that `linfit train` wrote.")
