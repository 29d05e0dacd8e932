"""Slow, obvious versions of the rule search: list every rule, and let cvxpy weigh them."""

import operator
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd

_COMPARISONS = {"<=": operator.le, ">": operator.gt, "==": operator.eq, "!=": operator.ne}


def small_table(seed, rows=60):
    """Few enough conditions to list every rule, with gaps in a number and in a label; and a noisy signal."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": rng.integers(0, 4, rows).astype(float),
            "rate": rng.choice([0.5, 1.5, 4.0, np.nan], rows),
            "colour": rng.choice(["red", "green", "blue", ""], rows),
            "owner": rng.choice(["no", "yes"], rows),
        }
    ).replace({"colour": {"": None}})
    signal = 2.0 * ((table["size"] > 1) & (table.colour != "red")) - 1.5 * (table.rate <= 1.5) * (table.owner == "yes")
    return table, signal.to_numpy() + rng.normal(size=rows)


def holds(table, column, op, value=None):
    cells = table[column]
    if op in _COMPARISONS:
        return (_COMPARISONS[op](cells, value) & cells.notna()).to_numpy(bool)
    return (cells.isna() if op == "is missing" else cells.notna()).to_numpy()


def cover(table, conditions):
    masks = [holds(table, test.column, test.op, test.value) for test in conditions]
    return np.all([np.ones(len(table), dtype=bool), *masks], axis=0)


def every_rule(table, max_conditions):
    """Rows × distinct rules, and the fewest conditions that give each. A number is cut at each of its values."""
    masks = []
    for name, cells in table.items():
        ops = ("<=", ">") if cells.dtype.kind in "fi" else ("==", "!=")
        masks += [holds(table, name, op, value) for value in cells.dropna().unique() for op in ops]
        masks += [holds(table, name, op) for op in ("is missing", "is not missing")]
    masks = list({mask.tobytes(): mask for mask in masks}.values())
    degrees = {}
    for degree in range(1, max_conditions + 1):
        for parts in combinations(masks, degree):
            degrees.setdefault(np.all(parts, axis=0).tobytes(), degree)
    columns = np.array([np.frombuffer(key, dtype=bool) for key in degrees]).T
    return columns.astype(float), np.array(list(degrees.values()))


def linear_columns(table, weights):
    numbers = table.select_dtypes("number").to_numpy()
    shares = weights[:, None] * ~np.isnan(numbers)
    centred = np.nan_to_num(numbers - np.average(np.nan_to_num(numbers), axis=0, weights=shares))
    return 0.4 * centred / np.sqrt(np.average(centred**2, axis=0, weights=shares))


def optimum(columns, costs, loss, constraints=lambda scores: []):
    """The least of loss(scores) + costs·|coefficients|. `loss` gives an expression and any constraints of its own."""
    coef = cp.Variable(len(costs))
    scores = columns @ coef + cp.Variable()
    value, own = loss(scores)
    problem = cp.Problem(cp.Minimize(value + costs @ cp.abs(coef)), own + constraints(scores))
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


def rules_of(model, output=0):
    return [term for term in model.fit_.outputs[output].terms if term.conditions and term.column is None]
