"""From a config and a table to the training rows: which columns, in which roles, in memory or out-of-core."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from linfit.cluster import current_client
from linfit.config.job import Job
from linfit.evaluation.baselines import CONSTANT, Baseline, open_baseline
from linfit.io.formats import ColumnFormat, Want, as_spelt, match_level
from linfit.io.learning import Loaded
from linfit.io.levels import BOOLEANS
from linfit.io.table import Batch, Part, Table, map_batches, open_table
from linfit.model.calendar import part_name
from linfit.model.roles import Roles, column_names, dropped_notes, usable_rows
from linfit.model.storage import load
from linfit.models.base.decisions import Decision
from linfit.models.base.errors import DataError, Note, counted, listed, suggest
from linfit.models.base.families import Family
from linfit.models.base.frame import Column, Frame, Source, refuse_extremes
from linfit.models.fairness import FairnessOptions, plainly_favourable
from linfit.progress import report_progress
from linfit.training.memory import prefers_out_of_core, require_room

MAX_CLASSES = 100
T = TypeVar("T")


def named_columns(job: Job) -> list[str]:
    """Every name in the config. All must exist: a misspelt `exclude` would otherwise leave its column in."""
    config, data = job.config, job.config.data
    sensitive = job.options.sensitive_cols or () if isinstance(job.options, FairnessOptions) else ()
    names = [data.target, *(data.features or ()), *data.exclude, *data.categorical, *config.by, *sensitive]
    return [name for name in (*names, *_single_columns(job).values()) if isinstance(name, str)]


def _single_columns(job: Job) -> dict[str, str | None]:
    """By their fields in `ChosenColumns`."""
    config = job.config
    keys = {"weight": config.data, "exposure": config.data, "time": config.validation, "group": config.validation}
    found = {name: getattr(section, name, None) for name, section in (keys | {"cluster": config.inference}).items()}
    return found | {"baseline": config.baseline.column if config.baseline else None}


@dataclass(frozen=True)
class ChosenColumns:
    """The config's columns as the table spells them, before any cell is read."""

    job: Job
    wants: dict[str, Want]
    features: tuple[str, ...]
    sensitive: tuple[str, ...]
    target: str
    by: tuple[str, ...]
    weight: str | None
    exposure: str | None
    time: str | None
    group: str | None
    cluster: str | None
    baseline: str | None

    def roles(self, formats: Mapping[str, ColumnFormat]) -> Roles:
        """The roles, but for the classes, which only the rows in use can tell."""
        features = {name: formats[name].kind for name in self.features if name in formats}
        dates = [name for name, kind in features.items() if kind == "date"]
        parts = self.job.config.data.calendar
        if parts and not dates:
            raise self.job.error(("data", "calendar"), "needs a date column among the features, and there is none.")
        calendar = {part_name(name, part): (name, part) for name in dates for part in parts}
        for name in calendar.keys() & formats.keys():
            raise DataError(f"data.calendar adds a column {name!r}, but the data has one. Rename or exclude it.")
        if self.time is not None and formats[self.time].kind == "categorical":
            raise DataError(f"validation.time needs dates or numbers, but column {self.time!r} holds text.")
        if not features:
            raise DataError(f"No column is left to predict {self.target!r} from. Name some under data.features.")
        return Roles(
            features=features | dict.fromkeys(calendar, "categorical"),
            target=self.target,
            weight=self.weight,
            exposure=self.exposure,
            by=self.by,
            time=self.time,
            group=self.group,
            baseline=self.baseline,
            cluster=self.cluster,
            sensitive={name: formats[name].kind for name in self.sensitive},
            calendar=calendar,
        )


def select_columns(job: Job, names: Sequence[str]) -> ChosenColumns:
    data = job.config.data

    def spelt(given: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(as_spelt(name, names) for name in given))

    (target,), by, categorical = spelt([data.target]), spelt(job.config.by), spelt(data.categorical)
    singles = {role: name and spelt([name])[0] for role, name in _single_columns(job).items()}
    numbers, units = (singles["weight"], singles["exposure"]), (singles["group"], singles["cluster"])
    defaults = [name for name in names if name not in (target, *numbers, *units, *by)]
    excluded = set(spelt(data.exclude))
    offered = [name for name in (spelt(data.features) if data.features else defaults) if name not in excluded]
    fairness = job.options if isinstance(job.options, FairnessOptions) else None
    sensitive = column_names("sensitive_cols", (fairness and fairness.sensitive_cols) or (), offered, names)
    features = [name for name in offered if name not in sensitive]
    if fairness and fairness.train_sensitive_cols:
        for name in excluded.intersection(sensitive):
            raise job.error(("data", "exclude"), f"names {name!r}, but train_sensitive_cols trains on it. Remove one.")
        features = list(dict.fromkeys([*offered, *sensitive]))

    is_classifier = job.estimator.task == "classification"
    wants: dict[str, Want] = dict.fromkeys(features, "feature" if data.features else "optional")
    wants |= {name: "feature" for name in (*sensitive, singles["time"]) if name is not None}
    wants |= {name: "categorical" for name in (*by, *(name for name in units if name not in wants)) if name}
    wants[target] = "categorical" if is_classifier else "number"
    wants |= {name: "number" for name in numbers if name not in (None, target, *by)}  # type: ignore[misc]
    if singles["baseline"] and not is_classifier:
        wants.setdefault(singles["baseline"], "number")
    for name in categorical:
        if wants.get(name) == "number":
            raise job.error(("data", "categorical"), f"lists {name!r}, which must hold numbers. Remove it there.")
        if name in wants:
            wants[name] = "as_typed"
    selection = ChosenColumns(job, wants, tuple(features), sensitive, target, by, **singles)
    _refuse_clashes(selection)
    return selection


