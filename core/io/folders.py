"""Which files a folder or a glob stands for, and the partition columns that their paths hold."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

from linfit.models.base.errors import DataError, Note, counted, listed

# Dask calls its CSV files 0.part, 1.part and so on.
_DATA_NAME = re.compile(r".*\.([ct]sv(\.(gz|bz2|zst|lz4|br))?|parquet|parq|pq)|\d+\.part", re.IGNORECASE | re.DOTALL)
_NEVER_DATA = (".md", ".yaml", ".yml", ".pkl", ".html", ".pdf", ".png", ".svg", ".crc")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Only the log of such a table says which of its Parquet files are current. Each pattern is tried above the files.
_TABLE_LOGS = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


def find_files(data: Path) -> tuple[Path, list[Path], list[Note]]:
    """The folder where the search starts, the files in order of name, and what was left out."""
    root, pattern = _root_and_pattern(data)
    if pattern:
        found, skipped = _matching(root, pattern)
    else:
        found, skipped = _in_folder(root)
    if not found and pattern:
        raise DataError(f"{data} {'matches no file' if _is_glob(pattern) else 'does not exist'}. Check the path.")
    if not found:
        others = f" It holds {listed(map(str, skipped), 3)}." if skipped else ""
        raise DataError(f"{data} holds no file that is named as CSV, TSV or Parquet.{others} Name a file or a glob.")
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


def partition_of(folder: Path) -> dict[str, str]:
    """The columns that Spark, DuckDB and pandas move into the names of folders, as in year=2024/month=1."""
    pairs = (name.partition("=") for name in folder.parts)
    return {unquote(key): "" if value == _NULL_PARTITION else unquote(value) for key, sign, value in pairs if sign}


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
    """Whether a path is the bookkeeping of an editor or of Spark, which the pattern does not ask for by name."""
    hidden = (part for part in parts if part.startswith(".") or (part.startswith("_") and "=" not in part))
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
    folders = [root]
    for depth in range(1, len(pattern) + 1):
        for folder in folders:
            os.scandir(folder).close()
        names = list(map(Path, glob.glob(os.path.join(*pattern[:depth]), root_dir=root, recursive=True)))
        visible = [root / name for name in names if not _is_hidden(name.parts, pattern)]
        _refuse_broken_links(visible)
        folders = [path for path in visible if path.is_dir()]
    files = [path for path in visible if path.is_file()]
    if pattern[-1] == "**":
        for folder in folders:
            os.scandir(folder).close()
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
    folders = {file.parent.resolve() for file in files if file.suffix == ".parquet"}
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
    own_paths = {file: real_root / file.relative_to(root) for file in files}
    listed_paths = set(own_paths.values())
    repeats = {file for file, own in own_paths.items() if (real := file.resolve()) != own and real in listed_paths}
    return [file for file in files if file not in repeats], list(repeats)


def _left_out(paths: Sequence[Path], why: str, advice: str) -> list[Note]:
    names = listed(sorted(map(str, paths)))
    return [Note(f"Skipped {counted(len(paths), 'path')} {why}: {names}. {advice}", warning=True)] if paths else []
