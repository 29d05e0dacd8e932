"""The model file: a pickle of one call, `restore_model(format, checksum, document, arrays)`.

Every model file names that function by module and name, so neither may ever change.
"""

import hashlib
import io
import os
import pickle
import pickletools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from linfit.io.files import is_stream, replacing
from linfit.model.document import from_document, to_document
from linfit.model.model import Model
from linfit.models.base.errors import ConfigError, DataError

FORMAT = 1

_FUNCTION = (__name__, "restore_model")
# The opcodes of one call over an integer, two texts and bytes. Others can build objects or claim vast memory.
_TEXT, _BYTES = r"\w*BINUNICODE8? MEMOIZE", r"\w*BINBYTES8? MEMOIZE"
_OPCODES = re.compile(
    rf"PROTO {_TEXT} {_TEXT} STACK_GLOBAL MEMOIZE MARK BININT[12]? {_TEXT} {_TEXT} {_BYTES} "
    "TUPLE MEMOIZE REDUCE MEMOIZE STOP"
)
_HEAD_BYTES = 64


def reduced(model: Model) -> tuple[Any, ...]:
    document, arrays = to_document(model)
    return restore_model, (FORMAT, _checksum(FORMAT, document, arrays), document, arrays)


def restore_model(version: int, checksum: str, document: str, arrays: bytes) -> Model:
    if version > FORMAT:
        raise DataError(f"it has format {version}, from a newer linfit; this one reads up to {FORMAT}. Upgrade linfit")
    if checksum != _checksum(version, document, arrays):
        raise DataError("it was altered or damaged (its checksum does not match). Restore a copy, or train again")
    return from_document(document, arrays)


def _checksum(version: int, document: str, arrays: bytes) -> str:
    digest = hashlib.sha256(f"{version}\n{document}".encode())
    digest.update(arrays)
    return digest.hexdigest()


@contextmanager
def saving(model: Model, path: Path) -> Iterator[None]:
    """Write the model out. It replaces the file at `path` only if the block ends well."""
    import joblib

    check_replaceable(path)
    # joblib asks its file for positions, which a pipe cannot give.
    content = io.BytesIO()
    joblib.dump(model, content, protocol=4)
    with replacing(path) as file:
        file.write(content.getbuffer())
        file.flush()
        yield


def check_replaceable(path: Path) -> None:
    if path.is_file() and not is_stream(path):
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head and not _starts_as_model(head):
            raise ConfigError(f"{path} exists and is not a linfit model, so it stays as it is. Choose another output.")


def _starts_as_model(head: bytes) -> bool:
    return head.startswith((b"\x80\x04", b"\x80\x05")) and _FUNCTION[0].encode() in head


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != _FUNCTION:
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return restore_model


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. Unlike `joblib.load`, this cannot be made to run code."""
    try:
        with open(path, "rb") as file:
            content = file.read(_HEAD_BYTES)
            if not _starts_as_model(content):
                found = "is not a linfit model file" if content else "is empty"
                raise DataError(f"{path} {found}. Give a file that `linfit train` wrote.")
            content += file.read()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise DataError(f"{path}: {error.strerror}. Give a model file that `linfit train` wrote.") from None
    try:
        return _unpickle(content)
    except DataError as error:
        raise DataError(f"{path} cannot be opened: {error}.") from None
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise DataError(f"{path} is truncated, altered or damaged. Restore a copy, or train again.") from None


def _unpickle(content: bytes) -> Model:
    stream = io.BytesIO(content)
    opcodes = " ".join(opcode.name for opcode, _, _ in pickletools.genops(stream) if opcode.name != "FRAME")
    if not _OPCODES.fullmatch(opcodes) or stream.read(1):
        raise pickle.UnpicklingError("it holds more than a model")
    model = _Unpickler(io.BytesIO(content)).load()
    if not isinstance(model, Model):
        raise pickle.UnpicklingError("it holds no model")
    return model
