"""A column's cells as Arrow holds them: their types, their values as text, and the way to NumPy.

pyarrow imports pandas whenever it converts Python or NumPy values, which would double the time of a small run.
So values cross through buffers here, and no Python scalar is given to a compute function.
"""

import bisect
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.levels import duration_text
from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.errors import DataError, Note
from linfit.models.base.frame import Kind, Where
from linfit.models.base.options import level_of

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
LONGEST = 64  # letters in a date or a duration
_ZERO = np.uint8(ord("0"))


@dataclass(frozen=True)
class Request:
    """The columns to read. Most of the rest concerns text files only."""

    names: Sequence[str]
    numeric: Collection[str] = ()  # to be parsed straight into numbers, in each chunk that allows it
    marks: str = "."  # the decimal marks to try for those, in order
    is_level: Callable[[str, str], bool] = lambda name, text: False  # whether a word such as Total is data there
    predicting: bool = False  # one last pass, in which a skipped line puts the output out of step
    as_stored: Collection[str] = ()  # to be left as Parquet stores them, whatever type its metadata records
    features: Collection[str] = ()  # to be trained on, which in a data frame is as scikit-learn's users expect


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of one file, by the column names that were asked for."""

    columns: dict[str, pa.ChunkedArray]
    rows: int
    where: Where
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


class Places:
    """Where each row of a run of chunks came from."""

    def __init__(self) -> None:
        self.rows = 0
        self._starts: list[int] = []
        self._places: list[Where] = []

    def add(self, rows: int, where: Where) -> None:
        self._starts.append(self.rows)
        self._places.append(where)
        self.rows += rows

    def where(self, row: int) -> str:
        at = bisect.bisect_right(self._starts, row) - 1
        return self._places[at](row - self._starts[at])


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
    if pa.types.is_dictionary(cells.type) and not cells.null_count:
        return _text_of_codes(cells)
    encoded = pc.dictionary_encode(plain(cells), null_encoding="encode")
    distinct = encoded.chunks[-1].dictionary
    if not is_text(distinct.type):
        distinct = text_array(_spelled(distinct))
    elif distinct.null_count:
        distinct = pc.coalesce(distinct, text_scalar("", distinct.type))
    return Text(distinct, np.concatenate([values_of(chunk.indices, np.int32) for chunk in encoded.chunks]))


def _text_of_codes(cells: pa.ChunkedArray) -> Text:
    """Only the entries in use are looked up, so no text is written out for each row."""
    chunks = [chunk for chunk in cells.chunks if len(chunk)]
    used = [pc.unique(chunk.indices) for chunk in chunks]
    entries = (pa.DictionaryArray.from_arrays(own, chunk.dictionary) for own, chunk in zip(used, chunks, strict=True))
    text, start, codes = text_of(plain(pa.chunked_array(entries))), 0, []
    for own, chunk in zip(used, chunks, strict=True):
        kind, lookup = np.dtype(str(own.type)), np.zeros(len(chunk.dictionary), np.int32)
        lookup[values_of(own, kind)] = text.codes[start : start + len(own)]
        codes.append(lookup.take(values_of(chunk.indices, kind)))
        start += len(own)
    return Text(text.distinct, np.concatenate(codes))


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


def shapes_of(texts: pa.Array, leading_zeros: bool = False) -> Text:
    """Each digit stands as a 1, so 31/01/2024 has the shape 11/11/1111. With `leading_zeros`, those stay 0.

    A million numbers or dates have a handful of shapes, so patterns are matched against those and not each text.
    """
    letters, bounds = bytes_of(texts)
    values = letters - _ZERO
    is_digit = values < 10
    shaped = letters - (values - np.uint8(1)) * is_digit
    if leading_zeros:
        leads = np.concatenate([[True], ~is_digit])
        leads[bounds] = True
        shaped -= leads[:-1] & (values == 0)
    return text_of(pa.chunked_array([text_from_bytes(shaped, bounds)]))


def by_shape(texts: pa.Array) -> Iterator[tuple[str, IntArray, np.ndarray]]:
    """Each short ASCII shape of the trimmed texts, with its rows, and their bytes as a matrix."""
    texts = pc.utf8_trim_whitespace(texts)
    if bytes_of(texts)[0].max(initial=0) > 127:
        texts = pc.replace_substring_regex(texts, r"\p{Zs}", " ")  # such as the narrow space before PM
    shapes, (letters, bounds) = shapes_of(texts), bytes_of(texts)
    # Narrow codes take NumPy's radix sort.
    in_order = shapes.codes.astype(np.min_scalar_type(len(shapes.distinct))).argsort(kind="stable")
    for shape, count, end in zip(shapes.values, shapes.counts.tolist(), shapes.counts.cumsum().tolist(), strict=True):
        if "1" in shape and shape.isascii() and len(shape) <= LONGEST:
            rows = in_order[end - count : end]
            yield shape, rows, np.lib.stride_tricks.sliding_window_view(letters, len(shape))[bounds[rows]]


def digits_at(match: re.Match[str], letters: np.ndarray) -> Callable[[str], IntArray]:
    """For a match on a shape: the number that each text has at a named group, or 0 if the group is absent."""

    def number(group: str) -> IntArray:
        start, stop = match.span(group)
        return (letters[:, start:stop] - _ZERO) @ 10 ** np.arange(stop - start)[::-1]

    return number


def values_of(array: pa.Array, dtype: Any) -> np.ndarray:
    """A view of a fixed-width array's values. Those under nulls are arbitrary."""
    if not len(array):
        return np.zeros(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def floats_of(cells: pa.Array | pa.ChunkedArray) -> FloatArray:
    """Numbers, or text that spells them plainly, as a new array with NaN for a null."""
    cells = cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    values = np.concatenate([values_of(chunk, np.float64) for chunk in chunks] or [np.zeros(0)])
    if cells.null_count:
        values[np.concatenate([mask_of(chunk.is_null()) for chunk in chunks])] = np.nan
    return values


def mask_of(flags: pa.Array) -> BoolArray:
    return values_of(flags.cast(pa.uint8()), np.bool_)


def matches(texts: pa.Array, pattern: str) -> BoolArray:
    """Which texts match the whole of an RE2 pattern."""
    return mask_of(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def one_of(texts: pa.Array, words: Iterable[str]) -> BoolArray:
    """Which texts are among the words, ignoring letter case and surrounding space."""
    listed = text_array((word.strip().lower() for word in words), texts.type)
    return mask_of(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), value_set=listed))


