"""The terms that move each row furthest from the average row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np

from linfit.model.predictor import Predictor
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.frame import MISSING, Column, Frame
from linfit.models.base.scores import Evaluator, is_level, predictions
from linfit.models.base.terms import Fit, Output, Term, term_text

# Rows × terms held at a time.
_CHUNK_CELLS = 2**20
_FEWEST_ROWS = 256
_MANY_LEVELS = 50


def reason_columns(predictor: Predictor, frame: Frame, count: int) -> dict[str, Column]:
    """`reason_1`, `effect_1`, ... An effect is the term's contribution less its mean on the training rows."""
    texts: dict[str, int] = {}

    def of_fit(fit: Fit, rows: Frame) -> FloatArray:
        if len(fit.outputs) == 1:
            return _largest(fit.outputs[0], rows, predictor, count, texts)
        found = np.empty((rows.rows, 2, count))
        explained = _explained_output(fit, rows, predictor)
        for index in np.unique(explained).tolist():
            positions = np.flatnonzero(explained == index)
            found[positions] = _largest(fit.outputs[index], rows.take(positions), predictor, count, texts)
        return found

    found = predictor.per_row(frame, of_fit)
    columns = {}
    for rank in range(count):
        columns[f"reason_{rank + 1}"] = Column("categorical", found[:, 0, rank].astype(np.int32), tuple(texts))
        columns[f"effect_{rank + 1}"] = Column("number", found[:, 1, rank].copy())
    return columns


def _explained_output(fit: Fit, frame: Frame, predictor: Predictor) -> IntArray:
    """For each row, the output that decides it: the middle quantile, or that of the predicted class."""
    if fit.link == "sorted":
        return np.full(frame.rows, np.argmin([abs(float(output.name[1:]) - 0.5) for output in fit.outputs]))
    chances = predictions(fit, frame, predictor.fill)
    likeliest, classes = chances.argmax(axis=1), chances.shape[1]
    if fit.link == "ovr":
        return likeliest
    # The pair of the predicted class and the runner-up.
    chances[np.arange(frame.rows), likeliest] = -1.0
    pair_index = np.zeros((classes, classes), dtype=np.intp)
    pair_index[np.triu_indices(classes, 1)] = np.arange(len(fit.outputs))
    return (pair_index + pair_index.T)[likeliest, chances.argmax(axis=1)]


def _largest(output: Output, frame: Frame, predictor: Predictor, count: int, texts: dict[str, int]) -> FloatArray:
    """Rows × (code in `texts`, effect) × count. Where the terms run out, the code is MISSING and the effect NaN."""
    terms = [term for term in output.terms if term.coefficient and not term.is_intercept]
    found = np.empty((frame.rows, 2, count))
    found[:, 0], found[:, 1] = MISSING, np.nan
    # For each term, the codes of its text where it fails and where it holds. Only those in use get one.
    codes = np.full((len(terms), 2), MISSING)
    for rows, kept in _contenders(terms, frame, count) if terms else ():
        best, held, effects = _ranked([terms[at] for at in kept], Evaluator(frame.take(rows), predictor.fill), count)
        best = kept[best]
        for at, holds in (divmod(pair, 2) for pair in np.flatnonzero(np.bincount((2 * best + held).ravel())).tolist()):
            if codes[at, holds] == MISSING:
                name = term_text(terms[at], predictor.roles.features)
                # A rule also moves the rows where it fails, and there its own text would be a false statement.
                codes[at, holds] = texts.setdefault(name if holds else f"NOT ({name})", len(texts))
        found[rows, :, : best.shape[1]] = np.stack([codes[best, held], effects], axis=1)
    return found


def _contenders(terms: Sequence[Term], frame: Frame, count: int) -> Iterator[tuple[IntArray | slice, IntArray]]:
    """Some rows at a time, with the positions of the terms that can be among their reasons.

    A level that none of the rows has moves them all alike, so only the `count` largest such terms can. Taking the
    rows in the order of the column with the most levels leaves few others.
    """
    levels = {at: term.conditions[0] for at, term in enumerate(terms) if is_level(term)}
    name, width = max(Counter(test.column for test in levels.values()).items(), key=itemgetter(1), default=("", 0))
    step = max(_CHUNK_CELLS // len(terms), _FEWEST_ROWS)
    if width < _MANY_LEVELS:
        for start in range(0, frame.rows, step):
            yield slice(start, start + step), np.arange(len(terms))
        return
    column = frame[name]
    by_size = np.array(sorted((at for at in levels if levels[at].column == name), key=lambda at: -abs(terms[at].mean)))
    codes = np.array([column.codes.get(str(levels[at].value), len(column.levels)) for at in by_size.tolist()])
    order = np.argsort(column.values, kind="stable")
    for start in range(0, frame.rows, step):
        rows = order[start : start + step]
        first, last = column.values[rows[[0, -1]]]
        # A missing value may be filled with any level.
        is_absent = ((codes < first) | (codes > last)) & (first != MISSING)
        yield rows, np.delete(np.arange(len(terms)), by_size[is_absent][count:])


def _ranked(terms: Sequence[Term], evaluator: Evaluator, count: int) -> tuple[IntArray, IntArray, FloatArray]:
    """Rows × ranks of: the term's position, 1 where it holds and 0 elsewhere, and its effect."""
    holds = np.array([evaluator.holds(term.conditions) for term in terms])
    effects = holds.astype(float)
    for at, term in enumerate(terms):
        if term.column is not None:
            effects[at] = evaluator.basis(term)
    effects *= np.array([[term.coefficient] for term in terms])
    effects -= np.array([[term.mean] for term in terms])
    sizes, rows = np.abs(effects.T, order="C"), np.arange(effects.shape[1])
    best = np.empty((len(rows), min(count, len(terms))), dtype=np.intp)
    for rank in best.T:
        rank[:] = sizes.argmax(axis=1)
        sizes[rows, rank] = -1.0
    return best, holds[best, rows[:, None]].astype(np.intp), effects[best, rows[:, None]]
