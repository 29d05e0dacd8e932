"""The design matrix of a linear model. Each of its columns is a term of the fitted form."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.encoder import Feature
from linfit.models.base.errors import DataError, Note, listed
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import Frame
from linfit.models.base.terms import Condition, Output, Term, term_text
from linfit.models.base.threads import thread_map
from linfit.models.solvers.rows import Block, Levels, Matrix, Rows, block_slices, weights_of
from linfit.models.solvers.solution import Penalty

# Solvers factor a width × width matrix at every step.
MAX_WIDTH = 10_000
# Up to this many indicators for one column, BLAS on dense columns beats adding up by level.
_MAX_DENSE_LEVELS = 24
# On many rows such columns share a code instead, if their indicators outnumber the numeric columns by this many.
_MIN_SHARING_ROWS, _MIN_SHARED_LEVELS = 16_000, 10
_MAX_SHARED_CODES = 300
_MAX_COPIED_CELLS = 2**20
_MAX_WIDE_CODE_ROWS = 2**17  # beyond this, codes are kept short and widened for each use


@dataclass(frozen=True)
class _Indicators:
    """The 0/1 columns of one feature: its levels, and "is missing"."""

    feature: Feature
    levels: tuple[str, ...] = ()  # those with a column of their own
    catch_all: bool = False  # the reference level has a column too, shared with every unlisted level

    @cached_property
    def terms(self) -> list[Term]:
        name = self.feature.name
        tests: list[tuple[Condition, ...]] = [(Condition(name, "==", level),) for level in self.levels]
        if self.catch_all:
            others = tuple(Condition(name, "!=", level) for level in self.levels)
            tests.append((Condition(name, "is not missing"),) if self.feature.has_missing and not others else others)
        if self.feature.has_missing:
            tests.append((Condition(name, "is missing"),))
        return [Term(0.0, conditions) for conditions in tests]

    def positions(self, frame: Frame) -> IntArray:
        """For each row, which of these columns is 1; -1 for none."""
        column = frame[self.feature.name]
        if column.kind != "categorical":
            return column.missing().astype(np.int32) - 1
        other = len(self.levels) if self.catch_all else -1
        return column.positions_in(self.levels, other, missing=len(self.terms) - 1)


def _coded(groups: list[_Indicators], frame: Frame) -> Levels:
    """The indicators as one code, in which each feature's position is a digit."""
    bases, codes = tuple(len(group.terms) + 1 for group in groups), np.zeros(frame.rows, np.int16)
    for group, base in zip(groups, bases, strict=True):
        codes *= base
        codes += group.positions(frame)
        codes += 1
    levels = Levels(codes, sum(bases) - len(bases), bases if len(bases) > 1 else ())
    return levels if frame.rows > _MAX_WIDE_CODE_ROWS else levels.widened()


def _sharing_codes(groups: list[_Indicators]) -> list[list[_Indicators]]:
    runs: list[list[_Indicators]] = []
    for group in groups:
        if runs and math.prod(len(each.terms) + 1 for each in (*runs[-1], group)) <= _MAX_SHARED_CODES:
            runs[-1].append(group)
        else:
            runs.append([group])
    return runs


class DesignColumns:
    """Which terms the features become, in the matrix's order, and how a frame becomes that matrix."""

    def __init__(self, problem: Problem, intercept: bool) -> None:
        self.intercept = intercept
        self._problem = problem
        self._numeric = [feature for feature in problem.features if feature.kind != "categorical"]
        groups = [_Indicators(feature) for feature in self._numeric if feature.has_missing]
        categorical = [feature for feature in problem.features if feature.kind == "categorical"]
        for index, feature in enumerate(categorical):
            # The reference level is the one that unseen levels fall into: the pool, or the most frequent.
            levels = feature.levels if feature.pooled else feature.levels[1:]
            groups.append(_Indicators(feature, levels, catch_all=not intercept and index == 0))
        narrow = [group for group in groups if 0 < len(group.terms) <= _MAX_DENSE_LEVELS]
        surplus = sum(len(group.terms) for group in narrow) - len(self._numeric)
        shares = problem.source.rows >= _MIN_SHARING_ROWS and surplus >= _MIN_SHARED_LEVELS
        self._dense = [] if shares else narrow
        # The widest comes last, where solvers eliminate it for next to nothing.
        self._wide = sorted(
            (group for group in groups if len(group.terms) > _MAX_DENSE_LEVELS), key=lambda group: len(group.terms)
        )
        self._coded = [*_sharing_codes(narrow if shares else []), *([group] for group in self._wide)]
        self.terms = (
            *([Term(0.0)] if intercept else []),
            *(Term(0.0, column=feature.name) for feature in self._numeric),
            *(term for group in narrow + self._wide for term in group.terms),
        )
        self.constant = None  # the columns of the categorical feature that keeps all its levels
        start = intercept + len(self._numeric)
        for group in narrow + self._wide:
            if group.catch_all:
                self.constant = slice(start, start + len(group.terms))
            start += len(group.terms)
        if len(self.terms) > MAX_WIDTH:
            raise DataError(
                f"The features become {len(self.terms):,} columns, and the limit is {MAX_WIDTH:,}. "
                f"Leave some out with data.exclude. {listed(group.feature.name for group in self._wide[::-1])}".rstrip()
            )

    @property
    def dense_width(self) -> int:
        return len(self._numeric) + sum(len(group.terms) for group in self._dense)

    def is_view(self, frame: Frame) -> bool:
        """Whether the frame holds the dense columns as one matrix already."""
        return frame.matrix is not None and frame.matrix.shape[1] == len(self._numeric) == self.dense_width

    def dense(self, frame: Frame) -> FloatArray:
        if frame.matrix is not None and self.is_view(frame):
            return frame.matrix
        dense = np.empty((frame.rows, self.dense_width), order="F")
        for j, feature in enumerate(self._numeric):
            dense[:, j] = self._problem.encoder.numbers(frame, feature.name)
        start = len(self._numeric)
        for group in self._dense:
            width = len(group.terms)
            np.equal(group.positions(frame), np.arange(width)[:, None], out=dense.T[start : start + width])
            start += width
        return dense

    def block(self, frame: Frame, with_dense: bool = True) -> Block:
        problem = self._problem
        dense = self.dense(frame) if with_dense else np.empty((frame.rows, 0))
        X = Matrix(dense, self.intercept, tuple(_coded(groups, frame) for groups in self._coded))
        return Block(X, problem.targets(frame), problem.weights(frame), sensitive_values(problem, frame))

    def rows(self, frame: Frame, few_passes: bool) -> Rows:
        """The numbers of a large frame are laid side by side anew for each block, and so never held twice.

        That repeats a copy in every pass. It is kept for fits of `few_passes`, or whose time goes by their codes.
        """
        is_large = frame.rows * self.dense_width > _MAX_COPIED_CELLS
        if self.is_view(frame) or not (is_large and (few_passes or self._coded)):
            return Rows.in_memory(self.block(frame))
        rest = self.block(frame, with_dense=False)
        parts = block_slices(frame.rows, replace(rest.X, dense=np.empty((0, self.dense_width))))
        pieces = [(frame.take(part), rest.take(part)) for part in parts]

        def whole(piece: Frame, block: Block) -> Block:
            return replace(block, X=replace(block.X, dense=self.dense(piece)))

        def over_blocks(function: Callable[[Block], Any]) -> Iterable[Any]:
            return thread_map(lambda pair: function(whole(*pair)), pieces)

        return Rows(frame.rows, len(self.terms), self.intercept, over_blocks)


