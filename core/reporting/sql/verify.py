"""`export --verify`: running the SELECT on a real engine, and comparing it with `predict`, row by row."""

import glob
import math
import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from linfit.io.cells import is_text, matches, text_of
from linfit.io.formats import LOCAL, ColumnFormat
from linfit.io.table import Batch, Table
from linfit.model.model import Model
from linfit.model.new_data import NewData
from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.dates import date_text
from linfit.models.base.errors import ConfigError, DataError, Note, RequirementError, counted, listed
from linfit.models.base.frame import Frame
from linfit.progress import report_progress
from linfit.reporting.sql.dialects import DIALECTS, DURATION
from linfit.reporting.sql.select import model_sql
from linfit.reporting.sql.syntax import identifier, line_breaks

TOLERANCE = 1e-9
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?"
# Each column's SQL type and cells.
Cells = Mapping[str, tuple[str, Sequence[Any]]]
# Runs the query on a table of these cells, and returns its rows.
Run = Callable[[Cells], Sequence[Sequence[Any]]]

_POSTGRES_TABLE = "pg_temp.data"
_CONNECT_SECONDS = 10
_CONNECTION_FAULTS = {
    "authentication failed": "the user or password was refused",
    "no password": "the server asks for a password",
    "does not exist": "that database or user does not exist",
    "refused": "no server listens there",
    "timeout": "the server did not answer",
    "resolve": "the host is unknown",
}


def verify(
    model: Model, dialect: str, data: str, read: Mapping[str, Any], missing: Sequence[str] | None, database: str | None
) -> list[Note]:
    """Raises RequirementError where they differ. Without the dialect's engine, SQLite runs its own query instead."""
    new_data = NewData(model.predictor, data, read, keep=model.roles.inputs)
    table, lacking = new_data.table, _lacking(dialect, database, new_data.table)
    engine = "sqlite" if lacking else dialect
    sql = model_sql(model, DIALECTS[engine], _POSTGRES_TABLE if engine == "postgres" else "data", missing=missing)
    loader = _Loader(model, typed=engine == "postgres")
    notes = []
    if engine == "duckdb":
        with _on_duckdb(sql, table) as fetch:
            rows, difference = _compare(model, new_data, lambda batch: fetch(batch.frame.rows))
            if fetch(1):
                more = (
                    f"DuckDB finds more rows in {table.name} than the {rows:,} that predict scores, such as empty ones"
                )
                difference = difference and f"{more}, so the two cannot be compared. Remove those rows."
                notes.append(Note(f"{more}. They come last, and were not compared.", warning=True))
    else:
        with _on_postgres(sql, database) if database else _on_sqlite(sql) as run:
            rows, difference = _compare(model, new_data, lambda batch: run(loader.cells(batch)))
    if difference:
        raise RequirementError(difference)

    name, checked = DIALECTS[dialect].name, f"{counted(rows, 'row')} of {table.name}"
    if lacking:
        text = (
            f"The {name} query was not checked: that needs {lacking}. Only the model's SQLite query ran, on {checked}."
        )
        notes.append(Note(text, warning=True))
    else:
        notes.append(Note(f"On {name}, the SELECT agrees with predict on {checked}."))
    if loader.converted:
        advice = "the SELECT reads only plain numbers and ISO dates, so convert them as you load your table too."
        notes.append(Note(f"Converted {listed(map(repr, loader.converted))} for the check: {advice}", warning=True))
    return [*new_data.notes(), *notes]


def _lacking(dialect: str, database: str | None, table: Table) -> str:
    """What it would take to run the dialect's own engine, or empty if all is there."""
    if dialect == "postgres" and not database:
        return "--database URL"
    if dialect == "duckdb" and not find_spec("duckdb"):
        return "DuckDB (pip install duckdb)"
    if dialect == "duckdb" and table.has_workbook:
        return "CSV or Parquet for DuckDB to load, not a workbook"
    return "a file for DuckDB to load, not a pipe" if dialect == "duckdb" and not table.paths else ""


