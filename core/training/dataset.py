"""Reading a config's training data, into memory or out-of-core."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from linfit.cluster import current_client
from linfit.config.job import Job
from linfit.io.formats import ColumnFormat
from linfit.io.table import Batch, Part, Table, map_batches, open_table
from linfit.model.roles import Roles, dropped_notes, usable_rows
from linfit.models.base.errors import DataError, Note, counted
from linfit.models.base.frame import Frame, Source, refuse_extremes
from linfit.progress import report_progress
from linfit.training.columns import Selection, named_columns, ordered_classes, positive_class, select_columns
from linfit.training.memory import prefers_out_of_core, require_room


@dataclass(frozen=True)
class Dataset:
    table: Table
    source: Source  # the usable rows
    roles: Roles
    formats: dict[str, ColumnFormat]
    notes: tuple[Note, ...]


def open_training_table(job: Job) -> Table:
    return open_table(job.path("data", "path"), job.config.data.read, named_columns(job))


def load_dataset(job: Job, table: Table) -> Dataset:
    report_progress("Reading")
    selection = select_columns(job, table.names)
    read = _out_of_core if _goes_out_of_core(job, table, len(selection.wants)) else _in_memory
    dataset, dropped, labels = read(table, selection)
    roles = dataset.roles
    if not dataset.source.rows:
        reasons = "".join(f" {counted(rows, 'row')} had {reason}." for reason, rows in dropped.items())
        raise DataError(f"{table.name} has no rows to train on.{reasons} Check the export.")
    if job.estimator.task == "classification":
        classes = ordered_classes(labels, roles.target)
        given = getattr(job.options, "positive_target", None)
        roles = replace(roles, classes=classes, positive=positive_class(given, classes, dataset.formats[roles.target]))
    return replace(dataset, roles=roles, notes=(*dataset.notes, *dropped_notes(dropped), *_clock_notes(dataset)))


def _clock_notes(dataset: Dataset) -> list[Note]:
    dates = dict.fromkeys(column for column, _ in dataset.roles.calendar.values())
    advice = "For local weekdays and hours, export the times without one."
    return [
        Note(f"Column {name!r} has times with a zone or offset, so its calendar parts are those of UTC. {advice}")
        for name in dates
        if dataset.formats[name].shifted
    ]


def _goes_out_of_core(job: Job, table: Table, columns: int) -> bool:
    rows, obstacle = table.rows_hint or 0, _obstacle_to_out_of_core(job)
    if (current_client() is not None or prefers_out_of_core(rows, columns)) and obstacle is None and table.parts():
        return True
    advice = obstacle or "Convert the data to Parquet, and linfit will train in passes over it."
    require_room(rows, columns, advice)
    return False


def _obstacle_to_out_of_core(job: Job) -> str | None:
    config = job.config
    if not job.estimator.out_of_core:
        return f"{job.estimator.name} needs all rows in memory. Train on a sample, or use a linear model on Parquet."
    splits = config.validation is not None and config.validation.path is None
    uses = {"by": config.by, "calibrate": config.calibrate, "inference": config.inference, "folds or holdout": splits}
    needs_rows = [name for name, used in uses.items() if used]
    return f"Without {' and '.join(needs_rows)}, linfit can train in passes over Parquet." if needs_rows else None


def _in_memory(table: Table, selection: Selection) -> tuple[Dataset, Counter[str], set[str]]:
    loaded = table.learn(selection.wants)
    if not loaded.frame.rows:
        raise DataError(f"{table.name} has a header but no rows to train on. Check the export.")
    refuse_extremes(loaded.frame.columns, loaded.where)
    roles = selection.roles(loaded.formats)
    frame, dropped = usable_rows(loaded.frame, roles, loaded.where)
    target = frame[roles.target]
    labels = set(target.level_counts()) if target.kind == "categorical" else set()
    return Dataset(table, frame, roles, loaded.formats, loaded.notes), dropped, labels


def _out_of_core(table: Table, selection: Selection) -> tuple[Dataset, Counter[str], set[str]]:
    formats, notes = table.learn_formats(selection.wants)
    roles = selection.roles(formats)
    source, dropped, labels = FileSource(table.parts() or (), formats, roles).surveyed()
    note = Note(f"Trained in passes over {table.name}, without holding it in memory.")
    return Dataset(table, source, roles, formats, (*notes, note)), dropped, labels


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
            return frame.rows, dropped, set(frame[target].level_counts() if frame[target].levels else ())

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
