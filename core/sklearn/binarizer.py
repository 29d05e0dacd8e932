"""AIX360's FeatureBinarizer, and reading its 0/1 columns back into one column for each feature.

A number comes back as the cut point just above it, which passes and fails the same conditions. So the rule search works
as it does on raw data, and its rules are in the original features' terms.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from linfit.io.formats import ColumnFormat, ReadOptions, Want
from linfit.io.learning import Loaded
from linfit.io.table import open_table
from linfit.io.typed import in_memory, is_data_frame
from linfit.model.roles import column_names
from linfit.models.base.arrays import BoolArray
from linfit.models.base.cuts import cut_points
from linfit.models.base.dates import MICROSECONDS_PER_DAY, date_text, microseconds_of
from linfit.models.base.encoder import Feature
from linfit.models.base.errors import ConfigError, DataError, listed
from linfit.models.base.frame import MISSING, Column, Frame, Kind, refuse_extremes
from linfit.models.base.options import Option, build, fields_of, level_of
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Condition, Fit, Op, Term, value_text
from linfit.models.rules.estimators import LINEAR_RULES
from linfit.sklearn.inputs import Inputs, place_in_X

_OPPOSITES: dict[Op, Op] = {"<=": ">", "==": "!=", "is missing": "is not missing"}
LEVELS = ("feature", "operation", "value")
# The level of rows that have none of those listed.
OTHER = "(other)"
# Follows the name of a column of Xstd, to keep it apart from the feature that it was made from.
STANDARDISED = " (standardised)"

Heading = tuple[Any, Any, Any]
_POSITIVE = {"<=": "<=", ">": "<=", "==": "==", "!=": "==", "is missing": "is missing", "is not missing": "is missing"}


@dataclass(frozen=True, kw_only=True)
class _Options:
    colCateg: Annotated[tuple[int | str, ...] | None, Option("Numeric columns to treat as categorical.")]
    numThresh: Annotated[int, fields_of(LINEAR_RULES.options)["numThresh"].option]
    negations: Annotated[bool, Option("Add the opposite of each condition.")]
    returnOrd: Annotated[bool, Option("Also return the standardised numeric columns.")]
    threshStr: Annotated[bool, Option("Write cut points as text in the column headings.")]


class FeatureBinarizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns a table into 0/1 columns headed (feature, operation, value), at the rule models' own cut points.

    Text, the columns in `colCateg` and numeric columns with just two values are categorical. `negations` adds the
    opposite of each condition. With `returnOrd`, `transform` returns a pair, whose second frame holds the other
    numeric columns standardised, with 0 for a missing value. `threshStr` writes cut points as text.
    """

    def __init__(
        self,
        colCateg: Any = (),
        numThresh: int = 9,
        negations: bool = False,
        returnOrd: bool = False,
        *,
        threshStr: bool = False,
    ) -> None:
        self.colCateg = colCateg
        self.numThresh = numThresh
        self.negations = negations
        self.returnOrd = returnOrd
        self.threshStr = threshStr

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        options = build(_Options, self.get_params())
        inputs = Inputs.at_fit(self, X, has_levels=bool(options.colCateg))
        wants: dict[str, Want] = dict.fromkeys(inputs.names, "feature")
        wants |= dict.fromkeys(column_names("colCateg", options.colCateg or (), inputs.names), "as_typed")
        loaded = inputs.learn(wants)
        refuse_extremes(loaded.frame.columns, loaded.where)
        frame, self._formats = loaded.frame, loaded.formats
        if flags := [name for name, c in frame.columns.items() if c.kind == "number" and _has_two_values(c.values)]:
            loaded = inputs.learn(dict.fromkeys(flags, "categorical"))
            frame, self._formats = (
                Frame({**frame.columns, **loaded.frame.columns}, frame.rows),
                self._formats | loaded.formats,
            )
        self.kinds_ = {name: column.kind for name, column in frame.columns.items()}
        encoder = LINEAR_RULES.encoder(frame, self.kinds_)
        self.fill_, features = encoder.fill, encoder.features.values()
        self.conditions_ = [test for feature in features for test in _conditions(feature, frame, options)]
        numbers = {name: column.values for name, column in frame.columns.items() if column.kind != "categorical"}
        spreads = {name: float(np.nanstd(values)) for name, values in numbers.items() if not np.isnan(values).all()}
        self.scales_ = {name: spread for name, spread in spreads.items() if spread > 0}
        self.means_ = {name: float(np.nanmean(numbers[name])) for name in self.scales_}
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self, "conditions_")
        frame = Inputs.at_predict(self, X).read(self._formats)
        evaluator, index = Evaluator(frame, self.fill_), X.index if isinstance(X, pd.DataFrame) else None
        cells = np.empty((len(self.conditions_), frame.rows), dtype=int)
        for row, condition in zip(cells, self.conditions_, strict=True):
            row[:] = evaluator.holds([condition])
        headings = [_heading_of(test, self.kinds_[test.column], self.threshStr) for test in self.conditions_]
        binary = pd.DataFrame(cells.T, index, pd.MultiIndex.from_tuples(headings, names=LEVELS), copy=False)
        if not self.returnOrd:
            return binary
        standard = {name: (evaluator.numbers(name) - mean) / self.scales_[name] for name, mean in self.means_.items()}
        return binary, pd.DataFrame(standard, index=binary.index).fillna(0.0)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        X = in_memory(X) if is_data_frame(X) else X  # a stream can be read only once
        return self.fit(X).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """The output is always in pandas, whose headings can have three levels."""
        if transform not in (None, "default", "pandas"):
            raise ConfigError(f"FeatureBinarizer's headings have three levels, so its output cannot be {transform!r}.")
        return self


