"""The rows on which a search chooses terms: all of them, or a sample that keeps the rare outcomes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import Frame
from linfit.models.base.threads import thread_map
from linfit.models.design import sensitive_values
from linfit.models.solvers.rows import Block, Matrix, Rows

_MAX_ROWS, _MIN_ROWS = 100_000, 20_000
_MAX_CELLS = 300_000  # rows × features

_CHUNK_ROWS = 2**13


@dataclass(frozen=True)
class Sample:
    frame: Frame
    y: FloatArray  # the target, or positions among the classes
    weights: FloatArray  # the user's, times `stands_for`
    stands_for: FloatArray  # how many training rows each row represents
    is_counts: bool  # whether the user's weights count rows, and so add evidence


def draw_sample(problem: Problem, zeros_apart: bool = False, size: int | None = None) -> Sample:
    """Classes get equal parts of the sample as far as they can fill them. So do 0 and the rest, with `zeros_apart`."""
    size = size or min(_MAX_ROWS, max(_MIN_ROWS, _MAX_CELLS // max(len(problem.features), 1)))
    share = size / problem.source.rows

    def draw(frame: Frame) -> tuple[Frame, FloatArray]:
        if share >= 1:
            return frame, np.ones(frame.rows)
        y = problem.targets(frame)
        strata = y if problem.classes else (y > 0) & zeros_apart
        rows, stands_for = _stratified(strata.astype(np.intp), share * frame.rows, problem.seed)
        return frame.take(rows), stands_for

    frames, parts = zip(*problem.source.map(draw), strict=True)
    frame, stands_for = Frame.stacked(frames) if len(frames) > 1 else frames[0], np.concatenate(parts)
    weights = problem.weights(frame)
    return Sample(
        frame,
        problem.targets(frame),
        stands_for if weights is None else weights * stands_for,
        stands_for,
        weights is not None and _is_table_of_counts(problem, frame, weights),
    )


def _stratified(strata: IntArray, size: float, seed: int) -> tuple[IntArray, FloatArray]:
    """Rows at random, and how many rows each stands for."""
    counts, generator = np.bincount(strata), np.random.default_rng([seed, len(strata)])
    occurring = [stratum for stratum in counts.argsort(kind="stable") if counts[stratum]]
    taken, drawn = np.ones(len(counts), np.intp), []
    for place, stratum in enumerate(occurring):
        taken[stratum] = np.clip(round(size / (len(occurring) - place)), 1, counts[stratum])
        size -= taken[stratum]
        drawn.append(generator.choice(np.flatnonzero(strata == stratum), taken[stratum], replace=False))
    rows = np.sort(np.concatenate(drawn))
    return rows, (counts / taken)[strata[rows]]


def _is_table_of_counts(problem: Problem, frame: Frame, weights: FloatArray) -> bool:
    """Whole weights on rows that are all different, most of them only in their target: a cross-tabulation.

    Any other weights are relative, since a survey's are often whole numbers in the thousands.
    """
    if (weights != np.rint(weights)).any():
        return False
    cells = np.column_stack([frame[name].values for name in (problem.target, *problem.encoder.features)])
    cells = np.nan_to_num(cells, nan=np.inf)
    return 1.5 * len(np.unique(cells[:, 1:], axis=0)) <= frame.rows == len(np.unique(cells, axis=0))


def rows_by_chunks(problem: Problem, width: int, columns_of: Callable[[Frame], FloatArray]) -> Rows:
    """All the rows, for the terms that a search chose. `columns_of` gives terms × rows, without the intercept.

    The matrix is made again on every pass, a few rows at a time.
    """

    def block(frame: Frame) -> Block:
        X = Matrix(columns_of(frame).T, intercept=True)
        return Block(X, problem.targets(frame), problem.weights(frame), sensitive_values(problem, frame))

    def over_blocks(function: Callable[[Block], Any]) -> Iterable[Any]:
        def over_frame(frame: Frame) -> list[Any]:
            chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, frame.rows, _CHUNK_ROWS)]
            return list(thread_map(lambda rows: function(block(frame.take(rows))), chunks))

        for results in problem.source.map(over_frame):
            yield from results

    return Rows(problem.source.rows, width, True, over_blocks)
