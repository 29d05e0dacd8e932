"""Finding the files that a path stands for, and getting at their bytes."""

import codecs
import glob
import gzip
import hashlib
import io
import itertools
import os
import sys
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from linfit.io.formats import ReadOptions
from linfit.models.base.errors import DataError

BLOCK_BYTES = 2 << 20
_GZIP = b"\x1f\x8b"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")


class Input:
    """A file on disk, which can be read any number of times."""

    def __init__(self, path: Path, root: Path | None = None) -> None:
        # Spark, DuckDB and pandas move the columns that they partition by into folder names: year=2024/part.parquet
        folders = (folder.partition("=") for folder in (path.relative_to(root).parts[:-1] if root else ()))
        self.partition = {key: unquote(value).replace(_NULL_PARTITION, "") for key, sign, value in folders if sign}
        self.name = str(path)
        self.path: Path | None = path.absolute()
        with self.open() as stream:
            self.magic = stream.read(8)

    def open(self, last_time: bool = False) -> IO[bytes]:
        assert self.path is not None
        return self.path.open("rb")

    def size(self) -> int | None:
        """The length of the text, where that is known without reading it."""
        return self.path.stat().st_size if self.path and not self.magic.startswith(_GZIP) else None

    def digest(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]

    def blocks(self, read: ReadOptions, size: int, last_time: bool = False) -> Generator[bytes, None, None]:
        """The text in UTF-8, a block at a time."""
        with self.open(last_time) as stream, self._unpacking():
            source = gzip.GzipFile(fileobj=stream) if self.magic.startswith(_GZIP) else stream
            blocks: Iterator[bytes] = iter(lambda: source.read(size), b"")
            if read.encoding:
                blocks = self._recoded(blocks, read.encoding)
            elif read.fallback.encoding:
                blocks = self._recoded_unless_utf8(blocks, read.fallback.encoding)
            yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
            yield from blocks

    def _recoded(self, blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
        try:
            yield from (text.encode() for text in codecs.iterdecode(blocks, encoding))
        except UnicodeError as error:
            advice = "Set data.read.encoding to the encoding that it was saved in."
            raise DataError(f"{self.name} is not {encoding} text: {error}. {advice}") from None

    def _recoded_unless_utf8(self, blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
        """New data is either UTF-8 or like the training file. The first block that is not plain ASCII shows which."""
        for block in blocks:
            if not block.isascii() or b"\0" in block:
                rest = itertools.chain([block], blocks)
                yield from rest if _is_utf8(block) else self._recoded(rest, encoding)
                return
            yield block

    @contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            yield
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{self.name} is a damaged or truncated gzip file ({error}). Copy it again.") from None


def _is_utf8(block: bytes) -> bool:
    try:
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(block)
    except UnicodeDecodeError:
        return False


class Pipe(Input):
    """A stream that cannot be rewound. What is read is kept for the next reader, until the last one comes."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self.name, self.path, self.partition = name, None, {}
        self._stream = stream
        self._kept = io.BytesIO()
        self._hash = hashlib.sha256()
        self._spent = False
        self.magic = self.read_at(0, 8, keep=True)

    def open(self, last_time: bool = False) -> IO[bytes]:
        if self._spent:
            raise DataError(f"{self.name} can be read only once, but is needed twice. Save it to a file first.")
        self._spent = last_time
        return _PipeReader(self, keep=not last_time)  # type: ignore[return-value]

    def read_at(self, position: int, size: int, keep: bool) -> bytes:
        self._kept.seek(position)
        old = self._kept.read(size)
        new = self._stream.read(size - len(old) if size >= 0 else -1)
        self._hash.update(new)
        if keep:
            self._kept.write(new)
        return old + new

    def digest(self) -> str:
        """Of what has been read, which after `learn` or `batches` is everything."""
        return self._hash.hexdigest()


class _PipeReader(io.RawIOBase):
    def __init__(self, pipe: Pipe, keep: bool) -> None:
        self._pipe, self._keep = pipe, keep
        self._position = 0

    def read(self, size: Any = -1) -> bytes:
        data = self._pipe.read_at(self._position, size, self._keep)
        self._position += len(data)
        return data


def find_inputs(data: str | Path) -> list[Input]:
    if str(data) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError("The data is to come from standard input, but nothing is piped in. Name a file instead.")
        return [Pipe("<stdin>", sys.stdin.buffer)]
    path = Path(data)
    if os.path.isfile(path):
        return [Input(path)]
    if os.path.isdir(path):
        return [Input(file, path) for file in _files_in(path)]
    if os.path.exists(path):
        return [Pipe(str(path), path.open("rb"))]
    # The part that exists is taken as it is, since a folder may have brackets in its name.
    root = next((parent for parent in path.parents if os.path.isdir(parent)), Path())
    return [Input(file, root) for file in _files_matching(path, root)]


def _files_in(folder: Path) -> list[Path]:
    """Names that start with a point or an underscore are the bookkeeping of editors and of Spark."""
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.name.lower().endswith(_SUFFIXES)
        and not file.is_dir()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    )
    if not files:
        raise DataError(f"{folder} holds no file that ends in {', '.join(_SUFFIXES)}. Name a file or a pattern.")
    return files


def _files_matching(pattern: Path, root: Path) -> list[Path]:
    is_pattern = any(sign in str(pattern) for sign in "*?[") and "\0" not in str(pattern)
    found = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True) if is_pattern else []
    files = sorted(root / name for name in found if (root / name).is_file())
    if not files:
        raise DataError(f"{pattern} {'matches no file' if is_pattern else 'does not exist'}. Check the path.")
    return files
