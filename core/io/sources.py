"""From DATA to bytes: the files that a folder or glob stands for, and the text of each file or pipe."""

import codecs
import glob
import hashlib
import io
import os
import platform
import re
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa

from linfit.io.formats import ReadOptions, name_key
from linfit.models.base.errors import DataError, Note, counted, listed

BLOCK_BYTES = 2 << 20
_MAGIC_BYTES = 8
_CODECS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9](1AY&|\x17rE8)", "zstd": rb"\x28\xb5\x2f\xfd", "lz4": rb'\x04"M\x18'}
_PIPE_BYTES_KEPT = 16 << 20  # of a pipe that is streamed, in case its last row calls for a second look

# Dask calls its CSV files 0.part, 1.part and so on.
_DATA_NAME = re.compile(
    r".*\.([ct]sv(\.(gz|bz2|zst|lz4|br))?|parquet|parq|pq|xls[xm])|\d+\.part", re.IGNORECASE | re.DOTALL
)
_NEVER_DATA = (".md", ".yaml", ".yml", ".pkl", ".html", ".pdf", ".png", ".svg", ".crc")
_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # the second is older DuckDB's
# Only the log of such a table says which of its Parquet files are current. Each pattern is tried above the files.
_TABLE_LOGS = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


class Input:
    """A file on disk, which can be read any number of times, and by other processes."""

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self.name = str(path)
        self.path: Path | None = path.absolute()
        self._partition = _partition_of(path.parent.relative_to(root)) if root else {}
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
        above = _partition_of(Path(os.path.normpath(self.path.parent))) if self.path else {}
        return {key: value for key, value in above.items() if name_key(key) in keys} | self._partition

    @property
    def codec(self) -> str | None:
        """Arrow's name for the compression. Brotli alone has no first bytes to know it by."""
        by_name = "brotli" if self.name.lower().endswith(".br") else None
        return next((codec for codec, magic in _CODECS.items() if re.match(magic, self.magic)), by_name)

    @property
    def is_zip(self) -> bool:
        return self.magic.startswith(b"PK\x03\x04")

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
    root, files, notes = _find_files(path)
    return [Input(file, root) for file in files], notes


def _find_files(data: Path) -> tuple[Path, list[Path], list[Note]]:
    """The folder where the search starts, the files in order of name, and what was left out."""
    root, pattern = _root_and_pattern(data)
    found, skipped = _matching(root, pattern) if pattern else _in_folder(root)
    if not found and pattern:
        raise DataError(f"{data} {'matches no file' if _is_glob(pattern) else 'does not exist'}. Check the path.")
    if not found:
        others = f" It holds {listed(map(str, skipped), 3)}." if skipped else ""
        raise DataError(
            f"{data} holds no file that is named as CSV, TSV, .xlsx or Parquet.{others} Name a file or a glob."
        )
    _refuse_logged_table(found)
    files, repeats = _once_each(root, sorted(found))
    notes = [
        *_left_out(skipped, "not named as data", "To read other names, give a glob that matches them."),
        *_left_out(repeats, "already read by another path", "Remove the link."),
    ]
    return root, files, notes


def would_read(data: Path, file: Path) -> bool:
    """Whether the folder or glob `data` takes in `file`, which need not exist yet."""
    root, pattern = _root_and_pattern(data)
    for spell in (os.path.abspath, os.path.realpath):
        if Path(spell(file)).is_relative_to(spell(root)):
            parts = Path(spell(file)).relative_to(spell(root)).parts
            is_named = _fits(parts, pattern) if pattern else _DATA_NAME.fullmatch(file.name)
            if is_named and not _is_hidden(parts, pattern):
                return True
    return False


def _partition_of(folder: Path) -> dict[str, str]:
    """The columns that Spark, DuckDB and pandas move into the names of folders, as in year=2024/month=1."""
    pairs = (name.partition("=") for name in folder.parts)
    return {unquote(key): "" if value in _NULL_PARTITIONS else unquote(value) for key, sign, value in pairs if sign}


def _root_and_pattern(data: Path) -> tuple[Path, tuple[str, ...]]:
    """The part that exists is taken as it is, since a folder may have brackets in its name."""
    root = next((folder for folder in (data, *data.parents) if os.path.isdir(folder)), Path())
    return root, data.relative_to(root).parts


def _is_glob(pattern: Sequence[str]) -> bool:
    return any(sign in part for part in pattern for sign in "*?[") and "\0" not in "".join(pattern)


def _fits(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_fits(parts[skip:], pattern[1:]) for skip in range(len(parts) + 1))
    return bool(parts) and fnmatch(parts[0], pattern[0]) and _fits(parts[1:], pattern[1:])


