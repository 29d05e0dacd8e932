"""The chosen effects as a ridge problem over all the training rows, and the way back from its solution to terms."""

import numpy as np

from linfit.models.additive.effects import Effect
from linfit.models.additive.posterior import places_of
from linfit.models.additive.selection import ChosenEffects
from linfit.models.base.arrays import FloatArray
from linfit.models.base.estimator import Problem
from linfit.models.base.families import Units
from linfit.models.base.frame import Frame
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Shape, Term
from linfit.models.sample import rows_by_chunks
from linfit.models.solvers.rows import Rows
from linfit.models.solvers.solution import Penalty

# A larger matrix is not kept, but made again on every pass, a few rows at a time.
_MAX_KEPT_CELLS = 2**25


class RidgeProblem:
    """The solvers penalise each coefficient on its own, so an effect's columns are turned to the axes of its prior."""

    def __init__(self, problem: Problem, selection: ChosenEffects, units: Units) -> None:
        self._problem, self._effects = problem, selection.effects
        self.selection = selection
        axes = [_axes(effect) for effect in self._effects]
        self._rotations = [rotation for rotation, _ in axes]
        ridge = selection.ridge * units.loss / units.size**2
        l2 = np.concatenate([[0.0], *(ridge / variances for _, variances in axes)])
        is_bounded = [False, *(effect.sign != 0 for effect in self._effects for _ in range(effect.width))]
        self.penalty = Penalty(np.zeros(len(l2)), l2, np.array(is_bounded))

    def rows(self) -> Rows:
        source, width = self._problem.source, len(self.penalty.l2)
        if isinstance(source, Frame) and source.rows * width <= _MAX_KEPT_CELLS:
            return Rows.in_memory(rows_by_chunks(self._problem, width, self._columns).sample(source.rows))
        return rows_by_chunks(self._problem, width, self._columns)

    def terms(self, coef: FloatArray) -> tuple[Term, ...]:
        """The intercept, each column's terms, then the interactions."""
        sums: dict[Shape, float] = {((), None): coef[0]}
        order = {name: j for j, name in enumerate(self._problem.encoder.features)}
        parts = zip(self._effects, self._rotations, places_of(self._effects), strict=True)
        for effect, rotation, place in sorted(parts, key=lambda part: order.get(part[0].column, len(order))):
            for term in effect.terms(coef[place] @ rotation):
                sums[term.shape] = sums.get(term.shape, 0.0) + term.coefficient
        terms = (Term(float(value) + 0.0, *shape) for shape, value in sums.items())
        return tuple(term for term in terms if term.coefficient or term.is_intercept)

    def _columns(self, frame: Frame) -> FloatArray:
        columns = np.empty((len(self.penalty.l2) - 1, frame.rows))
        evaluator, scratch = Evaluator(frame, {}), np.empty((max(map(len, self._rotations), default=0), frame.rows))
        for effect, rotation, place in zip(self._effects, self._rotations, places_of(self._effects, 0), strict=True):
            is_turned = effect.width > 1 or rotation[0, 0] != 1
            effect.basis(frame, evaluator, scratch[: effect.width] if is_turned else columns[place])
            if is_turned:
                np.matmul(rotation, scratch[: effect.width], out=columns[place])
        return columns


def _axes(effect: Effect) -> tuple[FloatArray, FloatArray]:
    """New columns × old, and the prior variance of each new coefficient. Under a bound, the prior is diagonal."""
    if effect.sign:
        return effect.sign * np.eye(effect.width), effect.prior.diagonal()
    variances, axes = np.linalg.eigh(effect.prior)
    return axes.T, variances