class _Loader:
    """For SQLite and PostgreSQL, which guess no types: text stays as it is written, and Parquet keeps its types."""

    def __init__(self, model: Model, typed: bool) -> None:
        self._formats = {name: model.predictor.formats[name] for name in model.roles.inputs}
        self._typed = typed  # whether the engine has types for booleans and dates
        self.converted: dict[str, None] = {}  # columns in a spelling that the SELECT does not read

    def cells(self, batch: Batch) -> Cells:
        return {name: self._column(name, batch.kept[name], batch.frame[name].values) for name in self._formats}

    def _column(self, name: str, cells: pa.ChunkedArray, values: np.ndarray) -> tuple[str, Sequence[Any]]:
        """`values` are what `predict` made of the cells."""
        format, types = self._formats[name], pa.types
        if types.is_signed_integer(cells.type):
            return "BIGINT", cells.to_pylist()
        if types.is_float64(cells.type):
            return "DOUBLE PRECISION", cells.to_pylist()
        if types.is_boolean(cells.type) and self._typed:
            return "BOOLEAN", cells.to_pylist()
        text = text_of(cells)
        if format.kind != "categorical":
            is_read = matches(text.distinct, rf"\s*({_readable(format)})\s*")[text.codes] | np.isnan(values)
            if not is_read.all() or types.is_duration(cells.type):
                if is_text(cells.type):
                    self.converted[name] = None
                write, sql_type = (date_text, "TEXT") if format.kind == "date" else (float, "DOUBLE PRECISION")
                return sql_type, [None if value != value else write(value) for value in values.tolist()]
        written = np.array(text.values, dtype=object)[text.codes]
        if self._typed and (types.is_timestamp(cells.type) or types.is_date(cells.type)):
            sql_type = (
                "TIMESTAMPTZ" if getattr(cells.type, "tz", None) and format.zone not in ("", LOCAL) else "TIMESTAMP"
            )
            return sql_type, [cell or None for cell in written]
        return "TEXT", written.tolist()


def _readable(format: ColumnFormat) -> str:
    """A pattern for the text that the SELECT reads in a column of numbers or dates."""
    if format.kind == "date":
        return _ISO_DATE
    unit = rf"[ {re.escape(format.unit)}]*"
    number = rf"{unit}[-+]?\d*[{format.decimal}]?\d*([eE][-+]?\d+)?{unit}"
    return f"{number}|{DURATION if format.duration else '(?i:true|false)'}"


def _compare(model: Model, new_data: NewData, select: Callable[[Batch], Sequence[Any]]) -> tuple[int, str]:
    """The number of rows, and a message if `select` differs from `predict` on any."""
    rows, differing, first = 0, 0, ""

    def figures(frame: Frame, batch: Batch) -> tuple[FloatArray, Batch]:
        values = model.predictor.predict(frame)
        return np.column_stack([values, model.predictor.score(frame)]) if model.predictor.points else values, batch

    for values, batch in new_data.map(figures, adds=4 * len(model.columns)):
        if not len(values):
            continue
        found = np.array(select(batch), dtype=object)
        if len(found) != len(values):
            raise RequirementError(f"The table has fewer rows than predict finds in {new_data.table.name}.")
        expected, differs = _differences(model, values, found)
        if differs.any() and not first:
            row, at = np.unravel_index(differs.argmax(), differs.shape)
            place = f"{batch.where(int(row))}: {model.columns[at]}"
            first = f"{place} is {found[row, at]!r}, but predict gives {expected[row, at]!r}."
        differing += int(differs.any(axis=1).sum())
        report_progress("Verifying", rows := rows + len(values), new_data.table.rows_hint)
    if not rows:
        raise DataError(f"{new_data.table.name} has no rows to verify the SELECT on.")
    return rows, first and f"The SELECT differs from predict on {differing:,} of {counted(rows, 'row')}. {first}"


def _differences(model: Model, values: FloatArray, found: np.ndarray) -> tuple[np.ndarray, BoolArray]:
    """What `predict` writes, and where `found` differs from it."""
    numbers = found[:, -values.shape[1] :].astype(float)
    # A prediction near zero is a difference of larger terms, and is as exact as they are.
    spread = max(sum(term.importance for term in out.terms) for out in model.predictor.pooled.outputs)
    scale = np.maximum(np.abs(values), 1.0 if model.roles.classes else spread)
    differs = ~(np.abs(numbers - values) <= TOLERANCE * scale)
    if not model.roles.classes:
        return values.astype(object), differs
    labels = model.classes_.astype(object)[model.predictor.decide(values[:, : len(model.roles.classes)])]
    return np.column_stack([labels, values.astype(object)]), np.column_stack([labels != found[:, 0], differs])


