"""What each column is for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from linfit.models.errors import ConfigError, suggest
from linfit.models.estimator import Options
from linfit.models.fairness import FairnessOptions
from linfit.models.frame import Kind
from linfit.tables.formats import match_name


@dataclass(frozen=True)
class Roles:
    features: Mapping[str, Kind]  # calendar parts included
    target: str
    classes: tuple[str, ...] = ()
    positive: str | None = None  # the favourable class, where it is known
    weight: str | None = None
    by: tuple[str, ...] = ()
    time: str | None = None  # orders the rows for validation and calibration
    cluster: str | None = None  # its rows are resampled together
    sensitive: Mapping[str, Kind] = field(default_factory=dict)
    calendar: Mapping[str, Sequence[str]] = field(default_factory=dict)  # feature: (date column, part)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        read = [self.calendar[name][0] if name in self.calendar else name for name in self.features]
        return tuple(dict.fromkeys([*read, *self.by]))


def sensitive_names(options: Options, features: Sequence[str], available: Sequence[str]) -> tuple[str, ...]:
    """`sensitive_cols` as names. A number is a position among `features`, unless a column is called that."""
    if not isinstance(options, FairnessOptions):
        return ()

    def resolve(column: int | str) -> str:
        if (name := match_name(str(column), available)) is not None:
            return name
        if isinstance(column, int) and -len(features) <= column < len(features):
            return features[column]
        raise ConfigError(f"sensitive_cols names {column!r}, which is not a column. {suggest(str(column), available)}")

    return tuple(dict.fromkeys(map(resolve, options.sensitive_cols or ())))


def trains_on_sensitive(options: Options) -> bool:
    return isinstance(options, FairnessOptions) and options.train_sensitive_cols
