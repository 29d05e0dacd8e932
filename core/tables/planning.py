"""Deciding from a text file's first rows which columns the parser can turn straight into numbers.

This is only a guess, for speed. Where a later row belies it, the file is read again as text.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from linfit.models.solvers.arrays import BoolArray
from linfit.tables.arrow import matches, one_of
from linfit.tables.cells import Request
from linfit.tables.dates import readings
from linfit.tables.delimited import DelimitedFile
from linfit.tables.formats import ReadOptions, Want
from linfit.tables.inference import LEADING_ZEROS
from linfit.tables.labels import GAP_WORDS


def plan(file: DelimitedFile, request: Request, wants: Mapping[str, Want], read: ReadOptions) -> tuple[Request, str]:
    """The request with its numeric columns, and the decimal mark that those show, if any."""
    names = [name for name, want in wants.items() if want not in ("label", "categorical")]
    if not names or (sample := file.sample(request)) is None:
        return request, ""
    cells = pa.concat_arrays([chunk for name in names for chunk in sample.columns[name].chunks])

    @cache
    def fit(pattern: str) -> BoolArray:
        """Columns × rows. One call for all, since compiling a pattern costs more than matching a column."""
        return matches(cells, f" *(?:{pattern}) *").reshape(len(names), -1)

    def numbers(mark: str) -> BoolArray:
        return fit(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?")

    def showing(mark: str) -> Any:
        """The columns with a number that, unlike 12 or 1.234, needs this mark to be the decimal one."""
        return fit(rf"-?(\d+[{mark}](\d\d?|\d{{4,}})|(0|\d{{4,}})[{mark}]\d+)").any(axis=1)

    gaps = one_of(cells, [*GAP_WORDS, *read.missing]).reshape(len(names), -1)

    def plain(mark: str) -> Any:
        return (numbers(mark) | gaps).all(axis=1) & numbers(mark).any(axis=1) & ~fit(LEADING_ZEROS).any(axis=1)

    mark = read.decimal_mark or ("," if showing(",").any() and (showing(",") & plain(",")).any() else ".")
    numeric = plain(mark)
    for at in np.flatnonzero(numeric) if read.date_format else ():
        first = cells[int(at * sample.rows + numbers(mark)[at].argmax())].as_py()
        numeric[at] = not readings(first, read.date_format or "")
    chosen = {name for name, is_numeric in zip(names, numeric, strict=True) if is_numeric}
    return replace(request, numeric=chosen, marks=mark), mark if (showing(mark) & numeric).any() else ""
