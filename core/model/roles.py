"""What each column is for: roles, calendar parts, groups, and the rows that can be fitted or scored."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from linfit.io.formats import match_name
from linfit.model.calendar import with_calendar
from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.errors import ConfigError, DataError, Note, counted, listed, suggest
from linfit.models.base.families import Family
from linfit.models.base.frame import LARGEST, MISSING, Column, Frame, Kind, Where
from linfit.text import MISSING_TEXT

_EXPOSED_WEIGHT = " weight × exposure"


@dataclass(frozen=True)
class Roles:
    features: Mapping[str, Kind]  # calendar parts included
    target: str
    classes: tuple[str, ...] = ()
    positive: str | None = None  # the favourable class, where it is known
    weight: str | None = None
    exposure: str | None = None  # the target is fitted, and predicted, per unit of this
    by: tuple[str, ...] = ()
    time: str | None = None  # orders the rows for validation and calibration
    group: str | None = None  # its rows share a fold
    baseline: str | None = None  # a column of predictions to beat
    cluster: str | None = None  # its rows are resampled together
    sensitive: Mapping[str, Kind] = field(default_factory=dict)
    calendar: Mapping[str, Sequence[str]] = field(default_factory=dict)  # feature: (date column, part)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        read = [self.calendar[name][0] if name in self.calendar else name for name in self.features]
        return tuple(dict.fromkeys([*read, *self.by]))

    @property
    def per_exposure(self) -> str:
        """The words that follow the target's name where it is a rate."""
        return f" per unit of {self.exposure}" if self.exposure else ""

    @property
    def row_weight(self) -> str | None:
        """The column by which `usable_rows` count, in fits and metrics alike."""
        return _EXPOSED_WEIGHT if self.exposure else self.weight

    def weights(self, frame: Frame) -> FloatArray:
        """Of `usable_rows`."""
        column = frame.columns.get(self.row_weight) if self.row_weight else None
        return np.ones(frame.rows) if column is None else column.values


def column_names(
    option: str, given: Iterable[int | str], features: Sequence[str], available: Sequence[str] = ()
) -> tuple[str, ...]:
    """The columns that an option lists. A number is a position among `features`, unless a column is called that."""
    names = available or features

    def name_of(column: int | str) -> str:
        if (name := match_name(str(column), names)) is not None:
            return name
        if isinstance(column, int) and -len(features) <= column < len(features):
            return features[column]
        raise ConfigError(f"{option} names {column!r}, which is not a column. {suggest(str(column), names)}")

    return tuple(dict.fromkeys(map(name_of, given)))


# One level for each `by` column; None for a missing value.
GroupKey = tuple[str | None, ...]

# A smaller group gets no model of its own.
MIN_GROUP_ROWS = 30


def split_rows(frame: Frame, names: Sequence[str]) -> dict[GroupKey, IntArray]:
    """The rows of each combination of levels that occurs, in row order."""
    if not frame.rows:
        return {}
    columns = [frame[name] for name in names]
    # Narrow codes take NumPy's radix sort.
    order = np.lexsort([(c.values + 1).astype(np.min_scalar_type(len(c.levels))) for c in columns])
    changes = np.any([np.diff(column.values[order]) for column in columns], axis=0)
    bounds = [0, *(np.flatnonzero(changes) + 1).tolist(), frame.rows]
    firsts = order[bounds[:-1]]
    levels = ([None if code == MISSING else c.levels[code] for code in c.values[firsts].tolist()] for c in columns)
    return {
        key: order[start:stop] for key, (start, stop) in zip(zip(*levels, strict=True), pairwise(bounds), strict=True)
    }


def group_text(key: Sequence[str | None]) -> str:
    return ", ".join(MISSING_TEXT if level is None else level for level in key)


def usable_rows(frame: Frame, roles: Roles, where: Where, *families: Family) -> tuple[Frame, Counter[str]]:
    """The rows, with their calendar parts, and how many were dropped for each reason.

    With an exposure, the target becomes a rate and the weight is multiplied by the exposure: here and nowhere else.
    """

    def refuse(faulty: BoolArray, problem: str) -> None:
        if faulty.any():
            raise DataError(f"{where(int(faulty.argmax()))}: {problem}")

    target = frame[roles.target]
    keep = ~target.missing()
    dropped = Counter({f"no {roles.target}": int(frame.rows - keep.sum())})
    if roles.weight and roles.weight in frame.columns:
        weights = frame[roles.weight].values
        refuse(keep & ~(weights >= 0), f"the weight {roles.weight!r} is empty or negative. Write 0 to leave a row out.")
        dropped["a weight of 0"] = int((keep & (weights == 0)).sum())
        keep &= weights > 0
    if roles.exposure:
        exposures, named = frame[roles.exposure].values, f"the exposure {roles.exposure!r}"
        refuse(keep & ~(exposures >= 0), f"{named} is empty or negative. Correct the row.")
        unexposed = keep & (exposures == 0)
        refuse(unexposed & (target.values != 0), f"{named} is 0, but {roles.target!r} is not. Correct one of them.")
        dropped["an exposure of 0"] = int(unexposed.sum())
        keep &= ~unexposed
        refuse(keep & (np.abs(target.values) > LARGEST * exposures), f"{named} is too small to divide by.")
        rates = np.divide(target.values, exposures, out=np.zeros(frame.rows), where=keep)
        if roles.weight and roles.weight in frame.columns:
            exposures = exposures * frame[roles.weight].values
        frame = frame.adding({roles.target: Column("number", rates), _EXPOSED_WEIGHT: Column("number", exposures)})
    for name in (roles.time, roles.group, roles.cluster):
        if name and name in frame.columns:
            refuse(
                keep & frame[name].missing(), f"{name!r} is empty, but splitting or resampling by it needs every row's."
            )
    for family in families if target.kind == "number" else ():
        problem = f"{roles.target!r} must be {family.targets} for this loss. Correct the row, or choose another loss."
        refuse(keep & ~family.accepts(target.values), problem)
    if roles.classes:
        unknown = keep & (target.positions_in(roles.classes) < 0)
        label = target.levels[target.values[unknown.argmax()]] if unknown.any() else None
        refuse(
            unknown,
            f"{roles.target!r} is {label!r}, which training never saw. Its labels were {listed(roles.classes)}. "
            "Correct the label, or train again.",
        )
    kept = frame if keep.all() else frame.take(np.flatnonzero(keep))
    return with_calendar(kept, roles.calendar), +dropped


def dropped_notes(dropped: Counter[str]) -> list[Note]:
    return [Note(f"Dropped {counted(rows, 'row')} with {reason}.", warning=True) for reason, rows in dropped.items()]
