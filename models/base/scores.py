"""Evaluating the fitted form on rows.

Every row is computed by the same element-wise operations in the same order, with no BLAS, so its value does
not depend on the other rows or on where a chunk ends.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.frame import MISSING, Column, Frame
from linfit.models.base.links import Sums, find_link, stacked
from linfit.models.base.terms import Condition, Fill, Fit, Term
from linfit.models.base.threads import thread_map

# Rows at a time, so that masks and sums stay in cache.
_CHUNK_ROWS = 2**15


class Evaluator:
    """Evaluates terms on one frame, testing each distinct condition once."""

    def __init__(self, frame: Frame, fill: Fill) -> None:
        self._frame = frame
        self._fill = fill
        self._numbers: dict[str, FloatArray] = {}
        self._masks: dict[Condition, BoolArray] = {}

    def numbers(self, name: str) -> FloatArray:
        if name not in self._numbers:
            values = np.ascontiguousarray(self._frame[name].values)
            if name in self._fill and (missing := np.isnan(values)).any():
                values = np.where(missing, self._fill[name], values)
            self._numbers[name] = values
        return self._numbers[name]

    def holds(self, conditions: Sequence[Condition]) -> BoolArray:
        """Where all the conditions hold. The result may be shared: do not write to it."""
        if not conditions:
            return np.ones(self._frame.rows, dtype=bool)
        mask = self._mask(conditions[0])
        for condition in conditions[1:]:
            mask = mask & self._mask(condition)
        return mask

    def basis(self, term: Term) -> FloatArray | BoolArray:
        """What the term's coefficient multiplies."""
        if term.column is None:
            return self.holds(term.conditions)
        values = self.numbers(term.column)
        return np.where(self.holds(term.conditions), values, 0.0) if term.conditions else values

    def total(self, terms: Sequence[Term]) -> FloatArray:
        total = np.zeros(self._frame.rows)
        scratch = np.empty_like(total)
        others, levels = split_levels(terms)
        for term in others:
            total += np.multiply(self.basis(term), term.coefficient, out=scratch)
        for name, effects in levels.items():
            total += self.by_level(name, effects, otherwise=0.0)
        return total

    def by_level(self, name: str, values: Mapping[object, float], otherwise: float) -> np.ndarray:
        """Each row's value, by its level of a categorical column."""
        column = self._frame[name]
        lookup = np.array([values.get(level, otherwise) for level in (*column.levels, self._fill.get(name))])
        return lookup.take(column.values)

    def _mask(self, condition: Condition) -> BoolArray:
        if condition not in self._masks:
            self._masks[condition] = self._test(condition, self._frame[condition.column])
        return self._masks[condition]

    def _test(self, condition: Condition, column: Column) -> BoolArray:
        name, op, value = condition.column, condition.op, condition.value
        if op in ("is missing", "is not missing"):
            return column.missing() if op == "is missing" else ~column.missing()
        if op in ("<=", ">"):
            bound = float(value)  # type: ignore[arg-type]
            return self.numbers(name) <= bound if op == "<=" else self.numbers(name) > bound
        code = column.codes.get(str(value), len(column.levels))
        mask = column.values == code if op == "==" else column.values != code
        missing_pass = name in self._fill and (self._fill[name] == value) == (op == "==")
        return mask | (column.values == MISSING) if missing_pass else mask & (column.values != MISSING)


def is_level(term: Term) -> bool:
    """Whether the term is the indicator of one level."""
    return term.column is None and len(term.conditions) == 1 and term.conditions[0].op == "=="


def split_levels(terms: Sequence[Term]) -> tuple[list[Term], dict[str, dict[object, float]]]:
    """The other terms that add something, and by column the effect of each level.

    A column's levels exclude each other, so one look-up serves all their terms.
    """
    others: list[Term] = []
    levels: dict[str, dict[object, float]] = {}
    for term in terms:
        if is_level(term):
            name, _, level = term.conditions[0]
            effects = levels.setdefault(name, {})
            effects[level] = effects.get(level, 0.0) + term.coefficient
        elif term.coefficient:
            others.append(term)
    return others, levels


def chunks(frame: Frame) -> Iterator[Frame]:
    if frame.rows <= _CHUNK_ROWS:
        return iter([frame])
    return (frame.take(slice(start, start + _CHUNK_ROWS)) for start in range(0, frame.rows, _CHUNK_ROWS))


def scores(fit: Fit, frame: Frame, fill: Fill) -> FloatArray:
    """Rows × outputs, before the link."""
    return _by_chunks(stacked, fit, frame, fill)


def predictions(fit: Fit, frame: Frame, fill: Fill) -> FloatArray:
    """Rows × predictions (one, or one for each quantile), or rows × class probabilities."""
    return _by_chunks(find_link(fit.link).apply, fit, frame, fill)


class _SumsOnDemand:
    def __init__(self, fit: Fit, evaluator: Evaluator) -> None:
        self._outputs, self._evaluator = fit.outputs, evaluator

    def __len__(self) -> int:
        return len(self._outputs)

    def __getitem__(self, output: int) -> FloatArray:
        return self._evaluator.total(self._outputs[output].terms)


def _by_chunks(combine: Callable[[Sums], FloatArray], fit: Fit, frame: Frame, fill: Fill) -> FloatArray:
    def of_chunk(chunk: Frame) -> FloatArray:
        # An overflow shows in the result, where the caller can name the row.
        with np.errstate(over="ignore", invalid="ignore"):
            return combine(_SumsOnDemand(fit, Evaluator(chunk, fill)))

    parts = list(thread_map(of_chunk, list(chunks(frame))))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def matrix_scores(fit: Fit, frame: Frame) -> FloatArray | None:
    """`scores` by one product, if the frame has a matrix and the terms are its columns.

    That is many times faster, but its last digits can depend on the other rows.
    """
    if frame.matrix is None or fit.smoother is not None:
        return None
    width = frame.matrix.shape[1]
    positions: dict[str | None, int] = {name: j for j, name in enumerate(list(frame.columns)[:width])} | {None: width}
    coef = np.zeros((width + 1, len(fit.outputs)))
    for k, output in enumerate(fit.outputs):
        for term in output.terms:
            if term.conditions or term.column not in positions:
                return None
            coef[positions[term.column], k] = term.coefficient
    return frame.matrix @ coef[:-1] + coef[-1]


def apply_link(link: str, values: FloatArray) -> FloatArray:
    """From `scores` to `predictions`."""
    return find_link(link).apply(values.T)
