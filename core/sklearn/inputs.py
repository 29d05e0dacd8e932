"""X, y and the row weights, as scikit-learn's users pass them, as typed columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d

from linfit.io.formats import ColumnFormat, ReadOptions, Want, name_key
from linfit.io.learning import Loaded
from linfit.io.levels import tidy, trim
from linfit.io.table import Table, open_table
from linfit.io.typed import in_memory, is_data_frame
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError
from linfit.models.base.frame import Column, Frame, column_summaries, frame_of_matrix
from linfit.models.base.options import level_of


class Inputs:
    """One X. Columns of finite numbers are used where they lie; all others go through the commands' reader.

    A data frame is matched by name, unless `fit` had an array. Otherwise columns go by position, as in scikit-learn.
    """

    names: tuple[str, ...]
    _data: Any  # a pandas data frame, an Arrow table or a matrix of floats

    @classmethod
    def at_fit(cls, estimator: Any, X: Any, has_levels: bool = False) -> "Inputs":
        """Sets the estimator's `n_features_in_` and `feature_names_in_`. With `has_levels` an array may hold text."""
        inputs = cls(estimator, X, has_levels)
        vars(estimator).pop("feature_names_in_", None)
        if inputs.by_name and all(isinstance(name, str) for name in inputs._headings):
            estimator.feature_names_in_ = np.array(inputs._headings, dtype=object)
        estimator.n_features_in_ = len(inputs.names)
        estimator._input_names, estimator._by_name, estimator._has_levels = inputs.names, inputs.by_name, has_levels
        return inputs

    @classmethod
    def at_predict(cls, estimator: Any, X: Any) -> "Inputs":
        if estimator._by_name and is_data_frame(X):
            return cls(estimator, X)
        return cls(estimator, X, estimator._by_name or estimator._has_levels, estimator._input_names)

    def __init__(self, estimator: Any, X: Any, any_type: bool = False, names: Sequence[str] | None = None) -> None:
        self._estimator = estimator
        X = in_memory(X) if is_data_frame(X) else X
        self.by_name = names is None and is_data_frame(X) and X.shape[1] > 0
        if self.by_name:
            self._headings = X.column_names if isinstance(X, pa.Table) else X.columns.tolist()
            self._data, self.names = X, tuple(trim(str(name)) for name in self._headings)
            return
        if any_type and isinstance(X, list):
            X = np.array(X, dtype=object)  # or one text would turn every cell into text
        dtype = None if any_type else np.float64
        cells = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=estimator, input_name="X")
        self.names = tuple(names or (f"x{j}" for j in range(cells.shape[1])))
        if cells.shape[1] != len(self.names):
            raise DataError(
                f"X has {cells.shape[1]} features, but {type(estimator).__name__} is expecting "
                f"{len(self.names)} features as input."
            )
        self._data = pd.DataFrame(cells, columns=self.names, copy=False).infer_objects() if any_type else cells

    @property
    def rows(self) -> int:
        return len(self._data)

    @property
    def is_array(self) -> bool:
        return isinstance(self._data, np.ndarray)

    def learn(self, wants: Mapping[str, Want]) -> Loaded:
        """As `Table.learn`."""
        numeric = [name for name, want in wants.items() if want not in ("categorical", "as_typed")]
        plain = self._numbers(numeric, summarised=True)
        formats = {
            name: ColumnFormat(name, "number", takes_booleans=False) for name in numeric if name in plain.columns
        }
        if not (others := {name: want for name, want in wants.items() if name not in formats}):
            return Loaded(plain, formats, (), place_in_X, {})
        read = self._table.learn(others)
        formats, columns = formats | read.formats, {**plain.columns, **read.frame.columns}
        formats = {name: formats[name] for name in self.names if name in formats}
        frame = Frame({name: columns[name] for name in formats}, self.rows)
        # Notes are not printed in Python, so a column that is passed and not used is worth a warning.
        left_out = tuple(f"Column {name!r} {reason}" for name, reason in read.left_out.items())
        notes = tuple(replace(note, warning=True) if note.text.startswith(left_out) else note for note in read.notes)
        return Loaded(frame, formats, notes, place_in_X, read.left_out)

    def read(self, formats: Mapping[str, ColumnFormat]) -> Frame:
        """As `Table.read`."""
        numeric = [name for name, format in formats.items() if format.kind == "number" and not format.unit]
        plain = self._numbers(numeric)
        done = plain.columns.keys() & numeric
        if not (others := {name: format for name, format in formats.items() if name not in done}):
            return plain
        return Frame({**plain.columns, **self._table.read(others).frame.columns}, self.rows)

    @cached_property
    def _table(self) -> Table:
        data = pd.DataFrame(self._data, columns=self.names, copy=False) if self.is_array else self._data
        return open_table(data, ReadOptions(), wanted=())

    def _numbers(self, wanted: Sequence[str], summarised: bool = False) -> Frame:
        """Those of the wanted columns that hold finite numbers and so need no reading."""
        data, positions = self._data, {name: j for j, name in enumerate(self.names)}
        if len(positions) < len(self.names) or not self.rows:
            return Frame({}, self.rows)
        is_plain = [True] * len(self.names) if self.is_array else _plain_columns(data)
        wanted = [name for name in wanted if name in positions and is_plain[positions[name]]]
        # Columns that are not wanted ride along in a matrix, since to leave them out would take a copy.
        if all(is_plain) and (self.is_array or len(wanted) > len(self.names) / 2):
            matrix = _as_matrix(data)
            summaries = column_summaries(matrix) if summarised else None
            with np.errstate(all="ignore"):
                is_finite = np.isfinite(matrix.sum() if summaries is None else summaries[:, :2]).all()
            if is_finite:
                return frame_of_matrix(matrix, self.names, summaries)
            if self.is_array:
                allow_nan = self._estimator.__sklearn_tags__().input_tags.allow_nan
                estimator_name = type(self._estimator).__name__
                assert_all_finite(matrix, allow_nan=allow_nan, estimator_name=estimator_name, input_name="X")
        vectors = _vectors(data) if wanted else ()
        columns = {name: _as_floats(vectors[positions[name]]) for name in wanted}
        finite = {name: Column("number", values) for name, values in columns.items() if _is_readable(values)}
        return Frame(finite, self.rows)


