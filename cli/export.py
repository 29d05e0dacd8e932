"""linfit export"""

from enum import StrEnum
from typing import Annotated

import typer

from linfit.cli.arguments import ModelArgument, ReadSettings, names_in


class Engine(StrEnum):
    sqlite = "sqlite"
    postgres = "postgres"
    duckdb = "duckdb"


def export(
    model: ModelArgument,
    dialect: Annotated[Engine, typer.Option("--dialect", help="The database that will run it.")] = Engine.postgres,
    table: Annotated[str, typer.Option("--table", metavar="NAME", help="The TABLE or SCHEMA.TABLE to read.")] = "data",
    keep: Annotated[
        list[str] | None, typer.Option("--keep", metavar="A,B", help="Columns to copy to the output, such as a key.")
    ] = None,
    data: Annotated[
        str | None,
        typer.Option("--verify", metavar="DATA", help="First run it on this data, and compare with predict."),
    ] = None,
    database: Annotated[
        str | None,
        typer.Option(
            "--database", metavar="URL", help="The PostgreSQL server for --verify, which uses a temporary table."
        ),
    ] = None,
    settings: ReadSettings = None,
) -> None:
    """Print the model as one SQL SELECT that gives the columns of predict."""
    from linfit.cli.terminal import progress, say_notes, write
    from linfit.config.loading import read_settings
    from linfit.io.formats import read_options
    from linfit.model.storage import load
    from linfit.models.base.errors import ConfigError
    from linfit.reporting.sql.dialects import DIALECTS
    from linfit.reporting.sql.select import model_sql

    read = read_settings(settings or ())
    given = read_options(read)
    if data is None and (unused := sorted(read.keys() - {"missing"})):
        raise ConfigError(f"data.read.{unused[0]} says how to read a file, so it needs --verify DATA.")
    if database is not None and (data is None or dialect != Engine.postgres):
        raise ConfigError("--database is where --verify runs, so it needs --verify DATA and --dialect postgres.")
    if database is not None and not database.strip():
        raise ConfigError("--database is empty. Give a URL such as postgresql://USER@HOST:PORT/NAME.")
    trained, missing = load(model), given.missing if "missing" in read else None
    sql = model_sql(trained, DIALECTS[dialect], table, names_in(keep), missing)
    if data is not None:
        from linfit.models.base.threads import own_threads
        from linfit.reporting.sql.verify import verify

        with progress(), own_threads():
            notes = verify(trained, dialect, data, read, missing, database)
        say_notes(notes)
    write(sql)
