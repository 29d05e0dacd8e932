"""Running a SELECT on a real engine, for `--verify`. Nothing is left behind in a database."""

import glob
import math
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

from linfit.models.base.errors import ConfigError, RequirementError
from linfit.reporting.sql.syntax import identifier, line_breaks

# Each column's SQL type and cells.
Cells = Mapping[str, tuple[str, Sequence[Any]]]
# Runs the query on a table of these cells, and returns its rows.
Run = Callable[[Cells], Sequence[Sequence[Any]]]

POSTGRES_TABLE = "pg_temp.data"
_CONNECT_SECONDS = 10
_CONNECTION_FAULTS = {
    "authentication failed": "the user or password was refused",
    "no password": "the server asks for a password",
    "does not exist": "that database or user does not exist",
    "refused": "no server listens there",
    "timeout": "the server did not answer",
    "resolve": "the host is unknown",
}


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
def on_sqlite(sql: str) -> Iterator[Run]:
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
def on_duckdb(sql: str, files: Sequence[Path]) -> Iterator[Callable[[int], Sequence[Any]]]:
    """DuckDB reads the files itself, and guesses their types. Yields a function that fetches so many more rows."""
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        with _failing("DuckDB", duckdb.Error, "The data cannot be loaded"):
            database.execute(f"CREATE VIEW data AS {' UNION ALL BY NAME '.join(_duckdb_scans(files))}")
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
def on_postgres(sql: str, url: str) -> Iterator[Run]:
    """`sql` reads POSTGRES_TABLE, which only this session can see."""
    try:
        import psycopg
    except ImportError:
        raise ConfigError("--database needs psycopg. Install it with: pip install 'linfit[postgres]'") from None

    def run(cells: Cells) -> list[Any]:
        with database.transaction(force_rollback=True), database.cursor() as cursor:
            # Compiling a long query can take more time than running it.
            cursor.execute(f"SET LOCAL jit = off; {_create(POSTGRES_TABLE, cells)}")
            with cursor.copy(f"COPY {POSTGRES_TABLE} FROM STDIN") as copy:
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
