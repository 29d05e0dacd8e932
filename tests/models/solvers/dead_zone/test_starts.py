"""The search's quick ways to its convex starts, against the general solvers."""

from dataclasses import replace

import numpy as np
import pytest
from samples import weighted_block

from linfit.models.solvers.conditioning import condition
from linfit.models.solvers.dead_zone.zone import ConvexStarts, Zone, continuous_fit
from linfit.models.solvers.rows import Levels, Rows
from linfit.models.solvers.solution import Penalty


@pytest.mark.parametrize(("rows", "width", "levels", "relative"), [(300, 4, 0, True), (900, 100, 30, False)])
def test_small_and_wide_starts_are_optimal(rows, width, levels, relative):
    block, zone = weighted_block(0, rows, width), Zone(0.3, relative, 1)
    if levels:
        block = replace(block, X=replace(block.X, levels=(Levels(np.arange(rows) % (levels + 1), levels),)))
    whole = Rows.in_memory(block)
    median, *_, continuous = ConvexStarts(block, condition(whole, Penalty.none(whole.width))).others(zone)
    for coef, own in ((median, Zone(0.0, False, 1)), (continuous, zone)):
        excess = np.maximum(np.abs(block.y - block.X.times(coef)) - own.half_widths(block.y), 0) * own.costs(block.y)
        assert np.average(excess, weights=block.weights) == pytest.approx(continuous_fit(whole, own).objective, 1e-8)
