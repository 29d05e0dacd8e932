import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from linfit.evaluation.intervals import ratio_intervals, wilson

counts = st.integers(1, 10**6).flatmap(lambda rows: st.tuples(st.integers(0, rows), st.just(rows)))


@given(counts)
def test_wilson_agrees_with_statsmodels(count):
    selected, rows = count
    low, high = wilson(np.array([selected / rows]), np.array([rows]))
    assert (low[0], high[0]) == pytest.approx(proportion_confint(selected, rows, method="wilson"), abs=1e-12)


@given(st.lists(counts, min_size=2, max_size=6).filter(lambda groups: any(selected for selected, _ in groups)))
def test_a_ratio_lies_in_its_interval(groups):
    selected, rows = np.array(groups, dtype=float).T
    rates = selected / rows
    low, high = ratio_intervals(rates, rows, len(rows) - 1)
    ratios = rates / rates.max()
    assert ((low >= 0) & (low <= ratios) & (ratios <= high) & (high <= 1)).all()


def test_two_groups_give_the_bounds_that_define_the_method():
    """At a bound r, the MOVER interval of the difference p1 − r·p2 just reaches zero."""
    rates, rows = np.array([0.2, 0.6]), np.array([50.0, 80.0])
    (low1, low2), (high1, high2) = wilson(rates, rows)
    (low, _), (high, _) = ratio_intervals(rates, rows, 1)
    assert 0.2 - low * 0.6 == pytest.approx(np.hypot(0.2 - low1, low * (high2 - 0.6)))
    assert high * 0.6 - 0.2 == pytest.approx(np.hypot(high1 - 0.2, high * (0.6 - low2)))


@pytest.mark.parametrize(
    ("truth", "rows"),
    [([0.3, 0.5], [200, 300]), ([0.4] * 6, [60] * 6), ([0.05, 0.05, 0.2, 0.2], [40, 500, 10, 300])],
)
def test_the_lowest_ratios_interval_covers_even_where_groups_tie(truth, rows):
    truth, rows = np.array(truth), np.array(rows)
    samples = np.random.default_rng(0).binomial(rows, truth, (600, len(rows))) / rows
    pairs = len(rows) * (len(rows) - 1) // 2
    low, high = np.array([np.min(ratio_intervals(rates, rows, pairs), axis=1) for rates in samples]).T
    ratio = truth.min() / truth.max()
    assert ((low <= ratio) & (ratio <= high)).mean() > 0.93
