"""A query as a chain of named subqueries, each reading the one before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from linfit.models.base.errors import ConfigError
from linfit.reporting.sql.dialects import Dialect
from linfit.reporting.sql.syntax import CELL, Names, comment, identifier, indented, line_breaks, table_parts

# SQLite's parser gives up at about 30 calls within calls.
_MOST_NESTED = 12
_SOURCE = "t"

Columns = Mapping[str, str]  # each quoted name's expression


@dataclass(frozen=True)
class Stage:
    name: str
    purpose: str
    columns: Columns


def source_column(name: str) -> str:
    # SQLite takes a quoted name that it does not know for a string, unless a table's name comes first.
    return f"{_SOURCE}.{identifier(name)}"


def reading_stages(sources: Columns, steps: Mapping[str, Sequence[str]]) -> list[Stage]:
    """Each column's steps, in as few stages as they can be without an expression being written twice."""
    packed = {name: _packed(steps[name]) for name in sources}
    count = max(map(len, packed.values()), default=0)

    def expression(name: str, index: int) -> str:
        return (
            packed[name][index].replace(CELL, name if index else sources[name]) if index < len(packed[name]) else name
        )

    purpose = "Read the cells as linfit does, with NULL for a missing value."
    return [
        Stage(f"cells_{index + 1}", "" if index else purpose, {name: expression(name, index) for name in sources})
        for index in range(count)
    ]


def _packed(steps: Sequence[str]) -> list[str]:
    packed, depth = [CELL], 0
    for step in steps:
        if depth and (step.count(CELL) > 1 or depth >= _MOST_NESTED):
            packed.append(CELL)
            depth = 0
        packed[-1] = step.replace(CELL, packed[-1])
        depth += 1
    return packed


def query(stages: Sequence[Stage], outputs: Columns, table: str, kept: Columns, dialect: Dialect) -> str:
    """`kept` maps the name under which a column passes through the stages to its name in the table."""
    parts = table_parts(table)
    names, source = Names(parts), f"{'.'.join(map(identifier, parts))} AS {_SOURCE}"
    passing = {alias: source_column(name) for alias, name in kept.items()}
    subqueries = []
    for stage in stages:
        lines = [comment(stage.purpose) * bool(stage.purpose), _select({**passing, **stage.columns}, source, dialect)]
        source, passing = names.claim(stage.name), {alias: alias for alias in kept}
        body = "\n".join(filter(None, [*lines, dialect.fence]))
        subqueries.append(f"{source} AS (\n{indented(body)}\n)")
    last = _select({identifier(name): alias for alias, name in kept.items()} | dict(outputs), source, dialect)
    return line_breaks(f"WITH {', '.join(subqueries)}\n{last}\n")


def _select(columns: Columns, source: str, dialect: Dialect) -> str:
    if len(columns) > dialect.max_columns:
        raise ConfigError(
            f"The SELECT needs {len(columns):,} columns, and {dialect.name} allows {dialect.max_columns:,}. "
            "Use --dialect duckdb, or fewer features, quantiles or classes."
        )
    entries = [name if expression == name else f"{expression} AS {name}" for name, expression in columns.items()]
    return "SELECT\n" + indented(",\n".join(entries or ["1"])) + f"\nFROM {source}"
