"""A design matrix that is never copied to add an intercept, and keeps wide indicator columns sparse."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from linfit.models.solvers.arrays import FloatArray


@dataclass(frozen=True)
class Matrix:
    """The columns [1 if intercept | dense | sparse]. `dense` may be the user's own array: never write to it."""

    dense: FloatArray
    intercept: bool = False
    sparse: Any = None  # a scipy.sparse.csr_array
    _remembered: dict[bytes, FloatArray] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def dense_columns(self) -> slice:
        return slice(int(self.intercept), self.intercept + self.dense.shape[1])

    @property
    def width(self) -> int:
        return self.dense_columns.stop + (0 if self.sparse is None else self.sparse.shape[1])

    @property
    def is_plain(self) -> bool:
        return not self.intercept and self.sparse is None

    def times(self, coef: FloatArray) -> FloatArray:
        """X·coef, for a vector or a matrix of coefficients."""
        if self.is_plain:
            return self.dense @ coef
        product = self.dense @ coef[self.dense_columns]
        if self.intercept:
            product += coef[0]
        if self.sparse is not None:
            product += self.sparse @ coef[self.dense_columns.stop :]
        return product

    def transposed_times(self, values: FloatArray) -> FloatArray:
        """Xᵀ·values, for a vector or a matrix with one row per row of X."""
        if self.is_plain:
            return self.dense.T @ values
        parts = [values.sum(axis=0, keepdims=True)] if self.intercept else []
        parts.append(self.dense.T @ values)
        if self.sparse is not None:
            parts.append(self.sparse.T @ values)
        return np.concatenate(parts)

    def gram(self, weights: FloatArray | None = None) -> FloatArray:
        """Xᵀ·diag(weights)·X, for weights ≥ 0."""
        root = np.ones(len(self)) if weights is None else np.sqrt(weights)
        # SciPy would copy columns that are not stored row by row.
        order: Literal["K", "C"] = "K" if self.sparse is None else "C"
        scaled = self.dense if weights is None else np.multiply(self.dense, root[:, None], order=order)
        if self.is_plain:
            return scaled.T @ scaled
        gram = np.empty((self.width, self.width))
        dense, sparse = self.dense_columns, slice(self.dense_columns.stop, None)
        gram[dense, dense] = scaled.T @ scaled
        if self.sparse is not None:
            scaled_sparse = self.sparse.multiply(root[:, None]).tocsr()
            gram[sparse, sparse] = (scaled_sparse.T @ scaled_sparse).toarray()
            gram[sparse, dense] = scaled_sparse.T @ scaled
            gram[dense, sparse] = gram[sparse, dense].T
        if self.intercept:
            gram[0] = gram[:, 0] = self.transposed_times(root if weights is None else weights)
        return gram

    def squares(self) -> FloatArray:
        """The diagonal of XᵀX."""
        parts = [np.full(int(self.intercept), float(len(self))), np.einsum("ij,ij->j", self.dense, self.dense)]
        return np.concatenate(parts if self.sparse is None else [*parts, self.sparse.sum(axis=0)])

    def squares_times(self, factors: FloatArray) -> FloatArray:
        """X²·factors, squared cell by cell. Never write to it: a block that stays in memory keeps its last result."""
        key = factors.tobytes()
        if (product := self._remembered.get(key)) is None:
            product = Matrix(np.square(self.dense), self.intercept, self.sparse).times(factors)
            # Beside very few columns it would be much to hold, and is quick to work out again.
            if self.width > 4:
                self._remembered.clear()
                self._remembered[key] = product
        return product

    def absolute(self) -> "Matrix":
        return Matrix(np.abs(self.dense), self.intercept, self.sparse)

    def compact(self) -> "Matrix":
        """The same columns, stored one after another with the intercept written out, for many products."""
        if not self.intercept:
            return Matrix(np.asfortranarray(self.dense), False, self.sparse)
        dense = np.empty((len(self), self.dense_columns.stop), order="F")
        dense[:, 0], dense[:, 1:] = 1.0, self.dense
        return Matrix(dense, False, self.sparse)

    def take(self, rows: Any) -> "Matrix":
        return Matrix(self.dense[rows], self.intercept, None if self.sparse is None else self.sparse[rows])

    def to_array(self) -> FloatArray:
        parts = [np.ones((len(self), int(self.intercept))), self.dense]
        return np.hstack(parts if self.sparse is None else [*parts, self.sparse.toarray()])


def stack_matrices(matrices: Sequence[Matrix]) -> Matrix:
    sparse = None
    if matrices[0].sparse is not None:
        from scipy.sparse import vstack

        sparse = vstack([matrix.sparse for matrix in matrices], format="csr")
    return Matrix(np.concatenate([matrix.dense for matrix in matrices]), matrices[0].intercept, sparse)
