"""The training rows with the role of each column, in memory or out-of-core."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from linfit.cluster import current_client
from linfit.config.job import Job
from linfit.io.formats import ColumnFormat
from linfit.io.learning import Loaded
from linfit.io.table import Batch, Part, Table, map_batches, open_table
from linfit.model.roles import Roles, dropped_notes, usable_rows
from linfit.models.base.errors import DataError, Note, counted
from linfit.models.base.frame import Frame, Source, refuse_extremes
from linfit.progress import report_progress
from linfit.training.columns import Selection, named_columns, ordered_classes, positive_class, select_columns
from linfit.training.memory import prefers_out_of_core, require_room

T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    source: Source  # the usable rows
    roles: Roles
    formats: dict[str, ColumnFormat]
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class TableDataset(Dataset):
    """A config's data, with the table that it was read from."""

    table: Table


def open_training_table(job: Job) -> Table:
    return open_table(job.path("data", "path"), job.config.data.read, named_columns(job))


def load_dataset(job: Job, table: Table) -> TableDataset:
    report_progress("Reading")
    selection = select_columns(job, table.names)
    if _goes_out_of_core(job, table, len(selection.wants)):
        dataset = _out_of_core(selection, table)
    else:
        dataset = dataset_of(selection, table.learn(selection.wants), table.name)
    return TableDataset(**vars(dataset), table=table)


def dataset_of(selection: Selection, loaded: Loaded, name: str = "X") -> Dataset:
    """For columns in memory: those of a file, or a class's X and y."""
    refuse_extremes(loaded.frame.columns, loaded.where)
    roles = selection.roles(loaded.formats)
    loaded.refuse_unclear([roles.target, *roles.sensitive])
    frame, dropped = usable_rows(loaded.frame, roles, loaded.where)
    dataset = Dataset(frame, roles, loaded.formats, loaded.notes)
    return _completed(dataset, selection.job, name, dropped, _classes_in(frame, roles))


def _out_of_core(selection: Selection, table: Table) -> Dataset:
    formats, notes = table.learn_formats(selection.wants)
    roles = selection.roles(formats)
    source, dropped, classes = FileSource(table.parts() or (), formats, roles).screened()
    note = Note(f"Trained out-of-core: {table.name} was not held in memory.")
    return _completed(Dataset(source, roles, formats, (*notes, note)), selection.job, table.name, dropped, classes)


def _classes_in(frame: Frame, roles: Roles) -> set[str]:
    target = frame[roles.target]
    return set(target.level_counts()) if target.kind == "categorical" else set()


def _completed(dataset: Dataset, job: Job, name: str, dropped: Counter[str], found: set[str]) -> Dataset:
    """With what only the rows can tell: the classes that were `found`, and how many rows were dropped."""
    roles = dataset.roles
    if not dataset.source.rows:
        reasons = "".join(f" {counted(rows, 'row')} had {reason}." for reason, rows in dropped.items())
        raise DataError(f"{name} has no rows to train on.{reasons} Check the export.")
    if job.estimator.task == "classification":
        classes = ordered_classes(found, roles.target)
        given = getattr(job.options, "positive_target", None)
        roles = replace(roles, classes=classes, positive=positive_class(given, classes, dataset.formats[roles.target]))
    return replace(dataset, roles=roles, notes=(*dataset.notes, *dropped_notes(dropped), *_clock_notes(dataset)))


def _clock_notes(dataset: Dataset) -> list[Note]:
    dates = dict.fromkeys(column for column, _ in dataset.roles.calendar.values())
    advice = "If the clocks there change in summer, name the zone under data.read.time_zone."
    return [
        Note(f"The calendar parts of {name!r} are those of its offset, {zone}. {advice}")
        for name in dates
        if (zone := dataset.formats[name].zone).startswith(("+", "-"))
    ]


def _goes_out_of_core(job: Job, table: Table, columns: int) -> bool:
    rows, obstacle = table.rows_hint or 0, _obstacle_to_out_of_core(job)
    if (current_client() is not None or prefers_out_of_core(rows, columns)) and obstacle is None and table.parts():
        return True
    advice = obstacle or "Convert the data to Parquet, and linfit will train out-of-core."
    require_room(rows, columns, advice)
    return False


def _obstacle_to_out_of_core(job: Job) -> str | None:
    config = job.config
    if not job.estimator.out_of_core:
        return f"{job.estimator.name} needs all rows in memory. Train on a sample, or use a linear model on Parquet."
    splits = config.validation is not None and config.validation.path is None
    uses = {"by": config.by, "calibrate": config.calibrate, "inference": config.inference, "folds or holdout": splits}
    needs_rows = [name for name, used in uses.items() if used]
    return f"Without {' and '.join(needs_rows)}, linfit can train out-of-core on Parquet." if needs_rows else None


@dataclass(frozen=True)
class FileSource:
    """Rows that stay in their Parquet files, and are read again for each pass."""

    parts: Sequence[Part]
    formats: Mapping[str, ColumnFormat]
    roles: Roles
    rows: int = 0

    def map(self, function: Callable[[Frame], T]) -> Iterator[T]:
        for results in self._each_batch(lambda frame, _: [function(frame)] if frame.rows else []):
            yield from results

    def screened(self) -> tuple["FileSource", Counter[str], set[str]]:
        """A first pass: this source with its rows counted, the rows that it drops, and the target's classes."""
        roles = self.roles
        counts = self._each_batch(
            lambda frame, dropped: (frame.rows, dropped, _classes_in(frame, roles)), checking=True
        )
        rows, dropped, classes = zip(*counts, strict=True)
        return replace(self, rows=sum(rows)), sum(dropped, Counter()), set().union(*classes)

    def _each_batch(self, function: Callable[[Frame, Counter[str]], T], checking: bool = False) -> Iterator[T]:
        roles, done, total = self.roles, 0, sum(part.rows for part in self.parts)

        def work(batch: Batch) -> tuple[int, T]:
            if checking:
                refuse_extremes(batch.frame.columns, batch.where)
            return batch.frame.rows, function(*usable_rows(batch.frame, roles, batch.where))

        for rows, result in map_batches(work, self.parts, self.formats):
            report_progress("Passing over the data", done := done + rows, total)
            yield result
