"""How far a model's predictions are from another's, and which columns move them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linfit.evaluation.baselines import ModelBaseline, Predicted
from linfit.model.predictor import Predictor
from linfit.models.base.arrays import FloatArray
from linfit.models.base.decisions import positive_of
from linfit.models.base.frame import Frame
from linfit.models.base.links import find_link
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Fit, Term

# Of each batch. Columns are only ranked, which a sample does as well at a fraction of the cost.
_SAMPLE_ROWS = 2048


@dataclass(frozen=True)
class Moves:
    """Weighted sums over some rows. Those of separate rows add up with `+`."""

    rows: FloatArray  # the weight, the change, its size, and the rows whose decision changed
    largest: float
    columns: FloatArray  # for each column and output: the weight, the change in its effect, and the square of that

    def __add__(self, other: "Moves") -> "Moves":
        return Moves(self.rows + other.rows, max(self.largest, other.largest), self.columns + other.columns)


class Movement:
    def __init__(self, predictor: Predictor, baseline: ModelBaseline) -> None:
        self._new, self._old = predictor, baseline
        both = (predictor, baseline.model)
        point = predictor.family.point_prediction
        self._shown = (positive_of(predictor.decision)) if predictor.roles.classes else point
        # Effects compare only between sums of terms that mean the same.
        meanings = {(own.pooled.link, len(own.pooled.outputs), own.quantiles) for own in both}
        # Two classes in the other order only turn the sign of the log-odds.
        self._sign = -1 if baseline.positions == (1, 0) else 1
        is_in_order = self._sign < 0 or list(baseline.positions) == sorted(baseline.positions)
        comparable = len(meanings) == 1 and is_in_order and all(own.pooled.smoother is None for own in both)
        self._names = list(predictor.used | baseline.model.used) if comparable else []

    def measure(self, frame: Frame, weights: FloatArray, new: Predicted, old: Predicted) -> Moves:
        weights = weights if old.known is None else weights * old.known
        if len(self._new.roles.classes) > 2 or self._shown is None:
            changes = new.values - old.values
            changes = changes[np.arange(frame.rows), np.abs(changes).argmax(axis=1)]
        else:
            changes = new.values[:, self._shown] - old.values[:, min(self._shown, old.values.shape[1] - 1)]
        sizes = np.abs(changes) * (weights > 0)
        flips = 0 if new.decisions is None else np.count_nonzero(new.decisions != old.decisions)
        totals = np.array([weights.sum(), weights @ changes, weights @ sizes, flips])
        return Moves(totals, float(sizes.max(initial=0.0)), self._by_column(frame, weights))

    def summary(self, moves: Moves) -> dict[str, Any]:
        """`spread` is the standard deviation of the change in a column's effect: it ignores a shift of all rows."""
        roles, (weight, change, size, flips) = self._new.roles, moves.rows.tolist()
        found: dict[str, Any] = {"mean": change / weight, "mean_absolute": size / weight, "largest": moves.largest}
        if roles.classes:
            found["decisions_changed"] = int(flips)
            found["probability_of"] = roles.classes[self._shown or 0] if len(roles.classes) == 2 else None
        if not self._names:
            return found | {"columns": None}
        means, squares = moves.columns[1:] / np.maximum(moves.columns[0], np.finfo(float).tiny)
        variances = np.where(squares - means**2 > 1e-12 * squares, squares - means**2, 0.0)
        spreads = zip(self._names, np.sqrt(variances.mean(axis=1)).tolist(), strict=True)
        scale = find_link(self._new.pooled.link).scale.format(target=roles.target, positive=(roles.classes or [""])[-1])
        ranked = sorted(spreads, key=lambda pair: -pair[1])
        return found | {"scale": scale, "columns": [{"column": name, "spread": own} for name, own in ranked if own]}

    def _by_column(self, frame: Frame, weights: FloatArray) -> FloatArray:
        if not self._names or not frame.rows:
            return np.zeros((3, len(self._names), 1))
        if frame.rows > _SAMPLE_ROWS:
            picks = np.random.default_rng(0).choice(frame.rows, _SAMPLE_ROWS, replace=False)
            frame, weights = frame.take(picks), weights[picks] * (frame.rows / _SAMPLE_ROWS)
        changes = self._effects(self._new, frame) - self._sign * self._effects(self._old.model, self._old.inputs(frame))
        changes[weights == 0] = 0.0
        return np.array([np.tensordot(weights, changes**power, 1) for power in range(3)])

    def _effects(self, predictor: Predictor, frame: Frame) -> FloatArray:
        """Rows × columns × outputs. A rule over several columns is shared equally among them."""
        position = {name: j for j, name in enumerate(self._names)}

        def of_fit(fit: Fit, rows: Frame) -> FloatArray:
            evaluator = Evaluator(rows, predictor.fill)
            effects = np.zeros((rows.rows, len(position), len(fit.outputs)))
            for k, output in enumerate(fit.outputs):
                by_column: dict[str, list[Term]] = {}
                for term in output.terms:
                    share = replace(term, coefficient=term.coefficient / n) if (n := len(term.columns)) > 1 else term
                    for name in term.columns:
                        by_column.setdefault(name, []).append(share)
                for name, terms in by_column.items():
                    effects[:, position[name], k] = evaluator.total(terms)
            return effects

        return predictor.per_row(frame, of_fit)