def place_in_X(row: int) -> str:
    return f"X, at position {row}"


def _plain_columns(frame: Any) -> list[bool]:
    """Float32 is not plain: the reader takes its 0.1 as 0.1."""
    if isinstance(frame, pa.Table):
        return [pa.types.is_integer(kind) or kind == pa.float64() for kind in frame.schema.types]
    return [isinstance(kind, np.dtype) and (kind.kind in "iu" or kind == np.float64) for kind in frame.dtypes.values]


def _as_matrix(data: Any) -> FloatArray:
    if isinstance(data, pa.Table):
        return np.array([cells.to_numpy() for cells in data.columns], dtype=np.float64).T
    return data if isinstance(data, np.ndarray) else data.to_numpy(np.float64)


def _vectors(data: Any) -> Sequence[Any]:
    if isinstance(data, np.ndarray):
        return list(data.T)
    return data.columns if isinstance(data, pa.Table) else [series for _, series in data.items()]


def _as_floats(vector: Any) -> FloatArray:
    return vector if isinstance(vector, np.ndarray) else np.ascontiguousarray(vector.to_numpy(), np.float64)


def _is_readable(values: FloatArray) -> bool:
    """The reader has the words for a column that is empty or holds an infinity."""
    return not np.isinf(values).any() and not (np.isnan(values[0]) and np.isnan(values).all())


def own_name(values: Any, default: str, taken: Iterable[str]) -> str:
    """What the model calls y or the weights: the series' name if it has one, and no name that is `taken`."""
    name, keys = getattr(values, "name", None), set(map(name_key, taken))
    if is_data_frame(values):
        name = next(iter(getattr(values, "column_names", None) or values.columns), None)
    name = trim(name) if isinstance(name, str) else ""
    if name and name_key(name) not in keys:
        return name
    while default in keys:
        default += "_"
    return default


def _one_per_row(values: Any, rows: int, name: str) -> np.ndarray:
    vector = np.asarray(values)
    if vector.ndim != 1:
        vector = column_or_1d(vector, warn=True)
    if len(vector) != rows:
        raise DataError(f"X and {name} have inconsistent numbers of samples: {rows} and {len(vector)}.")
    return vector


def number_column(values: Any, rows: int, name: str = "y") -> Column:
    vector = _one_per_row(values, rows, name)
    # check_array words the errors as scikit-learn's users know them.
    if vector.dtype.kind not in "fiub" or not rows or not np.isfinite(vector).all():
        vector = check_array(vector, dtype=np.float64, ensure_2d=False, input_name=name)
    return Column("number", np.ascontiguousarray(vector, dtype=np.float64))


def weight_column(sample_weight: Any, rows: int) -> Column:
    weights = np.asarray(sample_weight)
    column = number_column(np.full(rows, weights) if weights.ndim == 0 else weights, rows, "sample_weight")
    if column.values.min() < 0 or not column.values.any():
        raise DataError("sample_weight must not be negative, and must contain at least one non-zero weight.")
    return column


def class_column(y: Any, rows: int) -> tuple[np.ndarray, Column]:
    """The sorted labels, and a column whose levels spell them, in that order, as a file would."""
    codes, labels = pd.factorize(_one_per_row(y, rows, "y"), sort=True)
    if not rows or codes.min() < 0:
        raise DataError("Input y is empty or contains NaN. Leave out the rows that have no label.")
    if labels.dtype.kind not in "iubU" and not isinstance(labels[0], str):
        check_classification_targets(check_array(labels, dtype=None, ensure_2d=False, input_name="y"))
    typed = tuple(map(level_of, labels))
    levels = tuple(map(tidy, typed))
    return labels, Column("categorical", codes.astype(np.int32), levels if len(set(levels)) == len(typed) else typed)