def _refuse_clashes(chosen: ChosenColumns) -> None:
    """Some roles cannot share a column."""
    by, weight, sensitive = ("by",), ("data", "weight"), ("params", "sensitive_cols")
    time = ("validation", "time")
    named = {("data", "features"): chosen.features, by: chosen.by, sensitive: chosen.sensitive, weight: [chosen.weight]}
    exposure, baseline = ("data", "exposure"), ("baseline", "column")
    named |= {time: [chosen.time], exposure: [chosen.exposure], baseline: [chosen.baseline]}
    named["validation", "group"] = [chosen.group]
    as_levels = [name for name, want in chosen.wants.items() if want in ("categorical", "as_typed")]
    clashes = [(key, [chosen.target], "is the target, and is not known when predicting") for key in named] + [
        (by, [chosen.weight], "is the weight"),
        (exposure, [chosen.weight], "is the weight, and exposure weighs the rows already"),
        (by, [chosen.exposure], "is the exposure"),
        (by, chosen.sensitive, "is sensitive: no bound can compare groups that have separate models"),
        (time, as_levels, "is read as categorical for by, cluster or data.categorical"),
    ]
    for key, others, why in clashes:
        for name in {*named[key]} & {*others} - {None}:
            raise chosen.job.error(key, f"names {name!r}, which {why}. Remove it there.")


def ordered_classes(labels: Iterable[str], target: str) -> tuple[str, ...]:
    """By value if all are numbers, and otherwise by spelling."""
    classes = sorted(labels, key=lambda label: (label.casefold(), label))
    if not 2 <= len(classes) <= MAX_CLASSES:
        advice = "For a number, use a regressor." if len(classes) > 1 else "Give rows of another class too."
        raise DataError(
            f"A classifier needs 2 to {MAX_CLASSES} classes, but {target!r} has "
            f"{len(classes):,} class{'es' * (len(classes) != 1)}: {listed(classes)}. {advice}"
        )
    try:
        return tuple(sorted(classes, key=float))
    except ValueError:
        return tuple(classes)


def positive_class(
    given: str | None, classes: Sequence[str], target: ColumnFormat, key: str = "positive_target"
) -> str | None:
    """The class that is `given` or, of 0/1 and false/true, the second."""
    if given is None:
        return plainly_favourable(classes)
    # As in Python, true is 1.
    label = match_level(given, target) or match_level(str(BOOLEANS.get(given.casefold(), given)), target)
    if label not in classes:
        raise DataError(f"{key} is {given!r}, which is not a label of {target.name!r}. {suggest(given, classes)}")
    return label


def _decision(job: Job, classes: tuple[str, ...], target: ColumnFormat) -> tuple[tuple[str, ...], Decision | None]:
    """With the positive class put second, so that the table, the plots and the reasons give its log-odds."""
    if (keys := job.config.decision) is None:
        return classes, None
    if len(classes) != 2:
        raise job.error(("decision",), f"is for two classes, and {target.name!r} has {len(classes)}. Remove it.")
    if positive_class(keys.positive, classes, target, "decision.positive") == classes[0]:
        classes = classes[::-1]
    if keys.costs is None:
        return classes, Decision(1, keys.threshold or 0.5)
    costs = keys.costs.false_positive, keys.costs.false_negative
    return classes, Decision(1, costs[0] / sum(costs), costs)


@dataclass(frozen=True)
class Dataset:
    source: Source  # the usable rows
    roles: Roles
    formats: dict[str, ColumnFormat]
    notes: tuple[Note, ...]
    decision: Decision | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class TableDataset(Dataset):
    """A config's data, with the table that it was read from."""

    table: Table
    baseline: Baseline = CONSTANT  # the source holds the columns that it reads


def open_training_table(job: Job) -> Table:
    return open_table(job.path("data", "path"), job.config.data.read, named_columns(job))


