"""Parquet files, as chunks of Arrow columns."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from linfit.io.arrow import text_scalar
from linfit.io.cells import Chunk, Request
from linfit.io.formats import Names
from linfit.models.base.errors import DataError

_CELLS_PER_CHUNK = 1 << 21
_MAX_CHUNK_ROWS = 1 << 17
_PART_ROWS = 1 << 20


class ParquetFile:
    """A file, or some of its row groups. It holds nothing open, so another process can be handed one."""

    def __init__(self, name: str, source: Path | bytes, partition: Mapping[str, str]) -> None:
        self.name = name
        self._source = source
        with self._opened() as file:
            self._schema = file.schema_arrow
            self._group_rows = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
            stored = self._schema.names
        self._partition = {key: value for key, value in partition.items() if key not in stored}
        for key in self._partition:
            self._schema = self._schema.append(pa.field(key, pa.string()))
        # pandas stores an index that has no name as a column with a made-up one.
        self.names = Names(name, ["" if each.startswith("__index_level_") else each for each in self._schema.names])
        self.rows_hint = sum(self._group_rows)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        source = self._source
        with pa.BufferReader(source) if isinstance(source, bytes) else pa.OSFile(bytes(source)) as stream:
            try:
                # A small buffer and no reading ahead keep memory bounded however large a row group is.
                yield pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                reason = str(error).strip()[:200]
                raise DataError(f"{self.name} cannot be read as Parquet: {reason!r}. Write or copy it again.") from None

    def type_of(self, name: str) -> pa.DataType:
        return self._schema.field(self.names.position(name)).type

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
        fields = {name: self._schema.field(self.names.position(name)).name for name in request.names}
        stored = [field for field in dict.fromkeys(fields.values()) if field not in self._partition]
        size = min(max(_CELLS_PER_CHUNK // max(len(fields), 1), 1024), _MAX_CHUNK_ROWS)
        start = first = self.rows_in(range(groups.start))
        with self._opened() as file:
            for batch in file.iter_batches(size, list(groups), stored) if self.rows_in(groups) else ():
                batch.validate(full=True)
                columns = {name: pa.chunked_array([self._cells(batch, field)]) for name, field in fields.items()}
                yield self._chunk(columns, start, batch.num_rows)
                start += batch.num_rows
        if start == first:
            yield self._chunk({name: pa.chunked_array([pa.nulls(0, self.type_of(name))]) for name in fields}, start, 0)

    def _cells(self, batch: pa.RecordBatch, field: str) -> pa.Array:
        if field in self._partition:
            return pa.repeat(text_scalar(self._partition[field]), batch.num_rows)
        return batch.column(field)

    def _chunk(self, columns: dict[str, pa.ChunkedArray], start: int, rows: int) -> Chunk:
        return Chunk(columns, rows, lambda row: f"{self.name}, row {start + row + 1}")