def sensitive_values(problem: Problem, frame: Frame) -> FloatArray | None:
    """Rows × sensitive columns: numbers as they are, levels as positions in `Feature.levels`, and NaN if missing."""

    def values(feature: Feature) -> FloatArray:
        if feature.kind != "categorical":
            return frame[feature.name].values
        positions = frame[feature.name].positions_in(feature.levels)
        return np.where(positions < 0, np.nan, positions)

    return np.column_stack([values(feature) for feature in problem.sensitive]) if problem.sensitive else None


class Design:
    """A problem's rows as a solver sees them, and the way back from coefficients to terms."""

    def __init__(self, problem: Problem, intercept: bool, few_passes: bool = False) -> None:
        self._problem = problem
        self.layout = layout = DesignColumns(problem, intercept)
        self.terms = layout.terms
        if not self.terms:
            raise DataError("There is nothing to fit: no feature varies, and fit_intercept is false.")
        source = problem.source
        if isinstance(source, Frame):
            self.rows = replace(layout.rows(source, few_passes), constant=layout.constant)
            return

        def over_blocks(function: Callable[[Block], Any]) -> Iterable[Any]:
            for results in source.map(lambda frame: [function(part) for part in layout.block(frame).split()]):
                yield from results

        self.rows = Rows(source.rows, len(self.terms), intercept, over_blocks, layout.constant)

    @property
    def numeric(self) -> BoolArray:
        """Which columns hold a number or a date."""
        return np.array([term.column is not None for term in self.terms])

    @cached_property
    def scale(self) -> FloatArray:
        """What each coefficient is multiplied by in a penalty: 0 for the intercept, which is never penalised."""
        scale = self._deviations() if self._problem.standardize else np.ones(len(self.terms))
        scale[: self.rows.intercept] = 0.0
        return scale

    def _deviations(self) -> FloatArray:
        """Each column's weighted standard deviation, or 1 where it is constant."""
        origin = self.rows.sample(1).X.dense[0]

        def moments(block: Block) -> tuple[Any, ...]:
            weights = weights_of(block)
            # Measuring from a row of the data avoids cancellation. Levels are 0/1, their own squares.
            shifted = replace(block.X, dense=block.X.dense - origin)
            squared = replace(shifted, dense=shifted.dense**2)
            return weights.sum(), shifted.transposed_times(weights), squared.transposed_times(weights)

        total, first, second = self.rows.sum(moments)
        deviations = np.sqrt(np.maximum(second / total - (first / total) ** 2, 0.0))
        return np.where(deviations > 0, deviations, 1.0)

    def penalty(self, l1: float, l2: float, positive: bool = False) -> Penalty:
        """l1·‖w‖₁ + ½·l2·‖w‖₂², honouring `standardize`. `positive` binds numeric columns only."""
        scale = self.scale if l1 or l2 else np.zeros(len(self.terms))
        return Penalty(l1 * scale, l2 * scale**2, self.numeric & positive)

    def output(self, name: str, coef: FloatArray) -> Output:
        # Adding 0.0 turns -0.0 into 0.0.
        pairs = zip(self.terms, (coef + 0.0).tolist(), strict=True)
        return Output(name, tuple(Term(value, *term.shape) for term, value in pairs))

    def redundancy_notes(self, columns: Iterable[int]) -> tuple[Note, ...]:
        kinds = {feature.name: feature.kind for feature in self._problem.features}
        names = [term_text(self.terms[j], kinds) for j in sorted(set(columns))]
        if not names:
            return ()
        return (Note(f"Constant, or a combination of other columns, so adding nothing: {listed(names)}."),)
