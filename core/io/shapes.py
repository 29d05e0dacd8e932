"""The shapes of texts: each digit stands as a 1, so 31/01/2024 has the shape 11/11/1111.

A million numbers or dates have a handful of shapes, so patterns are matched against those and not against each text.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.arrow import bytes_of, text_from_bytes
from linfit.io.cells import Text, text_of
from linfit.models.base.arrays import IntArray

LONGEST = 64  # letters in a date or a duration
_ZERO = np.uint8(ord("0"))


def shapes_of(texts: pa.Array, leading_zeros: bool = False) -> Text:
    """With `leading_zeros`, a 0 that no digit precedes stays one."""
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
