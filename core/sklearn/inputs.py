"""Python's arrays and data frames as typed columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d

from linfit.io.formats import ColumnFormat, ReadOptions
from linfit.io.table import open_table
from linfit.models.base.arrays import IntArray
from linfit.models.base.errors import DataError
from linfit.models.base.frame import LARGEST, Column, Frame, frame_of_matrix, is_moderate, largest_size, refuse_extremes


@dataclass(frozen=True)
class Inputs:
    """How the X of `fit` was read, so that later ones are read alike.

    A data frame is matched by name if `fit` had one too. Otherwise columns go by position, as in scikit-learn.
    """

    names: tuple[str, ...]
    formats: dict[str, ColumnFormat] | None  # None if `fit` had an array
    allow_nan: bool

    @classmethod
    def learn(cls, estimator: Any, X: Any, allow_nan: bool) -> tuple["Inputs", Frame]:
        """Also sets the estimator's `n_features_in_` and `feature_names_in_`."""
        vars(estimator).pop("feature_names_in_", None)
        if isinstance(X, pd.DataFrame) and all(X.shape):
            table = open_table(X, ReadOptions(), wanted=())
            frame = _plain_frame(X, table.names, allow_nan)
            formats = {name: ColumnFormat(name, "number") for name in table.names}
            if others := [name for name in table.names if name not in frame.columns]:
                loaded = table.learn(dict.fromkeys(others, "feature"))
                refuse_extremes(loaded.frame.columns, loaded.where)
                formats, columns = formats | loaded.formats, {**frame.columns, **loaded.frame.columns}
                frame = Frame({name: columns[name] for name in table.names}, len(X))
            inputs = cls(table.names, formats, allow_nan)
            given = np.asarray(X.columns, dtype=object)
            if all(isinstance(name, str) for name in given):
                estimator.feature_names_in_ = given
        else:
            matrix = _matrix(estimator, X, allow_nan, fitting=True)
            inputs = cls(tuple(f"x{j}" for j in range(matrix.shape[1])), None, allow_nan)
            frame = _of_matrix(matrix, inputs.names, allow_nan)
        estimator.n_features_in_ = len(inputs.names)
        return inputs, frame

    def read(self, estimator: Any, X: Any, needed: Sequence[str]) -> Frame:
        if self.formats is None:
            matrix = self._of_same_width(estimator, _matrix(estimator, X, self.allow_nan))
            return _of_matrix(matrix, self.names, self.allow_nan)
        if not isinstance(X, pd.DataFrame):
            cells = self._of_same_width(estimator, check_array(X, dtype=None, ensure_all_finite=False))
            X = pd.DataFrame(cells, columns=self.names).infer_objects()
        plain = _plain_frame(X, self.names, self.allow_nan) if tuple(X.columns) == self.names else Frame({}, len(X))
        formats = {name: self.formats[name] for name in needed}
        others = {name: found for name, found in formats.items() if name not in plain.columns or found.kind != "number"}
        if not others:
            return plain
        return Frame({**plain.columns, **open_table(X, ReadOptions(), list(others)).read(others).frame.columns}, len(X))

    def _of_same_width(self, estimator: Any, matrix: np.ndarray) -> np.ndarray:
        if matrix.shape[1] != len(self.names):
            raise DataError(
                f"X has {matrix.shape[1]} features, but {type(estimator).__name__} is expecting "
                f"{len(self.names)} features as input."
            )
        return matrix


def _of_matrix(matrix: np.ndarray, names: Sequence[str], allow_nan: bool) -> Frame:
    frame = frame_of_matrix(matrix, names)
    return Frame(frame.columns, frame.rows) if allow_nan else frame


def _plain_frame(X: pd.DataFrame, names: Sequence[str], allow_nan: bool) -> Frame:
    """The columns that hold ordinary numbers, and so need no reading. They are seldom copied."""
    if len(set(names)) != X.shape[1]:
        return Frame({}, len(X))
    is_plain = [isinstance(kind, np.dtype) and (kind.kind in "iu" or kind == np.float64) for kind in X.dtypes.values]
    if all(is_plain) and is_moderate(matrix := X.to_numpy(np.float64)):
        return _of_matrix(matrix, names, allow_nan)
    columns = {}
    for name, (_, series) in compress(zip(names, X.items(), strict=True), is_plain):
        values = np.ascontiguousarray(series.to_numpy(np.float64))
        if 1 / LARGEST <= largest_size(values) <= LARGEST:
            columns[name] = Column("number", values)
    return Frame(columns, len(X))


def _matrix(estimator: Any, X: Any, allow_nan: bool, fitting: bool = False) -> np.ndarray:
    matrix = check_array(X, dtype=np.float64, ensure_all_finite=False, estimator=estimator, input_name="X")
    if not is_moderate(matrix):
        assert_all_finite(matrix, allow_nan=allow_nan, estimator_name=type(estimator).__name__, input_name="X")
        if fitting:
            refuse_extremes({f"x{j}": Column("number", values) for j, values in enumerate(matrix.T)}, "Row {}".format)
    return matrix


def _one_per_row(values: Any, rows: int, name: str) -> np.ndarray:
    vector = np.asarray(values)
    if vector.ndim != 1:
        vector = column_or_1d(vector, warn=True)
    if len(vector) != rows:
        raise DataError(f"X and {name} have inconsistent numbers of samples: {rows} and {len(vector)}.")
    return vector


def number_column(values: Any, rows: int, name: str = "y") -> Column:
    vector = _one_per_row(values, rows, name)
    # check_array words the errors as scikit-learn's users know them, but costs more than a small fit.
    if vector.dtype.kind not in "fiub" or not is_moderate(vector.astype(np.float64, copy=False)[:, None]):
        vector = check_array(vector, dtype=np.float64, ensure_2d=False, input_name=name)
        refuse_extremes({name: Column("number", vector)}, "Row {}".format)
    return Column("number", np.ascontiguousarray(vector, dtype=np.float64))


def weight_column(sample_weight: Any, rows: int) -> Column:
    weights = np.asarray(sample_weight)
    column = number_column(np.full(rows, weights) if weights.ndim == 0 else weights, rows, "sample_weight")
    if column.values.min() < 0 or not column.values.any():
        raise DataError("sample_weight must not be negative, and must contain at least one non-zero weight.")
    return column


def class_column(y: Any, rows: int) -> tuple[np.ndarray, IntArray]:
    """The sorted classes, and each row's position among them."""
    labels = _one_per_row(y, rows, "y")
    codes, classes = pd.factorize(labels, sort=True)
    if codes.min() < 0:
        raise DataError("Input y contains NaN. Leave out the rows that have no label.")
    if classes.dtype.kind not in "iubU" and not isinstance(classes[0], str):
        check_classification_targets(check_array(classes, dtype=None, ensure_2d=False, input_name="y"))
    if len(classes) < 2:
        raise DataError("y holds only one class, and a classifier needs at least two.")
    return classes, codes.astype(np.int32)
