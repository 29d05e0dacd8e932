"""Running a function on every batch of a table, on threads or on the cluster, in bounded memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

from linfit.cluster import current_client, map_in_order
from linfit.tables.formats import ColumnFormat
from linfit.tables.table import Batch, Part

T = TypeVar("T")

# A part's results are held together, so a larger part is not worth reading beside another.
_MAX_PART_ROWS = 2**21


def map_batches(
    function: Callable[[Batch], T], parts: Sequence[Part], formats: Mapping[str, ColumnFormat], keep: Sequence[str] = ()
) -> Iterator[T]:
    """`function` of each batch of the Parquet parts, in order. Whoever runs it reads the part too."""
    if current_client() is None and max(part.rows for part in parts) > _MAX_PART_ROWS:
        return map_in_order(function, (batch for part in parts for batch in part.batches(formats, keep)))
    by_part = map_in_order(partial(_over_part, function, formats, keep), parts)
    return (result for results in by_part for result in results)


def _over_part(
    function: Callable[[Batch], T], formats: Mapping[str, ColumnFormat], keep: Sequence[str], part: Part
) -> list[T]:
    return [function(batch) for batch in part.batches(formats, keep)]
