"""The bytes of a file or a pipe: unpacked, in UTF-8, and the same each time that they are read."""

import codecs
import hashlib
import io
import os
import platform
import re
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from linfit.io.folders import find_files, partition_of
from linfit.io.formats import ReadOptions, name_key
from linfit.models.base.errors import DataError, Note

BLOCK_BYTES = 2 << 20
_MAGIC_BYTES = 8
_CODECS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9](1AY&|\x17rE8)", "zstd": rb"\x28\xb5\x2f\xfd", "lz4": rb'\x04"M\x18'}
_PIPE_BYTES_KEPT = 16 << 20  # of a pipe that is streamed, in case its last row calls for a second look


class Input:
    """A file on disk, which can be read any number of times, and by other processes."""

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self.name = str(path)
        self.path: Path | None = path.absolute()
        self._partition = partition_of(path.parent.relative_to(root)) if root else {}
        self._host, self._stamp = platform.node(), _stamp(path)
        with self.open() as stream:
            self.magic = stream.read(_MAGIC_BYTES)

    def open(self, streaming: bool = False) -> IO[bytes]:
        """`streaming` says that memory has to stay bounded."""
        assert self.path is not None
        self.refuse_if_changed()
        return self.path.open("rb")

    def refuse_if_changed(self) -> None:
        """To be called after reading, and before what was read is used."""
        if self.path is None:
            return
        # A worker on another machine may hold a copy, which shares only its size.
        compared = slice(None) if platform.node() == self._host else slice(1)
        if not self.path.exists() or _stamp(self.path)[compared] != self._stamp[compared]:
            raise DataError(f"{self.name} changed while it was being read. Run again once it has been written.")

    def partition(self, wanted: Iterable[str]) -> dict[str, str]:
        """The columns in the names of folders. Those above the folder that was given count only when wanted."""
        keys = set(map(name_key, wanted))
        above = partition_of(Path(os.path.normpath(self.path.parent))) if self.path else {}
        return {key: value for key, value in above.items() if name_key(key) in keys} | self._partition

    @property
    def codec(self) -> str | None:
        """Arrow's name for the compression. Brotli alone has no first bytes to know it by."""
        by_name = "brotli" if self.name.lower().endswith(".br") else None
        return next((codec for codec, magic in _CODECS.items() if re.match(magic, self.magic)), by_name)

    def size(self) -> int | None:
        """The length of the text, where that is known without reading it."""
        return self._stamp[0] if self.path and not self.codec else None

    def digest(self) -> str:
        with self.open() as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
        self.refuse_if_changed()
        return digest

    def blocks(self, read: ReadOptions, size: int, streaming: bool = False) -> Generator[bytes, None, None]:
        """The text in UTF-8, a block at a time."""
        encoding = read.encoding or read.fallback.encoding
        with self.open(streaming) as stream:
            blocks = self._unpacked(stream, size)
            if encoding:
                blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding))
            try:
                yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
                yield from blocks
            except UnicodeError as error:
                advice = "Set data.read.encoding to the encoding that it was saved in."
                raise DataError(f"{self.name} is not {encoding} text: {error}. {advice}") from None

    def _unpacked(self, stream: IO[bytes], size: int) -> Iterator[bytes]:
        source = pa.CompressedInputStream(pa.PythonFile(stream, "r"), self.codec) if self.codec else stream
        while True:
            try:
                block = source.read(size)
            except OSError as error:
                if error.errno:
                    raise
                fault = f"is a damaged or truncated {self.codec} file ({error})"
                raise DataError(f"{self.name} {fault}. Copy it again.") from None
            finally:
                self.refuse_if_changed()
            if not block:
                return
            yield block


def _stamp(path: Path) -> tuple[int, int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns, found.st_ino


class SpentPipeError(DataError):
    pass


class Pipe(Input):
    """A stream that cannot be rewound. What is read is kept for the next reader, unless it is long and streamed."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self.name, self.path, self._partition = name, None, {}
        self._stream = stream
        self._kept = io.BytesIO()
        self._hash = hashlib.sha256()
        self._spent = False
        self.magic = self.read_at(0, _MAGIC_BYTES, streaming=False)

    def open(self, streaming: bool = False) -> IO[bytes]:
        if self._spent:
            raise SpentPipeError(f"{self.name} can be read only once, but is needed twice. Save it to a file first.")
        return _PipeReader(self, streaming)  # type: ignore[return-value]

    def read_at(self, position: int, size: int, streaming: bool) -> bytes:
        self._kept.seek(position)
        old = self._kept.read(size)
        new = self._stream.read(size - len(old) if size >= 0 else -1)
        self._hash.update(new)
        self._spent |= streaming and bool(new) and position > _PIPE_BYTES_KEPT
        if not self._spent:
            self._kept.write(new)
        return old + new

    def digest(self) -> str:
        """Of what has been read, which after `learn` or `batches` is everything."""
        return self._hash.hexdigest()


class _PipeReader(io.RawIOBase):
    def __init__(self, pipe: Pipe, streaming: bool) -> None:
        self._pipe, self._streaming = pipe, streaming
        self._position = 0

    def readable(self) -> bool:
        return True

    def read(self, size: Any = -1) -> bytes:
        data = self._pipe.read_at(self._position, size, self._streaming)
        self._position += len(data)
        return data


def find_inputs(data: str | Path) -> tuple[list[Input], list[Note]]:
    """What DATA stands for, with notes on any files that were left out."""
    if str(data) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError("The data is to come from standard input, but nothing is piped in. Name a file instead.")
        return [Pipe("<stdin>", sys.stdin.buffer)], []
    path = Path(data)
    if os.path.isfile(path):
        return [Input(path)], []
    if os.path.exists(path) and not os.path.isdir(path):
        return [Pipe(str(path), path.open("rb"))], []
    root, files, notes = find_files(path)
    return [Input(file, root) for file in files], notes


def digest_of(inputs: Sequence[Input]) -> str:
    """SHA-256 of the file, or of the files' own digests where there are several."""
    digests = [source.digest() for source in inputs]
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
