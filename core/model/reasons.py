"""The terms that move each row furthest from the average row."""

import numpy as np

from linfit.model.predictor import Predictor
from linfit.models.evaluation import Evaluator, apply_link, scores
from linfit.models.frame import GAP, Column, Frame
from linfit.models.solvers.arrays import FloatArray, IntArray
from linfit.models.terms import Fit, Output
from linfit.models.wording import term_text

# Rows × terms held at a time.
_CHUNK_CELLS = 2**20


def reason_columns(predictor: Predictor, frame: Frame, count: int) -> dict[str, Column]:
    """`reason_1`, `effect_1`, ... An effect is the term's contribution less its mean on the training rows."""
    texts: dict[str, int] = {}

    def of_fit(fit: Fit, rows: Frame) -> FloatArray:
        found = np.empty((rows.rows, 2, count))
        explained = _explained_output(fit, rows, predictor)
        for index, output in enumerate(fit.outputs):
            positions = np.flatnonzero(explained == index)
            if len(positions):
                found[positions] = _largest(output, rows.take(positions), predictor, count, texts)
        return found

    found = predictor.per_row(frame, of_fit)
    columns = {}
    for rank in range(count):
        columns[f"reason_{rank + 1}"] = Column("label", found[:, 0, rank].astype(np.int32), tuple(texts))
        columns[f"effect_{rank + 1}"] = Column("number", found[:, 1, rank].copy())
    return columns


def _explained_output(fit: Fit, frame: Frame, predictor: Predictor) -> IntArray:
    """For each row, the output that decides it: the middle quantile, or that of the predicted class."""
    if fit.link in ("identity", "logistic"):
        return np.zeros(frame.rows, dtype=np.intp)
    if fit.link == "sorted":
        return np.full(frame.rows, np.argmin([abs(float(output.name[1:]) - 0.5) for output in fit.outputs]))
    ranked = np.argsort(-apply_link(fit.link, scores(fit, frame, predictor.fill)), axis=1, kind="stable")
    if fit.link == "ovr":
        return ranked[:, 0]
    # The pair of the predicted class and the runner-up.
    classes = ranked.shape[1]
    pair_index = np.zeros((classes, classes), dtype=np.intp)
    pair_index[np.triu_indices(classes, 1)] = np.arange(len(fit.outputs))
    return (pair_index + pair_index.T)[ranked[:, 0], ranked[:, 1]]


def _largest(output: Output, frame: Frame, predictor: Predictor, count: int, texts: dict[str, int]) -> FloatArray:
    """Rows × (code in `texts`, effect) × count. Where the terms run out, the code is GAP and the effect NaN."""
    terms = [term for term in output.terms if term.coefficient and not term.is_intercept]
    names = [term_text(term, predictor.roles.features) for term in terms]
    # A rule also moves the rows where it fails, and there its own text would be a false statement.
    codes = np.array([[texts.setdefault(text, len(texts)) for text in (f"NOT ({name})", name)] for name in names])
    found = np.empty((frame.rows, 2, count))
    found[:, 0], found[:, 1] = GAP, np.nan
    step = max(1, _CHUNK_CELLS // max(len(terms), 1))
    for start in range(0, frame.rows if terms else 0, step):
        chunk = slice(start, start + step)
        evaluator = Evaluator(frame.take(chunk), predictor.fill)
        effects = np.array([evaluator.basis(term) * term.coefficient - term.mean for term in terms]).T
        holds = np.array([evaluator.holds(term.conditions) for term in terms]).T
        sizes, rows = np.abs(effects, order="C"), np.arange(len(effects))
        for rank in range(min(count, len(terms))):
            best = sizes.argmax(axis=1)
            sizes[rows, best] = -1.0
            found[chunk, 0, rank] = codes[best, holds[rows, best].astype(np.intp)]
            found[chunk, 1, rank] = effects[rows, best]
    return found