def load_dataset(job: Job, table: Table) -> TableDataset:
    report_progress("Reading")
    selection = select_columns(job, table.names)
    if _goes_out_of_core(job, table, len(selection.wants)):
        dataset = _out_of_core(selection, table)
        baseline = _baseline(job, table, dataset)
        assert isinstance(dataset.source, FileSource)
        dataset = replace(dataset, source=replace(dataset.source, formats={**dataset.formats, **baseline.formats}))
    else:
        loaded = table.learn(selection.wants)
        dataset = dataset_of(selection, loaded, table.name)
        # How a baseline is read depends on the classes, which only the usable rows tell.
        if (baseline := _baseline(job, table, dataset)).formats:
            frame = loaded.frame.adding(_columns_as(baseline.formats, loaded, table))
            dataset = replace(dataset, source=usable_rows(frame, dataset.roles, loaded.where)[0])
    return TableDataset(**vars(dataset), table=table, baseline=baseline)


def _columns_as(formats: Mapping[str, ColumnFormat], loaded: Loaded, table: Table) -> dict[str, Column]:
    """The table is read again only for those that are not loaded in that very format."""
    held = {format: loaded.frame[name] for name, format in loaded.formats.items()}
    columns = {key: held[format] for key, format in formats.items() if format in held}
    rest = {key: format for key, format in formats.items() if key not in columns}
    return {**columns, **table.read(rest).frame.columns} if rest else columns


def _baseline(job: Job, table: Table, dataset: Dataset) -> Baseline:
    name = (job.config.baseline and job.config.baseline.model) or ""
    model = load(job.path("baseline", "model")).predictor if name else None
    return open_baseline(
        table, dataset.roles, dataset.formats, job.options.family(), dataset.roles.baseline, model, name
    )


def dataset_of(selection: ChosenColumns, loaded: Loaded, name: str = "X") -> Dataset:
    """For columns in memory: those of a file, or a class's X and y."""
    refuse_extremes(loaded.frame.columns, loaded.where)
    roles = selection.roles(loaded.formats)
    loaded.refuse_unclear([roles.target, *roles.sensitive])
    frame, dropped = usable_rows(loaded.frame, roles, loaded.where, *selection.job.families)
    dataset = Dataset(frame, roles, loaded.formats, loaded.notes)
    return _completed(dataset, selection.job, name, dropped, _classes_in(frame, roles))


def _out_of_core(selection: ChosenColumns, table: Table) -> Dataset:
    formats, notes = table.learn_formats(selection.wants)
    roles = selection.roles(formats)
    files = FileSource(table.parts() or (), formats, roles)
    source, dropped, classes = files.screened(selection.job.families)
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
        favourable = positive_class(given, classes, dataset.formats[roles.target])
        classes, decision = _decision(job, classes, dataset.formats[roles.target])
        roles, dataset = replace(roles, classes=classes, positive=favourable), replace(dataset, decision=decision)
    notes = (*job.idle_settings(), *dataset.notes, *dropped_notes(dropped), *_clock_notes(dataset))
    return replace(dataset, roles=roles, notes=notes)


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
        return f"{job.estimator.name} needs all rows in memory. Train on a sample, or use an additive model on Parquet."
    uses = {"by": config.by, "calibrate": config.calibrate, "inference": config.inference}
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

    def sample(self, size: int, seed: int) -> Frame:
        """About `size` rows at random, in their order."""
        share = size / self.rows

        def draw(frame: Frame) -> Frame:
            # Batches of one length must not all give up the same positions.
            batch = zlib.crc32(b"".join(frame[name].values[:64].tobytes() for name in frame.columns))
            return frame.take(np.flatnonzero(np.random.default_rng([seed, batch]).random(frame.rows) < share))

        return Frame.stacked(list(self.map(draw)))

    def screened(self, families: Sequence[Family]) -> tuple["FileSource", Counter[str], set[str]]:
        """A first pass: this source with its rows counted, the rows that it drops, and the target's classes."""
        roles = self.roles
        counts = self._each_batch(
            lambda frame, dropped: (frame.rows, dropped, _classes_in(frame, roles)), families=families
        )
        rows, dropped, classes = zip(*counts, strict=True)
        return replace(self, rows=sum(rows)), sum(dropped, Counter()), set().union(*classes)

    def _each_batch(self, function: Callable[[Frame, Counter[str]], T], families: Sequence[Family] = ()) -> Iterator[T]:
        """The values are checked only where `families` are given, since once is enough."""
        roles, done, total = self.roles, 0, sum(part.rows for part in self.parts)

        def work(batch: Batch) -> tuple[int, T]:
            if families:
                refuse_extremes(batch.frame.columns, batch.where)
            return batch.frame.rows, function(*usable_rows(batch.frame, roles, batch.where, *families))

        for rows, result in map_batches(work, self.parts, self.formats):
            report_progress("Passing over the data", done := done + rows, total)
            yield result
