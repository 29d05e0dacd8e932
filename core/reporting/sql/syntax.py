"""Writing SQL that every engine reads alike: names, expressions, and a query as a chain of named subqueries."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from linfit.models.base.errors import ConfigError
from linfit.text import printable

# Where a step, which is an SQL expression, takes its input. No literal or name can hold this character.
CELL = "\0"

# a + b + c nests as deeply as it is long, and SQLite and DuckDB stop at a depth of 1,000.
_LONGEST_CHAIN = 100
_NAME_BYTES = 56  # PostgreSQL cuts names to 63, and a number may follow
_HARMLESS_CONTROLS = "\t\n\r"
# Stands for a line break inside a name until the query is laid out, so that indenting leaves the name alone.
_BREAK_IN_NAME = "\1"


def identifier(name: str) -> str:
    """A name that the user's database has. SQL has no portable way to spell a control code in one."""
    if printable(name, _HARMLESS_CONTROLS) != name:
        raise ConfigError(f"The name {name!r} holds a control code, which SQL cannot show safely. Rename it.")
    return '"' + name.replace('"', '""').replace("\n", _BREAK_IN_NAME) + '"'


def line_breaks(sql: str) -> str:
    """The finished query, with the line breaks back in its names."""
    return sql.replace(_BREAK_IN_NAME, "\n")


def output_name(name: str) -> str:
    return identifier(printable(name, _HARMLESS_CONTROLS))


def table_parts(table: str) -> list[str]:
    """`schema.table`, in which a part that holds a dot stands in double quotes."""
    try:
        parts = next(csv.reader([table], delimiter=".", strict=True))
    except csv.Error:
        parts = []
    if not parts or not all(parts) or len(parts) > 3:
        raise ConfigError(f"--table {table!r}: write TABLE or SCHEMA.TABLE, and double-quote a part that holds a dot.")
    return parts


def comment(text: str) -> str:
    return f"-- {printable(text)}"


def chain(parts: Sequence[str], operator: str) -> str:
    """The parts with `operator` between them, in brackets where there are many."""
    if len(parts) <= _LONGEST_CHAIN:
        return operator.join(parts)
    starts = range(0, len(parts), _LONGEST_CHAIN)
    return chain([f"({operator.join(parts[start : start + _LONGEST_CHAIN])})" for start in starts], operator)


def one_of(value: str, options: Iterable[str], negated: bool = False) -> str:
    options = list(dict.fromkeys(options))
    if len(options) == 1:
        return f"{value} {'<>' if negated else '='} {options[0]}"
    return f"{value} {'NOT IN' if negated else 'IN'} ({', '.join(options)})"


def case(branches: Iterable[tuple[str, str]], otherwise: str, subject: str = "") -> str:
    """A CASE with each branch on its own line."""

    def result(value: str) -> str:
        return f"\n{indented(value)}" if "\n" in value else f" {value}"

    lines = [f"WHEN {test} THEN{result(value)}" for test, value in branches]
    if not lines:
        return otherwise
    return "\n".join([f"CASE {subject}".rstrip(), *map(indented, [*lines, f"ELSE{result(otherwise)}"]), "END"])


def indented(sql: str) -> str:
    return "  " + sql.replace("\n", "\n  ")


class Aliases:
    """Gives out the query's own names, each different from the others however an engine compares them."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        # SQLite renames a subquery's column that is called true or false, even in quotes.
        self._taken = {"true", "false", *(name.casefold() for name in taken)}

    def claim(self, wish: str) -> str:
        name = stem = printable(wish).encode()[:_NAME_BYTES].decode(errors="ignore")
        copies = 1
        while name.casefold() in self._taken:
            copies += 1
            name = f"{stem} {copies}"
        self._taken.add(name.casefold())
        return identifier(name)


# A query, as stages that each read the one before


# SQLite's parser gives up at about 30 calls within calls.
_MOST_NESTED = 12
_SOURCE = "t"

Columns = Mapping[str, str]  # each quoted name's expression


class Engine(Protocol):
    name: str
    max_columns: float
    fence: str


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


def query(stages: Sequence[Stage], outputs: Columns, table: str, kept: Columns, engine: Engine) -> str:
    """`kept` maps the name under which a column passes through the stages to its name in the table."""
    parts = table_parts(table)
    names, source = Aliases(parts), f"{'.'.join(map(identifier, parts))} AS {_SOURCE}"
    passing = {alias: source_column(name) for alias, name in kept.items()}
    subqueries = []
    for stage in stages:
        lines = [stage.purpose and comment(stage.purpose), _select({**passing, **stage.columns}, source, engine)]
        source, passing = names.claim(stage.name), {alias: alias for alias in kept}
        body = "\n".join(filter(None, [*lines, engine.fence]))
        subqueries.append(f"{source} AS (\n{indented(body)}\n)")
    last = _select({identifier(name): alias for alias, name in kept.items()} | dict(outputs), source, engine)
    return line_breaks(f"WITH {', '.join(subqueries)}\n{last}\n")


def _select(columns: Columns, source: str, engine: Engine) -> str:
    if len(columns) > engine.max_columns:
        raise ConfigError(
            f"The SELECT needs {len(columns):,} columns, and {engine.name} allows {engine.max_columns:,}. "
            "Use --dialect duckdb, or fewer features, quantiles or classes."
        )
    entries = [name if expression == name else f"{expression} AS {name}" for name, expression in columns.items()]
    return "SELECT\n" + indented(",\n".join(entries or ["1"])) + f"\nFROM {source}"
