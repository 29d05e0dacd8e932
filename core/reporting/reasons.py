"""What moves each row furthest from the average row: its terms or, in an additive table, its columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from linfit.io.formats import match_level
from linfit.model.predictor import Predictor
from linfit.model.shared_terms import SharedTerms
from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.errors import ConfigError, suggest
from linfit.models.base.frame import MISSING, Column, Frame
from linfit.models.base.scores import Evaluator, is_level, predictions
from linfit.models.base.terms import Fit, Output, Term, term_text, value_text

# Rows × terms held at a time.
_CHUNK_CELLS = 2**20
_FEWEST_ROWS = 256
_MANY_LEVELS = 50
# A push this small, beside the spread of all the terms, is rounding error.
_NO_PUSH = 1e-9
_DIRECTIONS = ("low", "high")

# Each text's code, in the order in which they were first needed.
_Texts = defaultdict[str, int]


@dataclass(frozen=True)
class Reasons:
    predictor: Predictor
    count: int
    toward: int | None  # a position among the classes, or among `_DIRECTIONS`

    @classmethod
    def asked(cls, predictor: Predictor, count: int, toward: str | None) -> "Reasons | None":
        roles = predictor.roles
        if not count:
            if toward is not None:
                raise ConfigError("--toward chooses among the reasons, so it needs --reasons N.")
            return None
        if predictor.form == "smoother":
            raise ConfigError(
                f"--reasons names terms, and {predictor.estimator} has none. `linfit explain` shows its curves."
            )
        if toward is None:
            return cls(predictor, count, None)
        choices = roles.classes or _DIRECTIONS
        chosen = match_level(toward, predictor.formats[roles.target]) if roles.classes else toward.casefold()
        if chosen not in choices:
            raise ConfigError(f"--toward is {toward!r}, which this model does not predict. {suggest(toward, choices)}")
        return cls(predictor, count, choices.index(chosen))

    def columns(self, frame: Frame) -> dict[str, Column]:
        """`reason_1`, `effect_1`, ... An effect is a contribution less its training mean, or a card's own points."""
        texts: _Texts = defaultdict(lambda: len(texts))

        def of_fit(fit: Fit, rows: Frame) -> FloatArray:
            if len(fit.outputs) == 1:
                return self._largest(fit.outputs[0], rows, self._sign(), texts)
            found = np.empty((rows.rows, 2, self.count))
            for output, sign, positions in self._deciding_outputs(fit, rows):
                found[positions] = self._largest(fit.outputs[output], rows.take(positions), sign, texts)
            return found

        if (shared := self.predictor.shared_terms) and self.toward is None and self.predictor.pooled.link != "ovr":
            found = self._of_all_groups(shared, frame, texts)
        else:
            found = self.predictor.per_row(frame, of_fit)
        columns, points = {}, self.predictor.points
        for rank in range(self.count):
            columns[f"reason_{rank + 1}"] = Column("categorical", found[:, 0, rank].astype(np.int32), tuple(texts))
            effects = found[:, 1, rank] * (points.factor if points else 1.0)
            # Turning log-odds back into points leaves rounding error.
            columns[f"effect_{rank + 1}"] = Column("number", effects.round(9) + 0.0 if points else effects)
        return columns

    def _of_all_groups(self, shared: SharedTerms, frame: Frame, texts: _Texts) -> FloatArray:
        """As `_largest` for each group, but at once."""
        fits, found = self.predictor.fit_positions(frame), _no_reasons(frame.rows, self.count)
        output, kept = _central(self.predictor.pooled), [at for at, t in enumerate(shared.terms) if not t.is_intercept]
        terms = [shared.terms[at] for at in kept]
        figures = np.array([shared.coefficients[output, kept], shared.means[output, kept]])
        for start in range(0, frame.rows if terms else 0, step := _CHUNK_CELLS // len(shared.terms)):
            rows = slice(start, start + step)
            causes = _Causes(terms, frame.take(rows), self.predictor, False, figures[:, :, fits[rows]])
            found[rows, :, : min(self.count, len(causes.effects))] = causes.ranked(self.count, 0, -1.0, texts)
        return found

    def _sign(self) -> int:
        """Of the effects that are wanted from a sum that rises toward `high` or the second class; 0 for both."""
        return 0 if self.toward is None else 2 * self.toward - 1

    def _deciding_outputs(self, fit: Fit, frame: Frame) -> Iterator[tuple[int, int, IntArray]]:
        """Each output that explains some rows, with the sign of the effects that are wanted, and those rows."""
        if fit.link == "sorted":
            yield _central(fit), self._sign(), np.arange(frame.rows)
            return
        chances, is_directed = predictions(fit, frame, self.predictor.fill), self.toward is not None
        classes = chances.shape[1]
        first = chances.argmax(axis=1) if self.toward is None else np.full(frame.rows, self.toward)
        # One against one, a class is explained by its pair with the likeliest of the others.
        chances[np.arange(frame.rows), first] = -1.0
        pairs = first * classes + (chances.argmax(axis=1) if fit.link == "ovo" else 0)
        for pair in np.unique(pairs).tolist():
            own, other = divmod(pair, classes)
            low, high = sorted((own, other))
            output = low * classes - low * (low + 1) // 2 + high - low - 1 if fit.link == "ovo" else own
            yield output, is_directed * (1 if own >= other else -1), np.flatnonzero(pairs == pair)

    def _largest(self, output: Output, frame: Frame, sign: int, texts: _Texts) -> FloatArray:
        """Rows × (code in `texts`, effect) × count. Where reasons run out, the code is MISSING and the effect NaN."""
        terms = [term for term in output.terms if term.coefficient and not term.is_intercept]
        if self.predictor.is_card:
            terms = [replace(term, mean=0.0) for term in terms]
        found = _no_reasons(frame.rows, self.count)
        least = _NO_PUSH * sum(term.importance for term in terms) if sign or self.predictor.is_card else -1.0
        # Term by term, a row could be told `NOT (job == a)` although its own job counts in its favour.
        by_column = self.predictor.form == "additive" or (self.predictor.form == "linear" and bool(sign))
        # Of terms that are added up by column, none can be passed over.
        count = len(terms) if by_column else self.count
        for rows, kept in _contenders(terms, frame, count, sign) if terms else ():
            causes = _Causes([terms[at] for at in kept], frame.take(rows), self.predictor, by_column)
            found[rows, :, : min(self.count, len(causes.effects))] = causes.ranked(self.count, sign, least, texts)
        return found


def _central(fit: Fit) -> int:
    """The output nearest the median, or the only one."""
    if fit.link != "sorted":
        return 0
    return int(np.argmin([abs(float(output.name[1:]) - 0.5) for output in fit.outputs]))


def _no_reasons(rows: int, count: int) -> FloatArray:
    found = np.empty((rows, 2, count))
    found[:, 0], found[:, 1] = MISSING, np.nan
    return found


class _Causes:
    """The candidates for some rows' reasons: terms, and then whole columns. An effect of NaN is no candidate.

    With `by_column`, a column speaks for its own terms, or in a linear table for its levels. In any table it speaks
    for all that its missing value decides, since a comparison with a value never given would be a false statement.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        frame: Frame,
        predictor: Predictor,
        by_column: bool,
        figures: FloatArray | None = None,
    ) -> None:
        """`figures` is (coefficient, mean) × terms × rows, in place of the terms' own."""
        self._frame, self._kinds = frame, predictor.roles.features
        evaluator = Evaluator(frame, predictor.fill)
        own: dict[str, list[Term]] = defaultdict(list)
        self._terms = []
        for term in terms:
            if by_column and len(term.columns) == 1 and (predictor.form == "additive" or is_level(term)):
                own[term.columns.pop()].append(term)
            else:
                self._terms.append(term)
        columns = {name: evaluator.total(parts) - sum(term.mean for term in parts) for name, parts in own.items()}
        self._holds = np.array([evaluator.holds(term.conditions) for term in self._terms]).reshape(-1, frame.rows)
        effects = self._holds.astype(float)
        for at, term in enumerate(self._terms):
            if term.column is not None:
                effects[at] = evaluator.basis(term)
        if figures is None:
            figures = np.array([(term.coefficient, term.mean) for term in self._terms]).T.reshape(2, -1, 1)
        effects *= figures[0]
        effects -= figures[1]
        read = set().union(*(term.columns for term in self._terms))
        for name in self._kinds:
            if name in read and (missing := frame[name].missing()).any():
                self._hand_over(name, missing, effects, columns)
        self._columns = list(columns)
        self.effects = np.vstack([effects, *columns.values()]) if columns else effects

    def _hand_over(self, name: str, missing: BoolArray, effects: FloatArray, columns: dict[str, FloatArray]) -> None:
        """Move to the column the effects that follow from its missing values."""
        decided = [
            at
            for at, term in enumerate(self._terms)
            if term.columns == {name}
            or term.column == name
            or any(test.column == name and test.op != "is missing" for test in term.conditions)
        ]
        if decided:
            cells = np.ix_(np.array(decided), np.flatnonzero(missing))
            total = columns.setdefault(name, np.full(len(missing), np.nan))
            parts = np.vstack([total[missing], effects[cells]])
            total[missing] = np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))
            effects[cells] = np.nan

    def ranked(self, count: int, sign: int, least: float, texts: _Texts) -> FloatArray:
        """Rows × (code, effect) × ranks, of the effects whose push in the direction of `sign` is above `least`."""
        pushes = np.multiply(self.effects.T, sign, order="C") if sign else np.abs(self.effects.T, order="C")
        pushes[np.isnan(pushes)] = -np.inf
        rows = np.arange(len(pushes))
        best = np.empty((len(rows), min(count, len(self.effects))), dtype=np.intp)
        found = np.empty(best.shape, dtype=bool)
        for rank, is_found in zip(best.T, found.T, strict=True):
            rank[:] = pushes.argmax(axis=1)
            is_found[:] = pushes[rows, rank] > least
            pushes[rows, rank] = -np.inf
        codes, at = np.full(best.shape, MISSING), np.broadcast_to(rows[:, None], best.shape)
        if (cells := found & (best < len(self._terms))).any():
            codes[cells] = _coded(2 * best[cells] + self._holds[best[cells], at[cells]], self._term_text, texts)
        for position, name in enumerate(self._columns, start=len(self._terms)):
            cells = found & (best == position)
            codes[cells] = _coded(self._frame[name].values[at[cells]], self._value_wording(name), texts)
        return np.stack([codes, np.where(found, self.effects[best, at], np.nan)], axis=1)

    def _term_text(self, key: int) -> str:
        text = term_text(self._terms[key // 2], self._kinds)
        # A rule also moves the rows where it fails, and there its own text would be a false statement.
        return text if key % 2 else f"NOT ({text})"

    def _value_wording(self, name: str) -> Callable[[float], str]:
        column = self._frame[name]

        def text(value: float) -> str:
            if value != value or (column.kind == "categorical" and value == MISSING):
                return f"{name} is missing"
            return f"{name} == {column.levels[int(value)] if column.levels else value_text(value, column.kind)}"

        return text


def _coded(keys: np.ndarray, text_of: Callable[..., str], texts: _Texts) -> IntArray:
    """The code of each key's text."""
    if keys.dtype.kind == "i" and keys.min(initial=0) >= 0:
        # Counting is quicker than sorting.
        counts = np.bincount(keys)
        distinct, positions = np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[keys]
    else:
        distinct, positions = np.unique(keys, return_inverse=True)
    return np.array([texts[text_of(key)] for key in distinct.tolist()], dtype=np.intp)[positions]


def _contenders(
    terms: Sequence[Term], frame: Frame, count: int, sign: int
) -> Iterator[tuple[IntArray | slice, IntArray]]:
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
    by_size = np.array(
        sorted(
            (at for at in levels if levels[at].column == name),
            key=lambda at: sign * terms[at].mean if sign else -abs(terms[at].mean),
        )
    )
    codes = np.array([column.codes.get(str(levels[at].value), len(column.levels)) for at in by_size.tolist()])
    order = np.argsort(column.values, kind="stable")
    for start in range(0, frame.rows, step):
        rows = order[start : start + step]
        first, last = column.values[rows[[0, -1]]]
        # A missing value may be filled with any level.
        is_absent = ((codes < first) | (codes > last)) & (first != MISSING)
        yield rows, np.delete(np.arange(len(terms)), by_size[is_absent][count:])
