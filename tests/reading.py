"""Reading small tables in tests."""

import io
import math
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from linfit.io.formats import ReadOptions, carried_over
from linfit.io.table import open_table
from linfit.models.base.dates import date_text
from linfit.models.base.errors import DataError


def saved(content, name="data.csv"):
    """Text or bytes as a file in the current folder. A path or a data frame is returned as it is."""
    if not isinstance(content, str | bytes):
        return content
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def as_parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(pa.table(table), sink, **options)
    return sink.getvalue()


def learn(content, wants=None, **read):
    """By default every column is an optional feature, and `y` marks the header."""
    table = open_table(saved(content), ReadOptions(**read), list(wants or ["y"]))
    return table.learn(wants or dict.fromkeys(table.names, "optional"))


def read_new(loaded, content, keep=(), trained_with=None, **given):
    read = carried_over(ReadOptions(**trained_with or {}), given)
    return open_table(saved(content, "new.csv"), read, [*loaded.formats, *keep]).read(loaded.formats, keep)


def cells(result):
    """Each column as a list: numbers, ISO dates or levels, with None for a missing value."""

    def listed(column):
        if column.kind == "categorical":
            return [column.levels[code] if code >= 0 else None for code in column.values]
        spell = date_text if column.kind == "date" else float
        return [None if math.isnan(value) else spell(value) for value in column.values]

    return {name: listed(column) for name, column in result.frame.columns.items()}


def column_file(values):
    """The values as column x, beside a column y."""
    return "x;y\n" + "".join(f"{value};{row % 2}\n" for row, value in enumerate(values))


def learn_column(values, want="feature", **read):
    return learn(column_file(values), {"x": want}, **read)


def read_column(values, want="feature", **options):
    return cells(learn_column(values, want, **options))["x"]


def read_new_column(training, values, **given):
    return cells(read_new(learn_column(training), column_file(values), **given))["x"]


def refusal(function, *arguments, **options):
    with pytest.raises(DataError) as caught:
        function(*arguments, **options)
    return str(caught.value)
