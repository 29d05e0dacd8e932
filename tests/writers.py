"""Tables as the usual libraries hold them and write them."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

_LIBRARIES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "stream": lambda columns: pa.table(columns).to_reader(2),
    "duckdb": lambda columns: duckdb.from_arrow(pa.table(columns)),
}
each_library = pytest.mark.parametrize("frame", _LIBRARIES.values(), ids=_LIBRARIES)


def write(library, form, table, path, by=None, zone="UTC"):
    """A pandas or Arrow table as "csv" or "parquet": a file, or a folder that the column `by` partitions."""
    if library == "pandas":
        frame = table if isinstance(table, pd.DataFrame) else table.to_pandas()
        if form == "csv":
            frame.to_csv(path, index=False)
        else:
            frame.to_parquet(path, partition_cols=by and [by])
    elif library == "polars":
        frame = pl.from_arrow(pa.table(table))
        if form == "csv":
            frame.write_csv(path)
        else:
            frame.write_parquet(path, partition_by=by)
    elif library == "duckdb":
        options = f"FORMAT {form}" + (f', PARTITION_BY ("{by}")' if by else "")
        with duckdb.connect() as database:
            database.register("source", pa.table(table))
            # DuckDB keeps instants, and shows them in the session's zone.
            database.execute(f"SET TimeZone = '{zone}'; COPY source TO '{path}' ({options})")
    elif by:
        pq.write_to_dataset(pa.table(table), path, [by])
    else:
        (pyarrow.csv.write_csv if form == "csv" else pq.write_table)(pa.table(table), path)
