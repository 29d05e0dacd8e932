"""Suspect columns: identifiers, those with a code for missing values, and those that give the target away."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.errors import listed
from linfit.models.base.frame import Column

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|key)|(row[\W_]?)?(index|idx|no|nr|#)|row(names?)?|unnamed: 0)|.*[a-z](Id|ID)"
)
# These also name amounts, so they count only for a column that rises on every row.
_SERIAL_NAME = re.compile(r"(?i:(.*[\W_])?(no|nr|num|number|ref|code|serial)\.?)|.*[a-z](No|Nr|Number)")
_MISSING_CODE = re.compile(r"-9+|-\d00+|999+")
_MIN_COUNTER_ROWS = 10
_MAX_CODES = 100
_YEARS = (1500, 2200)
_LONG_NUMBER = 1e12
_BY_CHANCE = 13  # rows × the adjusted R² of four groups exceeds this once in a thousand times

_MAX_CELLS = 2_000_000
_MAX_ROWS = 20_000
_MIN_ROWS = 20
_MAX_BINS = 200
_ROWS_PER_BIN = 8
_MAX_TERMS = 16
_SUSPICIOUS = 0.98  # share of the target's variance that one column explains
_EXACT = 1e-7  # share that a formula leaves unexplained; amounts rounded to cents stay below it

Sort = Literal["identifier", "row counter", "code", "sorted"]


def identifier_sort(name: str, column: Column, target: Column) -> Sort | None:
    """A code, such as a shop's number, recurs, and so can be categorical. What is only `sorted` may be either."""
    values = column.values[~column.missing()]
    if column.kind != "number" or len(values) < 2 or (values != np.floor(values)).any():
        return None
    distinct = len(np.unique(values))
    if _ID_NAME.fullmatch(name):
        return "code" if distinct <= min(_MAX_CODES, len(values) / 2) else "identifier"
    low, high = values.min(), values.max()
    if distinct < max(len(values), _MIN_COUNTER_ROWS) or (_YEARS[0] <= low and high <= _YEARS[1]):
        return None
    if high == low + distinct - 1:
        return "row counter"
    if low >= _LONG_NUMBER and high < 10 * low:
        return "identifier"
    if not (np.diff(column.values) > 0).all():
        return None
    return "identifier" if _SERIAL_NAME.fullmatch(name) or _counts_rows(values, target) else "sorted"


def _counts_rows(rising: FloatArray, target: Column) -> bool:
    """Whether these are serial numbers with some skipped, and not a measurement that the file is sorted by."""
    # Measurements that lay this close together would sometimes be equal.
    if np.mean(np.diff(rising) == 1) >= 0.5:
        return True
    target = target.take(~target.missing())
    rows = len(target.values)
    if rows < _MIN_ROWS or np.ptp(target.values) == 0:
        return False
    # Other measurements thin out toward their ends, or say something about the target.
    unevenness = np.abs((rising - rising[0]) / np.ptp(rising) - np.linspace(0, 1, len(rising))).max()
    quarters = np.arange(rows) * 4 // rows
    return unevenness < 2 / len(rising) ** 0.5 and _explained(quarters, _outcomes(target)) < _BY_CHANCE / rows


def missing_codes(columns: Mapping[str, Column]) -> dict[float, list[str]]:
    """Numbers such as -200 and 999 that recur far from all other values, with the columns that they do so in."""
    found: dict[float, list[str]] = {}
    for name, column in columns.items():
        values = column.values[~column.missing()]
        for end in (values.min(), values.max()) if column.kind == "number" and len(values) else ():
            others = values[values != end]
            is_code = _MISSING_CODE.fullmatch(f"{end:.15g}") and _MIN_ROWS <= len(others) <= len(values) - 3
            if is_code and (end < 0 <= others.min() or np.abs(others - end).min() > 5 * others.std() > 0):
                found.setdefault(float(end), []).append(name)
    return found


@dataclass(frozen=True)
class Leak:
    columns: tuple[str, ...]
    reason: str
    certain: bool  # the target is these columns under another name, and not just well predicted by them


