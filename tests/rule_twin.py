"""Slow, obvious versions of the rule search: list every rule, and let cvxpy weigh them."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
from mixed_table import holds
from smooth_judge import solve


def small_table(seed, rows=60):
    """Few enough conditions to list every rule, with missing numbers and levels; and a noisy signal."""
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


def all_hold(table, conditions):
    masks = [holds(table[test.column], test.op, test.value) for test in conditions]
    return np.all([np.ones(len(table), dtype=bool), *masks], axis=0)


def every_rule(table, max_conditions):
    """Rows × distinct rules, and the fewest conditions that give each. A number is cut at each of its values."""
    masks = []
    for _, cells in table.items():
        ops = ("<=", ">") if cells.dtype.kind in "fi" else ("==", "!=")
        masks += [holds(cells, op, value) for value in cells.dropna().unique() for op in ops]
        masks += [holds(cells, op) for op in ("is missing", "is not missing")]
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
    return solve(value + costs @ cp.abs(coef), own + constraints(scores))


def rules_of(model, output=0):
    return [term for term in model.fit_.outputs[output].terms if term.conditions and term.column is None]
