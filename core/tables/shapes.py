"""Texts by their shape: with every digit a 1, but for a zero that leads.

A million numbers or dates have a handful of shapes, so patterns are matched against those and not against each text.
"""

import numpy as np
import pyarrow as pa

from linfit.tables.arrow import bytes_of, text_from_bytes
from linfit.tables.cells import Text, text_of

ZERO = ord("0")


def shapes_of(texts: pa.Array, leading_zeros: bool = False) -> Text:
    """With `leading_zeros`, a 0 that no digit precedes stays one."""
    letters, bounds = bytes_of(texts)
    values = letters - np.uint8(ZERO)
    is_digit = values < 10
    shaped = letters - (values - np.uint8(1)) * is_digit
    if leading_zeros:
        leads = np.concatenate([[True], ~is_digit])
        leads[bounds] = True
        shaped -= leads[:-1] & (values == 0)
    return text_of(pa.chunked_array([text_from_bytes(shaped, bounds)]))
