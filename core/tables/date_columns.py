"""Whole columns of dates written as text. What is not read here in bulk is left to `read_date`, one by one."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.models.solvers.arrays import FloatArray, IntArray
from linfit.tables.arrow import bytes_of, matches, pick, text_from_bytes
from linfit.tables.cells import text_of
from linfit.tables.dates import LONGEST, MICROSECONDS_PER_DAY, TIME, days_of, order_of, readings, time_of_day
from linfit.tables.shapes import ZERO, shapes_of

# Patterns under which strptime finds the moment that the built-in spellings find.
_USUAL_PATTERN = re.compile(
    r"(%d\W%[mbB]\W%[Yy]|%m\W%d\W%[Yy]|%[bB] %d,? %Y|%Y\W%m\W%d)"
    r"((T|,? )(%H:%M(:%S(\.%f)?)?|%I:%M(:%S)? ?%p)( ?%z|Z)?)?"
)
_DAY_AND_MONTH_FIRST = r"(?s)\d\d?[-/.]\d\d?[-/.].*"
_LONGEST_DAY = len("31/01/2024")
_FEWEST_IN_BULK = 8


def learn_order(texts: pa.Array, pattern: str) -> str:
    """The order that the settings give, or else the first date that allows only one."""
    if order_of(pattern):
        return order_of(pattern)
    texts = pc.utf8_trim_whitespace(texts)
    shapes = shapes_of(texts)
    texts = pick(texts, matches(shapes.distinct, _DAY_AND_MONTH_FIRST)[shapes.codes])
    # The time of day shows nothing, so one text for each day is enough.
    days = text_of(pa.chunked_array([pc.utf8_slice_codeunits(texts, 0, _LONGEST_DAY)]))
    possible = {"day", "month", "year"}
    for row in np.unique(days.codes, return_index=True)[1].tolist():
        found = readings(texts[row].as_py(), pattern)
        if found and "" not in found:
            possible &= found.keys()
            if len(possible) <= 1:
                return possible.pop() if possible else next(iter(found))
    return ""


def usual_moments(texts: pa.Array, pattern: str, order: str) -> FloatArray:
    """What `read_date` gives for each text, or NaN."""
    moments = np.full(len(texts), np.nan)
    if not pattern or (_USUAL_PATTERN.fullmatch(pattern) and order_of(pattern) in ("", order)):
        for shape, rows, letters in _by_shape(pc.utf8_trim_whitespace(texts)):
            moments[rows] = _moments(shape, letters, order)
    return moments


def _by_shape(texts: pa.Array) -> Iterator[tuple[str, IntArray, np.ndarray]]:
    """Each frequent shape that could be a date's, with its rows, and their bytes as a matrix."""
    shapes, (letters, bounds) = shapes_of(texts), bytes_of(texts)
    # Narrow codes take NumPy's radix sort.
    in_order = shapes.codes.astype(np.min_scalar_type(len(shapes.distinct))).argsort(kind="stable")
    for shape, count, end in zip(shapes.values, shapes.counts.tolist(), shapes.counts.cumsum().tolist(), strict=True):
        if count >= _FEWEST_IN_BULK and shape.isascii() and 0 < len(shape) <= LONGEST:
            rows = in_order[end - count : end]
            yield shape.lower(), rows, np.lib.stride_tricks.sliding_window_view(letters, len(shape))[bounds[rows]]


def _moments(shape: str, letters: np.ndarray, order: str) -> FloatArray:
    """In texts of one shape, each part is in the same place."""
    time = TIME.search(shape)
    starts = letters[:, : time.start() if time else None]
    days = text_of(pa.chunked_array([text_from_bytes(starts.ravel(), np.arange(len(starts) + 1) * starts.shape[1])]))
    found = (days_of(day.lower()) for day in days.values)
    midnights = np.array([each.get("", each.get(order, np.nan)) for each in found])[days.codes] * MICROSECONDS_PER_DAY
    if time is None:
        return midnights

    def number(start: int, stop: int) -> IntArray:
        return (letters[:, start:stop] - np.uint8(ZERO)) @ 10 ** np.arange(stop - start)[::-1]

    clock, is_valid = time_of_day(time, number)
    return np.where(is_valid, midnights + clock, np.nan)