def pick(texts: pa.Array, mask: BoolArray) -> pa.Array:
    if mask.all():
        return texts
    return texts.filter(pa.Array.from_buffers(pa.bool_(), len(mask), [None, _bits(mask)]))


def _bits(mask: BoolArray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def array_of(values: np.ndarray, missing: BoolArray | None = None) -> pa.Array:
    """An array of numbers or integers, with a null for each missing value."""
    buffers = [None if missing is None else _bits(~missing), pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def text_array(texts: Iterable[str], kind: pa.DataType | None = None) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    return text_from_bytes(b"".join(encoded), np.cumsum([0, *map(len, encoded)])).cast(kind or pa.string())


def text_from_bytes(letters: bytes | np.ndarray, bounds: IntArray) -> pa.Array:
    """Text i is `letters[bounds[i]:bounds[i + 1]]`, in UTF-8."""
    buffers = [None, pa.py_buffer(bounds.astype(np.int64, copy=False)), pa.py_buffer(letters)]
    return pa.Array.from_buffers(pa.large_string(), len(bounds) - 1, buffers)


def bytes_of(texts: pa.Array) -> tuple[np.ndarray, IntArray]:
    """What `text_from_bytes` takes. The bytes of a null are arbitrary."""
    if not len(texts):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    texts = texts.cast(pa.large_string())
    _, offsets, content = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, texts.offset * 8)
    return np.frombuffer(content or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def text_scalar(text: str, kind: pa.DataType | None = None) -> pa.Scalar:
    return text_array([text], kind)[0]
