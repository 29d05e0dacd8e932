"""A data frame of any library, as one chunk of Arrow columns."""

import copy
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from linfit.io.arrow import matches, text_array
from linfit.io.cells import Chunk, Request, is_flat, is_text, plain, text_of
from linfit.io.formats import Names, Want
from linfit.io.typed import as_recorded
from linfit.models.base.errors import DataError
from linfit.models.base.options import level_of


def is_data_frame(data: Any) -> bool:
    """Whether it has named columns: pandas, a lazy frame, or anything that exports an Arrow stream of rows."""
    is_one_column = isinstance(data, pa.ChunkedArray) or type(data).__name__ == "Series"
    return not is_one_column and (_is_lazy(data) or hasattr(type(data), "__arrow_c_stream__"))


def _is_lazy(data: Any) -> bool:
    return hasattr(type(data), "collect_schema") and hasattr(type(data), "collect")


def in_memory(frame: Any) -> Any:
    """A pandas data frame as it is, and any other as an Arrow table. A stream can be read only once."""
    if not is_data_frame(frame):
        raise DataError(f"Columns are matched by name, so give a data frame or a path, not {type(frame).__name__}.")
    if isinstance(frame, pa.Table) or hasattr(type(frame), "iloc"):
        return frame
    try:
        return pa.RecordBatchReader.from_stream(frame.collect() if _is_lazy(frame) else frame).read_all()
    except pa.ArrowException as error:
        raise DataError(f"The data frame cannot be read through Arrow: {str(error)[:200]!r}.") from None


class DataFrameFile:
    name = "The data frame"

    def __init__(self, frame: Any) -> None:
        self._frame = frame = in_memory(frame)
        self._features: set[str] = set()
        names = frame.column_names if isinstance(frame, pa.Table) else np.asarray(frame.columns, dtype=object)
        self.names = Names(self.name, list(map(str, names)), exact_first=True)
        self.rows_hint = len(frame)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        columns = {name: self._column(self.names.position(name)) for name in request.names}
        columns |= {name: _as_feature(columns[name]) for name in self._features}
        yield Chunk(columns, len(self._frame), lambda row: f"{self.name}, at position {row}")

    def with_numeric_booleans(self, wants: Mapping[str, Want]) -> "DataFrameFile":
        """For training, with the features among `wants` as scikit-learn's users expect them."""
        changed = copy.copy(self)
        changed._features = {name for name, want in wants.items() if want in ("feature", "optional")}
        return changed

    def digest(self) -> str:
        """SHA-256 of the names and values, however the rows are split into chunks."""
        digest = hashlib.sha256(repr(self.names.all).encode())
        for cells in map(self._column, range(len(self.names.all))):
            if is_flat(cells.type):
                text = text_of(cells)
                digest.update(repr(text.values).encode() + text.codes.tobytes())
        return digest.hexdigest()

    def _column(self, position: int) -> pa.ChunkedArray:
        frame = self._frame
        cells = frame.column(position) if isinstance(frame, pa.Table) else _from_pandas(frame.iloc[:, position])
        if pa.types.is_interval(cells.type):
            return pa.chunked_array([as_recorded(chunk, "") for chunk in cells.chunks], pa.duration("us"))
        return cells


def _as_feature(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A boolean is 0 or 1, with one coefficient. Digits are codes, since any loader would have made numbers of them."""
    if pa.types.is_boolean(cells.type):
        return cells.cast(pa.int8())
    if is_text(cells.type) and _all_digits(cells[:100]) and _all_digits(cells):
        return plain(cells).dictionary_encode()
    return cells


def _all_digits(cells: pa.ChunkedArray) -> bool:
    return bool(matches(text_of(cells).distinct, r"\d*").all())


def _from_pandas(series: Any) -> pa.ChunkedArray:
    """Column by column, since pandas' own export fails as a whole on one column of mixed values."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu":
        return pa.chunked_array([pa.array(series.to_numpy(np.float64 if series.dtype.itemsize > 8 else None))])
    if series.dtype.name.startswith(("period", "Sparse")):
        series = series.dt.to_timestamp() if series.dtype.name.startswith("period") else series.sparse.to_dense()
    try:
        cells = pa.array(series)
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        cells = None
    if cells is None or "interval" in str(cells.type):
        # Mixed values, and those that Arrow has no flat type for, are read as a CSV file would spell them.
        pairs = zip(series, series.isna(), strict=True)
        cells = text_array("" if is_missing else level_of(value) for value, is_missing in pairs)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
