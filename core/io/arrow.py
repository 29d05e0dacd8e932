"""Between Arrow and NumPy without pandas.

pyarrow imports pandas whenever it converts Python or NumPy values, which would double the time of a small run.
So values cross through buffers here, and no Python scalar is given to a compute function.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray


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
