"""A column's cells as a file holds them: their types, and their values as text."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.arrow import text_array, text_scalar, values_of
from linfit.io.durations import duration_text
from linfit.models.base.arrays import IntArray
from linfit.models.base.errors import DataError, Note
from linfit.models.base.frame import Kind
from linfit.models.base.options import level_of

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Request:
    """The columns to read. Most of the rest concerns text files only."""

    names: Sequence[str]
    numeric: Collection[str] = ()  # to be parsed straight into numbers, in each chunk that allows it
    marks: str = "."  # the decimal marks to try for those, in order
    is_label: Callable[[str, str], bool] = lambda name, text: False  # whether a word such as Total is data there
    predicting: bool = False  # one last pass, in which a skipped line puts the output out of step
    as_stored: Collection[str] = ()  # to be left as Parquet stores them, whatever type its metadata records


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of one file, by the column names that were asked for."""

    columns: dict[str, pa.ChunkedArray]
    rows: int
    where: Callable[[int], str]
    notes: tuple[Note, ...] = ()

    def pieces(self, size: int) -> Iterator["Chunk"]:
        """The same rows in chunks of at most `size`, with the notes on the last."""
        start = 0
        while self.rows - start > size:
            yield self._slice(start, size, ())
            start += size
        yield self._slice(start, self.rows - start, self.notes) if start else self

    def _slice(self, start: int, rows: int, notes: tuple[Note, ...]) -> "Chunk":
        columns = {name: cells.slice(start, rows) for name, cells in self.columns.items()}
        return Chunk(columns, rows, lambda row: self.where(start + row), notes)


class CellError(Exception):
    """A value that cannot be read. The message reads on from `column 'price' has '12 kg'`."""

    def __init__(self, text: str, problem: str) -> None:
        super().__init__(text, problem)
        self.text = text
        self.problem = problem


@dataclass(frozen=True, eq=False)
class Text:
    """A column of text, as its distinct values in order of appearance and each row's position among them.

    Only `unmerged_text` leaves repeats among the values.
    """

    distinct: pa.Array
    codes: IntArray = field(repr=False)

    @cached_property
    def values(self) -> list[str]:
        return self.distinct.to_pylist()

    @cached_property
    def counts(self) -> IntArray:
        return np.bincount(self.codes, minlength=len(self.distinct))

    def values_in(self, rows: range) -> list[str]:
        return [self.values[code] for code in np.unique(self.codes[rows.start : rows.stop])]

    def first_row(self, text: str) -> int:
        return int(np.argmax(self.codes == self.values.index(text)))


def text_of(cells: pa.ChunkedArray) -> Text:
    """Any flat column as text, with a null as empty text and numbers spelled as levels."""
    if not len(cells):
        return Text(text_array([]), np.zeros(0, np.int32))
    encoded = pc.dictionary_encode(plain(cells), null_encoding="encode")
    distinct = encoded.chunks[-1].dictionary
    if not is_text(distinct.type):
        distinct = text_array(_spelled(distinct))
    elif distinct.null_count:
        distinct = pc.coalesce(distinct, text_scalar("", distinct.type))
    return Text(distinct, np.concatenate([values_of(chunk.indices, np.int32) for chunk in encoded.chunks]))


def unmerged_text(cells: pa.ChunkedArray) -> Text:
    """Like `text_of` for a column of text, but with repeats left in. Finding them costs more than reading numbers."""
    texts = cells.cast(pa.large_string()).combine_chunks()
    return Text(pc.coalesce(texts, text_scalar("", texts.type)) if texts.null_count else texts, np.arange(len(texts)))


def _spelled(values: pa.Array) -> list[str]:
    """As a CSV file would spell them."""
    kind, texts = values.type, [text or "" for text in values.cast(pa.string()).to_pylist()]
    if pa.types.is_floating(kind):
        return ["" if not text or "nan" in text else level_of(float(text)) for text in texts]
    if pa.types.is_duration(kind):
        return [text and duration_text(int(text) / TICKS_PER_SECOND[kind.unit]) for text in texts]
    if pa.types.is_timestamp(kind):
        return [re.sub(r"( 00:00:00)?\.0+$| 00:00:00$", "", text) for text in texts]
    return texts


def plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The same values in a type that every compute function takes."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain(pa.chunked_array([chunk.storage for chunk in cells.chunks], kind.storage_type))
    if pa.types.is_dictionary(kind):
        # Arrow cannot pick from string views, which is how Polars holds its levels.
        decoded = [plain(pa.chunked_array([chunk.dictionary])).take(chunk.indices) for chunk in cells.chunks]
        values = plain(pa.chunked_array([], kind.value_type))
        return pa.chunked_array([chunk for piece in decoded for chunk in piece.chunks], values.type)
    if pa.types.is_float16(kind):
        return cells.cast(pa.float32())
    if pa.types.is_null(kind) or pa.types.is_string_view(kind) or pa.types.is_decimal(kind):
        return cells.cast(pa.string())
    return cells


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def declared_kind(kind: pa.DataType) -> Kind | None:
    """The kind that a type stands for, or None for text, which has to be looked at."""
    types = pa.types
    if types.is_timestamp(kind) or types.is_date(kind):
        return "date"
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_duration(kind):
        return "number"
    return None if is_text(kind) or types.is_null(kind) else "categorical"


def is_flat(kind: pa.DataType) -> bool:
    """Whether a type holds single values that can be read: neither nested nor binary."""
    if isinstance(kind, pa.BaseExtensionType):
        return is_flat(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return is_flat(kind.value_type)
    return not (pa.types.is_nested(kind) or "binary" in str(kind) or pa.types.is_interval(kind))


def refuse_unless_flat(name: str, kind: pa.DataType, place: str) -> None:
    if not is_flat(kind):
        raise DataError(
            f"{place}: column {name!r} holds {kind}, which is nested or binary. "
            "Store it as numbers, dates or text, or leave it out."
        )


@contextmanager
def located(name: str, place_of: Callable[[str], str]) -> Iterator[None]:
    """Turn a CellError into the error that the user sees."""
    try:
        yield
    except CellError as error:
        text = error.text.strip()
        shown = text if len(text) <= 60 else text[:60] + "…"
        raise DataError(f"{place_of(error.text)}: column {name!r} has {shown!r}, {error.problem}") from None