def find_leaks(features: Mapping[str, Column], target: Column) -> list[Leak]:
    known = np.flatnonzero(~target.missing())
    size = min(len(known), _MAX_ROWS, max(_MAX_CELLS // max(len(features), 1), 10 * _MIN_ROWS))
    rows = np.random.default_rng(0).choice(known, size, replace=False)
    features, target = {name: column.take(rows) for name, column in features.items()}, target.take(rows)
    if size < _MIN_ROWS or np.ptp(target.values) == 0:
        return []
    leaks = list(_formulas(features, target.values)) if target.kind == "number" else []
    named = {name for leak in leaks for name in leak.columns}
    outcomes, zeros = _outcomes(target), target.values == 0
    # Such as a claim's cost, beside the number of claims.
    is_rare = target.kind == "number" and _MIN_ROWS <= (~zeros).sum() < size / 2
    for name, column in features.items():
        # A date is always known. Where it tells much, validation goes by time.
        if name in named or column.kind == "date":
            continue
        if is_rare and column.kind == "number" and ((column.values == 0) == zeros).all():
            leaks.append(Leak((name,), f"{name!r} is 0 exactly where the target is", True))
        elif _explained(groups := _groups(column), outcomes) >= _SUSPICIOUS:
            pairs = len(np.unique(np.column_stack([groups, _groups(target)]), axis=0))
            is_copy = target.kind == "categorical" and pairs == groups.max() + 1 == outcomes.shape[1]
            reason = "is the target in other words" if is_copy else "all but determines the target"
            leaks.append(Leak((name,), f"{name!r} {reason}", is_copy))
    return leaks


def _ranks(values: FloatArray) -> FloatArray:
    """Between 0 and 1, with equal values at their mean rank."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[positions] / len(values)


def _groups(column: Column) -> IntArray:
    """Rows with the same level, or with nearby numbers. Missing values are a group of their own."""
    keys = column.values
    bins = min(_MAX_BINS, len(keys) // _ROWS_PER_BIN)
    if column.kind != "categorical" and len(np.unique(keys)) > bins:
        keys = np.where(column.missing(), -1, np.floor(_ranks(keys) * bins))
    return np.unique(keys, return_inverse=True)[1]


def _outcomes(target: Column) -> FloatArray:
    """One indicator for each class, or the ranks of a number, so that a few large values do not decide."""
    if target.kind == "categorical":
        return (target.values[:, None] == np.unique(target.values)).astype(float)
    return _ranks(target.values)[:, None]


def _explained(groups: IntArray, outcomes: FloatArray) -> float:
    """Adjusted R² of the groups' means."""
    sizes = np.bincount(groups)
    if 2 * len(sizes) > len(groups):
        return 0.0
    centred = outcomes - outcomes.mean(axis=0)
    between = sum((np.bincount(groups, outcome) ** 2 / sizes).sum() for outcome in centred.T)
    return 1 - (1 - between / (centred**2).sum()) * (len(groups) - 1) / (len(groups) - len(sizes))


def _formulas(features: Mapping[str, Column], target: FloatArray) -> Iterator[Leak]:
    """Weighted sums and products of columns that equal the target. There may be several."""
    numbers = {name: c.values for name, c in features.items() if c.kind == "number" and c.missing().mean() < 0.1}
    views = {"sum": (numbers, target)}
    if (target > 0).all():
        logs = {name: np.log(values) for name, values in numbers.items() if not (values <= 0).any()}
        views["product"] = (logs, np.log(target))
    for word, (columns, goal) in views.items():
        while found := _exact_fit(columns, goal):
            names, is_plain = found
            formula = f"the {word}" if is_plain else f"a weighted {word}"
            if len(names) == 1:
                formula = "a copy" if is_plain else "an exact function"
            yield Leak(names, f"the target is {formula} of {listed(map(repr, names))}", is_plain)
            for (others, _), name in itertools.product(views.values(), names):
                others.pop(name, None)


def _exact_fit(columns: Mapping[str, FloatArray], goal: FloatArray) -> tuple[tuple[str, ...], bool] | None:
    """A few columns that reproduce the goal, and whether they do so with weights of ±1 and no constant."""
    if not columns:
        return None
    matrix = np.column_stack(list(columns.values()))
    complete = ~np.isnan(matrix).any(axis=1)
    matrix, goal = matrix[complete], goal[complete]
    if len(goal) < _MIN_ROWS or np.ptp(goal) == 0:
        return None
    (standard, scales), (standard_goal, goal_scale) = _standardised(matrix), _standardised(goal)
    chosen = _forward_selection(standard, standard_goal)
    if not chosen:
        return None
    weights = np.linalg.lstsq(standard[:, chosen], standard_goal)[0]
    needed = {j: w * goal_scale / scales[j] for j, w in sorted(zip(chosen, weights, strict=True)) if w**2 > _EXACT}
    signed_sum = matrix[:, list(needed)] @ np.sign(list(needed.values()))
    is_plain = bool(np.linalg.norm((signed_sum - goal) / goal_scale) ** 2 <= 10 * _EXACT)
    return tuple(name for j, name in enumerate(columns) if j in needed), is_plain


def _standardised(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Centred and of unit length, with the scale that made it so. Constant columns become zero."""
    peak = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
    centred = values / peak - (values / peak).mean(axis=0)
    length = np.linalg.norm(centred, axis=0)
    return centred / np.where(length > 1e-12, length, np.inf), peak * length


def _forward_selection(matrix: FloatArray, goal: FloatArray) -> list[int]:
    """Columns, added greedily until they reproduce the goal; none if a few do not."""
    chosen = []
    for _ in range(min(_MAX_TERMS, len(goal) // 3, matrix.shape[1])):
        lengths = np.einsum("ij,ij->j", matrix, matrix)
        gains = (goal @ matrix) ** 2 / np.where(lengths > 1e-12, lengths, np.inf)
        best = int(gains.argmax())
        if not gains[best]:
            break
        chosen.append(best)
        direction = matrix[:, best] / np.sqrt(lengths[best])
        goal, matrix = goal - direction * (direction @ goal), matrix - np.outer(direction, direction @ matrix)
        if goal @ goal <= _EXACT:
            return chosen
    return []