# The engines. Nothing is left behind in a database.


def _create(table: str, cells: Cells) -> str:
    columns = ", ".join(f"{identifier(name)} {sql_type}" for name, (sql_type, _) in cells.items())
    return line_breaks(f"CREATE TEMPORARY TABLE {table} ({columns})")


def _rows(cells: Cells) -> Iterator[tuple[Any, ...]]:
    return zip(*(values for _, values in cells.values()), strict=True)


@contextmanager
def _failing(engine: str, errors: type[Exception], what: str = "The SELECT stops") -> Iterator[None]:
    try:
        yield
    except errors as error:
        # What follows the first line quotes the query, or lists the loader's options.
        raise RequirementError(f"{what} on {engine}: {str(error).splitlines()[0]}") from None


@contextmanager
def _on_sqlite(sql: str) -> Iterator[Run]:
    def run(cells: Cells) -> list[Any]:
        database.execute("DROP TABLE IF EXISTS data")
        database.execute(_create("data", cells))
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(cells))})", _rows(cells))
        return database.execute(sql).fetchall()

    with closing(sqlite3.connect(":memory:")) as database, _failing("SQLite", sqlite3.Error):
        try:
            database.execute("SELECT exp(0)")
        except sqlite3.OperationalError:  # a build without the mathematical functions
            database.create_function("exp", 1, math.exp)
            database.create_function("ln", 1, math.log)
        yield run


@contextmanager
def _on_duckdb(sql: str, table: Table) -> Iterator[Callable[[int], Sequence[Any]]]:
    """DuckDB reads the files itself, and guesses their types. Yields a function that fetches so many more rows."""
    import duckdb

    # Rows are compared by position, and on several threads those of several files can change places.
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        with _failing("DuckDB", duckdb.Error, "The data cannot be loaded"):
            scans = " UNION ALL BY NAME ".join(_duckdb_scans(table.paths))
            # DuckDB numbers the columns of a file with no header. They get the names of data.read.columns.
            first = database.sql(scans).columns[0]
            is_numbered = first.rstrip("0") == "column" and first not in table.names
            names = f"({', '.join(map(identifier, table.names))})" if is_numbered else ""
            database.execute(f"CREATE VIEW data {names} AS {scans}")
        with _failing("DuckDB", duckdb.Error):
            yield database.execute(sql).fetchmany


def _duckdb_scans(files: Sequence[Path]) -> Iterator[str]:
    def reader(file: Path) -> str:
        with file.open("rb") as stream:
            return "read_parquet" if stream.read(4) == b"PAR1" else "read_csv"

    for function, run in groupby(files, reader):
        names = ["'" + glob.escape(str(file)).replace("'", "''") + "'" for file in run]
        yield f"FROM {function}([{', '.join(names)}], union_by_name = {len(names) > 1})"


@contextmanager
def _on_postgres(sql: str, url: str) -> Iterator[Run]:
    """`sql` reads _POSTGRES_TABLE, which only this session can see."""
    try:
        import psycopg
    except ImportError:
        raise ConfigError("--database needs psycopg. Install it with: pip install 'psycopg[binary]'") from None

    def run(cells: Cells) -> list[Any]:
        with database.transaction(force_rollback=True), database.cursor() as cursor:
            # Compiling a long query can take more time than running it.
            cursor.execute(f"SET LOCAL jit = off; {_create(_POSTGRES_TABLE, cells)}")
            with cursor.copy(f"COPY {_POSTGRES_TABLE} FROM STDIN") as copy:
                for row in _rows(cells):
                    copy.write_row(row)
            return cursor.execute(sql).fetchall()

    try:
        settings: dict[str, Any] = {"connect_timeout": _CONNECT_SECONDS, **psycopg.conninfo.conninfo_to_dict(url)}
        database = psycopg.connect(**settings, autocommit=True, prepare_threshold=None)
    except (psycopg.Error, ValueError) as error:
        # The driver's message is never shown: of a malformed URL, it may quote the password as a host or a port.
        reasons = (reason for sign, reason in _CONNECTION_FAULTS.items() if sign in str(error))
        reason = next(reasons, "check the URL, which looks like postgresql://USER@HOST:PORT/NAME")
        raise ConfigError(f"--database: cannot connect to PostgreSQL: {reason}.") from None
    with database, _failing("PostgreSQL", psycopg.Error):
        yield run
