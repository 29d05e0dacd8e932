"""Training rows that stay in their Parquet files, and are read again for each pass."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from linfit.model.roles import Roles
from linfit.model.usable import usable_rows
from linfit.models.frame import Frame
from linfit.models.magnitudes import refuse_extremes
from linfit.progress import report_progress
from linfit.tables.batch_work import map_batches
from linfit.tables.formats import ColumnFormat
from linfit.tables.table import Batch, Part

T = TypeVar("T")


@dataclass(frozen=True)
class FileSource:
    parts: Sequence[Part]
    formats: Mapping[str, ColumnFormat]
    roles: Roles
    rows: int = 0

    def map(self, function: Callable[[Frame], T]) -> Iterator[T]:
        for results in self._each_batch(lambda frame, _: [function(frame)] if frame.rows else []):
            yield from results

    def surveyed(self) -> tuple["FileSource", Counter[str], set[str]]:
        """This source with its rows counted, the rows that it drops, and the target's labels."""
        target = self.roles.target

        def survey(frame: Frame, dropped: Counter[str]) -> tuple[int, Counter[str], set[str]]:
            return frame.rows, dropped, set(frame[target].label_counts() if frame[target].labels else ())

        rows, dropped, labels = zip(*self._each_batch(survey, checking=True), strict=True)
        return replace(self, rows=sum(rows)), sum(dropped, Counter()), set().union(*labels)

    def _each_batch(self, function: Callable[[Frame, Counter[str]], T], checking: bool = False) -> Iterator[T]:
        roles, done, total = self.roles, 0, sum(part.rows for part in self.parts)

        def work(batch: Batch) -> tuple[int, T]:
            if checking:
                refuse_extremes(batch.frame.columns, batch.where)
            return batch.frame.rows, function(*usable_rows(batch.frame, roles, batch.where))

        for rows, result in map_batches(work, self.parts, self.formats):
            report_progress("Passing over the data", done := done + rows, total)
            yield result
