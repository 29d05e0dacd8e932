"""Many groups' linear fits as one list of terms, since going a group at a time is mostly Python's own work."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.frame import Frame
from linfit.models.base.scores import Evaluator, is_level
from linfit.models.base.terms import Fill, Fit, Shape, Term

_MIN_FITS, _MAX_TERMS, _MAX_CELLS = 20, 200, 2**23


@dataclass(frozen=True)
class SharedTerms:
    terms: Sequence[Term]  # all that any fit has, in the order of the last fit
    # Outputs × terms × fits, with NaN where a fit lacks the term.
    coefficients: FloatArray
    means: FloatArray

    @classmethod
    def of(cls, fits: Sequence[Fit]) -> "SharedTerms | None":
        """None for few fits, or where they have too many terms between them."""
        if len(fits) < _MIN_FITS:
            return None
        places: dict[Shape, int] = {}
        cells = [
            (k, places.setdefault(term.shape, len(places)), index, term.coefficient, term.mean)
            for index, fit in reversed(list(enumerate(fits)))
            for k, output in enumerate(fit.outputs)
            for term in output.terms
            if term.coefficient
        ]
        size = len(fits[0].outputs), len(places), len(fits)
        if not 0 < len(places) <= _MAX_TERMS or np.prod(size) > _MAX_CELLS:
            return None
        figures, (*positions, coefficients, means) = np.full((2, *size), np.nan), np.array(cells).T
        figures[:, *np.array(positions, np.intp)] = coefficients, means
        return cls([Term(1.0, *shape) for shape in places], *figures)

    @cached_property
    def _added(self) -> FloatArray:
        """The coefficients with 0 for NaN, and one more term for the levels that have none."""
        return np.pad(np.nan_to_num(self.coefficients), [(0, 0), (0, 1), (0, 0)])

    def scores(self, frame: Frame, fits: IntArray, fill: Fill) -> FloatArray:
        """Rows × outputs, for rows that these fits serve. The order of each sum is that of `Evaluator.total`."""
        evaluator, totals = Evaluator(frame, fill), np.zeros((len(self.coefficients), frame.rows))
        levels: dict[str, dict[object, float]] = {}
        with np.errstate(over="ignore", invalid="ignore"):
            for at, term in enumerate(self.terms):
                if is_level(term):
                    levels.setdefault(term.conditions[0].column, {})[term.conditions[0].value] = at
                else:
                    totals += evaluator.basis(term) * self._added[:, at].take(fits, axis=1)
            for name, places in levels.items():
                totals += self._added[:, evaluator.by_level(name, places, otherwise=-1), fits]
        return totals.T