def _is_hidden(parts: Iterable[str], pattern: Sequence[str] = ()) -> bool:
    """Whether a path is the bookkeeping of an editor, Excel or Spark, which the pattern does not ask for by name."""
    hidden = (part for part in parts if part.startswith((".", "~$")) or (part.startswith("_") and "=" not in part))
    return any(not any(asked[0] == part[0] and fnmatch(part, asked) for asked in pattern) for part in hidden)


def _in_folder(root: Path) -> tuple[list[Path], list[Path]]:
    """The data files, and the other files that might hold rows."""
    from pyarrow.fs import FileSelector, LocalFileSystem

    try:
        listing = LocalFileSystem().get_file_info(FileSelector(str(root.absolute()), recursive=True))
        entries = {Path(entry.path).relative_to(root.absolute()): entry.is_file for entry in listing}
    except UnicodeError:
        raise DataError(f"{root} holds a name that is not UTF-8. Rename it, or give a glob.") from None
    visible = {root / path: is_file for path, is_file in entries.items() if not _is_hidden(path.parts)}
    # Arrow passes over a link that leads nowhere.
    for folder in [root, *(path for path, is_file in visible.items() if not is_file and path.is_dir())]:
        _refuse_broken_links(path for path in folder.iterdir() if path not in visible and not _is_hidden([path.name]))
    files = {path: _is_data(path) for path, is_file in visible.items() if is_file}
    others = [path for path, is_data in files.items() if not is_data and path.suffix.lower() not in _NEVER_DATA]
    return [path for path, is_data in files.items() if is_data], others + _underscored(root, entries)


def _is_data(file: Path) -> bool:
    """Hive, Trino and Athena give their Parquet files no ending."""
    if file.suffix or _DATA_NAME.fullmatch(file.name):
        return bool(_DATA_NAME.fullmatch(file.name))
    with file.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def _matching(root: Path, pattern: tuple[str, ...]) -> tuple[list[Path], list[Path]]:
    """The files that a glob matches, and what it matches besides that might hold rows."""
    if not _is_glob(pattern):
        return [], []
    # glob passes over what it cannot enter, so each folder on the way is tried here.
    os.scandir(root).close()
    for depth in range(1, len(pattern) + 1):
        names = list(map(Path, glob.glob(os.path.join(*pattern[:depth]), root_dir=root, recursive=True)))
        visible = [root / name for name in names if not _is_hidden(name.parts, pattern)]
        _refuse_broken_links(visible)
        folders = [path for path in visible if path.is_dir()]
        for folder in folders if depth < len(pattern) or pattern[-1] == "**" else ():
            os.scandir(folder).close()
    files = [path for path in visible if path.is_file()]
    unentered = [] if "**" in pattern else folders
    if unentered and not files:
        inner = [_in_folder(folder) for folder in unentered]
        return [file for found, _ in inner for file in found], [file for _, skipped in inner for file in skipped]
    return files, unentered + [path for path in _underscored(root, names) if path not in files]


def _underscored(root: Path, paths: Iterable[Path]) -> list[Path]:
    """Files such as _2024.csv, which are skipped as bookkeeping but look like someone's data."""
    named = (path for path in paths if path.name.startswith("_") and _DATA_NAME.fullmatch(path.name))
    return [root / path for path in named if _is_hidden([path.name]) and not _is_hidden(path.parent.parts)]


def _refuse_broken_links(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_symlink() and not os.path.exists(path):
            raise DataError(f"{path} is a link to {path.readlink()}, which is not there. Restore it, or remove it.")


def _refuse_logged_table(files: Iterable[Path]) -> None:
    folders = map(Path.resolve, {file.parent for file in files if file.suffix == ".parquet"})
    for folder in sorted({above for own in folders for above in (own, *own.parents)}):
        for kind, log in _TABLE_LOGS.items():
            if glob.glob(log, root_dir=folder):
                raise DataError(
                    f"{folder} is a table in the {kind} format, whose files also hold rows that were deleted or "
                    "replaced. Export the table to plain Parquet or CSV."
                )


def _once_each(root: Path, files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The files, and apart from them the links, such as latest.csv, that lead to another of them."""
    real_root = root.resolve()
    own_paths = {str(real_root / file.relative_to(root)): file for file in files}
    repeats = {file for own, file in own_paths.items() if own_paths.get(os.path.realpath(own), file) is not file}
    return [file for file in files if file not in repeats], list(repeats)


def _left_out(paths: Sequence[Path], why: str, advice: str) -> list[Note]:
    names = listed(sorted(map(str, paths)))
    return [Note(f"Skipped {counted(len(paths), 'path')} {why}: {names}. {advice}", warning=True)] if paths else []
