"""A pandas data frame, as one chunk of Arrow columns."""

import copy
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from linfit.io.arrow import text_array
from linfit.io.cells import Chunk, Request
from linfit.io.formats import Names, Want
from linfit.models.base.errors import DataError
from linfit.models.base.options import level_of


class DataFrameFile:
    name = "The data frame"

    def __init__(self, frame: Any) -> None:
        if not hasattr(frame, "columns") or not hasattr(frame, "iloc"):
            raise DataError(
                f"Columns are matched by name, so give a pandas data frame or a path, not {type(frame).__name__}."
            )
        self._frame = frame
        self._as_numbers: set[str] = set()
        self.names = Names(self.name, list(map(str, np.asarray(frame.columns, dtype=object))), exact_first=True)
        self.rows_hint = len(frame)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        columns = {name: _cells(self._frame.iloc[:, self.names.position(name)]) for name in request.names}
        for name in self._as_numbers:
            if pa.types.is_boolean(columns[name].type):
                columns[name] = columns[name].cast(pa.int8())
        yield Chunk(columns, len(self._frame), lambda row: f"{self.name}, at position {row}")

    def with_numeric_booleans(self, wants: Mapping[str, Want]) -> "DataFrameFile":
        """Boolean features as 0 and 1, which is how scikit-learn takes them: with one coefficient each."""
        features = (name for name, want in wants.items() if want in ("feature", "optional"))
        changed = copy.copy(self)
        changed._as_numbers = set(features)
        return changed

    def digest(self) -> str:
        from pandas.util import hash_pandas_object

        rows = hash_pandas_object(self._frame.astype(str), index=False).to_numpy()
        return hashlib.sha256(repr(self.names.all).encode() + rows.tobytes()).hexdigest()


def _cells(series: Any) -> pa.ChunkedArray:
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
        cells = text_array("" if gap else level_of(value) for value, gap in zip(series, series.isna(), strict=True))
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
