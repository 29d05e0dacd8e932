"""Parquet files, as chunks of Arrow columns."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from linfit.io.cells import Chunk, Request
from linfit.io.header import FileColumns
from linfit.io.sources import Input
from linfit.io.typed import as_recorded, recorded_types
from linfit.models.base.errors import DataError

_CELLS_PER_CHUNK = 1 << 21
_MAX_CHUNK_ROWS = 1 << 17
_PART_ROWS = 1 << 20
# pandas and Dask store an index that has no name as a column with a made-up one.
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


class ParquetFile:
    """It holds nothing open, so another process can be handed one."""

    def __init__(self, source: Input, partition: Mapping[str, str]) -> None:
        self.name = source.name
        self._source = source
        # The index of a Parquet file is at its end, so one from a pipe has to be held whole.
        self._content = None if source.path else source.open().read()
        with self._opened() as file:
            self._schema = file.schema_arrow
            intervals = {column.path: "interval" for column in file.schema if column.converted_type == "INTERVAL"}
            self._recorded = recorded_types(self._schema) | intervals
            self._group_rows = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
        stored = ["" if name.startswith(_UNNAMED_INDEX) else name for name in self._schema.names]
        self._columns = FileColumns(self.name, stored, partition)
        self.names = self._columns.names
        self.rows_hint = sum(self._group_rows)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        self._source.refuse_if_changed()
        path = self._source.path
        with pa.OSFile(bytes(path)) if path else pa.BufferReader(self._content) as stream:
            try:
                yield pq.ParquetFile(
                    stream,
                    # A small buffer and no reading ahead keep memory bounded however large a row group is.
                    buffer_size=1 << 16,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    # In nanoseconds, Spark's timestamps wrap around outside the years 1677 to 2262.
                    coerce_int96_timestamp_unit="us",
                )
            except (pa.ArrowException, OSError, UnicodeError) as error:
                self._source.refuse_if_changed()
                reason = str(error).strip()[:200]
                raise DataError(f"{self.name} cannot be read as Parquet: {reason!r}. Write or copy it again.") from None

    def type_of(self, name: str) -> pa.DataType:
        return self._chunk(None, Request([name]), 0).columns[name].type

    def rows_in(self, groups: range) -> int:
        return sum(self._group_rows[groups.start : groups.stop])

    def parts(self) -> Iterator[range]:
        """Runs of row groups with about a million rows. A larger group cannot be entered midway, so it stays whole."""
        start = rows = 0
        for group, count in enumerate(self._group_rows):
            if rows and rows + count > _PART_ROWS:
                yield range(start, group)
                start, rows = group, 0
            rows += count
        yield range(start, len(self._group_rows))

    def chunks(self, request: Request, groups: range | None = None) -> Iterator[Chunk]:
        """At least one chunk."""
        groups = range(len(self._group_rows)) if groups is None else groups
        start = self.rows_in(range(groups.start))
        if not self.rows_in(groups):
            yield self._chunk(None, request, start)
            return
        stored = list(dict.fromkeys(self._schema.field(at).name for at in self._columns.positions(request.names)))
        size = min(max(_CELLS_PER_CHUNK // max(len(request.names), 1), 1024), _MAX_CHUNK_ROWS)
        with self._opened() as file:
            for batch in file.iter_batches(size, list(groups), stored):
                self._source.refuse_if_changed()
                batch.validate(full=True)
                yield self._chunk(batch, request, start)
                start += batch.num_rows

    def _chunk(self, batch: pa.RecordBatch | None, request: Request, start: int) -> Chunk:
        """Without a batch, the columns have their types and no rows."""
        rows = 0 if batch is None else batch.num_rows
        columns = {
            name: self._columns.cells(name, partial(self._column, batch, name in request.as_stored), rows)
            for name in request.names
        }
        return Chunk(columns, rows, lambda row: f"{self.name}, row {start + row + 1}")

    def _column(self, batch: pa.RecordBatch | None, as_stored: bool, position: int) -> pa.ChunkedArray:
        field = self._schema.field(position)
        if batch is None:
            cells = pa.nulls(0, field.type)
        else:
            nth_of_its_name = sorted(self._schema.get_all_field_indices(field.name)).index(position)
            cells = batch.column(sorted(batch.schema.get_all_field_indices(field.name))[nth_of_its_name])
        return pa.chunked_array([cells if as_stored else as_recorded(cells, self._recorded.get(field.name, ""))])
