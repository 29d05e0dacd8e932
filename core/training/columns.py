"""Which of a table's columns a config asks for, and the role of each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from linfit.config.job import Job
from linfit.io.formats import ColumnFormat, Want, match_level, match_name
from linfit.io.levels import BOOLEANS
from linfit.model.calendar import part_name
from linfit.model.roles import Roles, sensitive_names, trains_on_sensitive
from linfit.models.base.errors import DataError, listed, suggest
from linfit.models.fairness import FairnessOptions

MAX_CLASSES = 100


def named_columns(job: Job) -> list[str]:
    """Every name in the config. All must exist: a misspelt `exclude` would otherwise leave its column in."""
    config, data = job.config, job.config.data
    sensitive = job.options.sensitive_cols or () if isinstance(job.options, FairnessOptions) else ()
    names = [data.target, *(data.features or ()), *data.exclude, *data.categorical, *config.by, *sensitive]
    return [name for name in (*names, data.weight, _time(job), _cluster(job)) if isinstance(name, str)]


def _time(job: Job) -> str | None:
    return job.config.validation.time if job.config.validation else None


def _cluster(job: Job) -> str | None:
    return job.config.inference.cluster if job.config.inference else None


@dataclass(frozen=True)
class Selection:
    """The config's columns as the table spells them, before any cell is read."""

    job: Job
    wants: dict[str, Want]
    features: tuple[str, ...]
    sensitive: tuple[str, ...]
    target: str
    by: tuple[str, ...]
    weight: str | None
    time: str | None
    cluster: str | None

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
            by=self.by,
            time=self.time,
            cluster=self.cluster,
            sensitive={name: formats[name].kind for name in self.sensitive},
            calendar=calendar,
        )


def select_columns(job: Job, names: Sequence[str]) -> Selection:
    data = job.config.data

    def spelt(given: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(match_name(name, names) or name for name in given))

    def one(name: str | None) -> str | None:
        return None if name is None else spelt([name])[0]

    (target,), by, categorical = spelt([data.target]), spelt(job.config.by), spelt(data.categorical)
    weight, time, cluster = one(data.weight), one(_time(job)), one(_cluster(job))
    defaults = [name for name in names if name not in (target, weight, cluster, *by)]
    excluded = set(spelt(data.exclude))
    offered = [name for name in (spelt(data.features) if data.features else defaults) if name not in excluded]
    sensitive = sensitive_names(job.options, offered, names)
    features = [name for name in offered if name not in sensitive]
    if trains_on_sensitive(job.options):
        for name in excluded.intersection(sensitive):
            raise job.error(("data", "exclude"), f"names {name!r}, but train_sensitive_cols trains on it. Remove one.")
        features = list(dict.fromkeys([*offered, *sensitive]))

    is_classifier = job.estimator.task == "classification"
    wants: dict[str, Want] = dict.fromkeys(features, "feature" if data.features else "optional")
    wants |= {name: "feature" for name in (*sensitive, time) if name is not None}
    wants |= {name: "categorical" for name in (*by, None if cluster in wants else cluster) if name is not None}
    wants[target] = "categorical" if is_classifier else "number"
    if weight is not None:
        wants[weight] = "number"
    for name in categorical:
        if wants.get(name) == "number":
            raise job.error(("data", "categorical"), f"lists {name!r}, which must hold numbers. Remove it there.")
        if name in wants:
            wants[name] = "as_typed"
    selection = Selection(job, wants, tuple(features), sensitive, target, by, weight, time, cluster)
    _refuse_clashes(selection)
    return selection


def _refuse_clashes(chosen: Selection) -> None:
    """Some roles cannot share a column."""
    by, weight, sensitive = ("by",), ("data", "weight"), ("params", "sensitive_cols")
    time = ("validation", "time")
    named = {("data", "features"): chosen.features, by: chosen.by, sensitive: chosen.sensitive, weight: [chosen.weight]}
    named[time] = [chosen.time]
    as_levels = [name for name, want in chosen.wants.items() if want in ("categorical", "as_typed")]
    clashes = [(key, [chosen.target], "is the target, and is not known when predicting") for key in named] + [
        (by, [chosen.weight], "is the weight"),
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


def positive_class(given: str | None, classes: Sequence[str], target: ColumnFormat) -> str | None:
    """The class that `positive_target` names or, of 0/1 and false/true, the second."""
    if given is None:
        return classes[1] if tuple(map(str.casefold, classes)) in (("0", "1"), ("false", "true")) else None
    # As in Python, true is 1.
    label = match_level(given, target) or match_level(str(BOOLEANS.get(given.casefold(), given)), target)
    if label not in classes:
        raise DataError(
            f"positive_target is {given!r}, which is not a label of {target.name!r}. {suggest(given, classes)}"
        )
    return label