def _has_two_values(values: np.ndarray) -> bool:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return bool(low < high and not ((values > low) & (values < high)).any())


def _conditions(feature: Feature, frame: Frame, options: _Options) -> list[Condition]:
    name = feature.name
    if feature.kind != "categorical":
        cuts = cut_points(frame[name].values, options.numThresh, kind=feature.kind)
        tests = [Condition(name, "<=", cut) for cut in cuts]
    else:
        tests = [Condition(name, "==", level) for level in sorted(feature.levels)]
    opposites = [Condition(name, _OPPOSITES[test.op], test.value) for test in tests]
    if len(feature.levels) == 2:
        tests, opposites = tests[1:], tests[:1]
    if feature.has_missing:
        tests, opposites = [*tests, Condition(name, "is missing")], [*opposites, Condition(name, "is not missing")]
    return tests + opposites if options.negations else tests


def _heading_of(condition: Condition, kind: Kind, as_text: bool) -> Heading:
    value: Any = condition.value
    if as_text or not isinstance(value, float):
        value = value_text(value, kind)
    elif kind == "date":
        value = pd.Timestamp(date_text(value))
    return condition.column, condition.op, value


def is_binarized(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and X.columns.nlevels == len(LEVELS)


@dataclass(frozen=True)
class _Feature:
    """The positions of one feature's 0/1 columns. Each comes with whether 1 means that its test fails."""

    kind: Kind
    tests: dict[Any, tuple[int, bool]]  # `<=` each cut point in rising order, or `==` each level
    missing: tuple[int, bool] | None

    def column(self, cells: BoolArray) -> Column:
        def holds(position: int, opposite: bool) -> BoolArray:
            return cells[position] ^ opposite

        # The first test that holds, or else one past the last.
        places = np.full(cells.shape[1], len(self.tests), dtype=np.int32)
        for place, test in reversed(list(enumerate(self.tests.values()))):
            places[holds(*test)] = place
        if self.missing is not None:
            places[holds(*self.missing)] = MISSING
        if self.kind == "categorical":
            return Column("categorical", places, (*self.tests, OTHER))
        top = max(self.tests)
        return Column(self.kind, np.array([*self.tests, top + max(1.0, abs(top) * 1e-9), np.nan])[places])

    def restated(self, condition: Condition) -> Condition:
        """The same condition, as a heading has it."""
        values = list(self.tests)
        if condition.op in ("<=", ">"):
            return condition._replace(value=values[bisect_right(values, float(condition.value or 0)) - 1])
        if condition.value == OTHER and len(values) == 1:
            return Condition(condition.column, "!=" if condition.op == "==" else "==", values[0])
        return condition


@dataclass(frozen=True)
class Binarized:
    """The columns that `fit` was given."""

    headings: pd.MultiIndex
    features: dict[str, _Feature]
    standardised: tuple[Any, ...]  # the columns of Xstd

    @classmethod
    def learn(cls, X: pd.DataFrame, Xstd: Any) -> "Binarized":
        if not X.columns.is_unique:
            raise DataError(f"X has the column {X.columns[X.columns.duplicated()][0]} twice. Drop one.")
        by_feature: dict[str, list[tuple[int, Heading]]] = {}
        for position, heading in enumerate(X.columns):
            by_feature.setdefault(str(heading[0]), []).append((position, heading))
        features = {name: _feature(headings) for name, headings in by_feature.items()}
        return cls(X.columns, features, () if Xstd is None else tuple(_as_table(Xstd).columns))

    @property
    def linear_names(self) -> list[str]:
        return [f"{name}{STANDARDISED}" for name in self.standardised]

    @property
    def most_cuts(self) -> int:
        return max(
            (len(feature.tests) for feature in self.features.values() if feature.kind != "categorical"), default=1
        )

    def frame(self, X: Any, Xstd: Any) -> Frame:
        """With no Xstd, the frame lacks its columns."""
        if not is_binarized(X):
            raise DataError("The model was fitted on FeatureBinarizer's output. Pass X through the same binarizer.")
        cells = _selected(X, self.headings, "X").to_numpy().T
        ones = np.ascontiguousarray(cells == 1)
        if not (valid := ones | (cells == 0)).all():
            raise DataError(f"Column {self.headings[valid.all(axis=1).argmin()]} of X must hold only 0 and 1.")
        columns = {name: feature.column(ones) for name, feature in self.features.items()}
        if Xstd is not None and self.standardised:
            numbers = check_array(_selected(_as_table(Xstd), self.standardised, "Xstd"), dtype=float, input_name="Xstd")
            if len(numbers) != len(X):
                raise DataError(f"X and Xstd have inconsistent numbers of samples: {len(X)} and {len(numbers)}.")
            columns |= {name: Column("number", row) for name, row in zip(self.linear_names, numbers.T, strict=True)}
        return Frame(columns, len(X))

    def original_frame(self, Xorig: Any) -> Frame:
        """The raw data that the columns were made from, with its levels as the headings list them."""
        wants: dict[str, Want] = {
            name: "as_typed" if feature.kind == "categorical" else "feature" for name, feature in self.features.items()
        }
        table = open_table(Xorig if is_data_frame(Xorig) else _as_table(Xorig), ReadOptions(), wanted=list(wants))
        frame = table.learn(wants).frame
        columns = dict(frame.columns)
        for name, feature in self.features.items():
            if feature.kind == "categorical" and len(feature.tests) > 1:
                codes = columns[name].positions_in(list(feature.tests), other=len(feature.tests))
                columns[name] = Column("categorical", codes, (*feature.tests, OTHER))
        return Frame(columns, frame.rows)

    def restated(self, fit: Fit) -> Fit:
        """The fit with the binarizer's cut points in place of those that the search put between them."""

        def term(found: Term) -> Term:
            tests = tuple(self.features[test.column].restated(test) for test in found.conditions)
            return replace(found, conditions=tests)

        return replace(fit, outputs=tuple(replace(out, terms=tuple(map(term, out.terms))) for out in fit.outputs))


class BinarizedInputs:
    """What `fit` asks of `Inputs`, for columns that `Binarized.frame` has read already."""

    is_array = False

    def __init__(self, frame: Frame) -> None:
        self._frame, self.names, self.rows = frame, tuple(frame.columns), frame.rows

    def learn(self, wants: Mapping[str, Want]) -> Loaded:
        formats = {name: ColumnFormat(name, c.kind, True, c.levels) for name, c in self._frame.columns.items()}
        return Loaded(self._frame, formats, (), place_in_X, {})


def _feature(headings: Sequence[tuple[int, Heading]]) -> _Feature:
    cuts = [value for _, (_, op, value) in headings if op in ("<=", ">")]
    kind: Kind = "categorical" if not cuts else "date" if _is_date(cuts[0]) else "number"
    tests: dict[Any, tuple[int, bool]] = {}
    missing = None
    for position, heading in headings:
        _, op, value = heading
        # AIX360 heads a number's missing values `== NaN`.
        if _POSITIVE.get(op) == "is missing" or (cuts and op in ("==", "!=") and str(value).lower() == "nan"):
            missing = position, _POSITIVE[op] != op
        elif _POSITIVE.get(op) == ("<=" if cuts else "=="):
            tests[_tested_value(value, kind)] = position, _POSITIVE[op] != op
        else:
            raise DataError(
                f"X has the column {heading}, but a feature's operations must be either <= and >, or == and !=, "
                "beside 'is missing' and 'is not missing'."
            )
    return _Feature(kind, dict(sorted(tests.items())), missing)


def _is_date(value: Any) -> bool:
    return isinstance(value, date) or (isinstance(value, str) and value.lstrip("-").count("-") == 2)


def _tested_value(value: Any, kind: Kind) -> float | str:
    if kind == "date":
        return microseconds_of(pd.Timestamp(value).to_pydatetime()) / float(MICROSECONDS_PER_DAY)
    return float(value) if kind == "number" else level_of(value)


def _as_table(X: Any) -> pd.DataFrame:
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")


def _selected(table: pd.DataFrame, columns: Any, name: str) -> pd.DataFrame:
    positions = {heading: position for position, heading in enumerate(table.columns)}
    if absent := [str(heading) for heading in columns if heading not in positions]:
        raise DataError(f"{name} lacks {listed(absent, limit=3)}. Use the binarizer that made the training columns.")
    return table.iloc[:, [positions[heading] for heading in columns]]
