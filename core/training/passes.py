"""Training rows that stay in their Parquet files, and are read again for each pass."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from linfit.cluster import map_parts
from linfit.model.roles import Roles
from linfit.model.usable import usable_rows
from linfit.models.frame import Frame
from linfit.progress import report_progress
from linfit.tables.formats import ColumnFormat
from linfit.tables.table import Part

T = TypeVar("T")


@dataclass(frozen=True)
class FileSource:
    parts: Sequence[Part]
    formats: Mapping[str, ColumnFormat]
    roles: Roles
    rows: int = 0

    def map(self, function: Callable[[Frame], T]) -> Iterator[T]:
        for results in self._each_part(lambda frame, _: [function(frame)] if frame.rows else []):
            yield from results

    def surveyed(self) -> tuple["FileSource", Counter[str], set[str]]:
        """This source with its rows counted, the rows that it drops, and the target's labels."""
        target = self.roles.target

        def survey(frame: Frame, dropped: Counter[str]) -> list[tuple[int, Counter[str], set[str]]]:
            return [(frame.rows, dropped, set(frame[target].label_counts() if frame[target].labels else ()))]

        rows, dropped, labels = zip(*(found for part in self._each_part(survey) for found in part), strict=True)
        return replace(self, rows=sum(rows)), sum(dropped, Counter()), set().union(*labels)

    def _each_part(self, function: Callable[[Frame, Counter[str]], list[T]]) -> Iterator[list[T]]:
        results = map_parts(partial(_over_batches, function, self.formats, self.roles), self.parts)
        for done, result in enumerate(results, start=1):
            report_progress("Passing over the data", done, len(self.parts))
            yield result


def _over_batches(
    function: Callable[[Frame, Counter[str]], list[T]], formats: Mapping[str, ColumnFormat], roles: Roles, part: Part
) -> list[T]:
    usable = (usable_rows(batch.frame, roles, batch.where) for batch in part.batches(formats))
    return [result for frame, dropped in usable for result in function(frame, dropped)]
