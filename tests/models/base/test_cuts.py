"""Cut points part the rows as quantiles do, and are round."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linfit.models.base.cuts import cut_points
from linfit.models.base.dates import date_text


@pytest.mark.parametrize(
    ("values", "cuts"),
    [
        ([0, 1], [0]),
        ([3, 4, 5], [3, 4]),
        ([0.121, 0.122, 0.1234567], [0.121, 0.123]),
        ([-0.37, 0.52, 1870.5, 2113.25], [0, 1000, 2000]),
        ([1e9 + 0.11, 1e9 + 0.29], [1e9 + 0.2]),
        ([5.0, np.nan], []),
    ],
)
def test_known_cut_points(values, cuts):
    assert cut_points(np.array(values, dtype=float), 9) == cuts


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2, unique=True))
def test_a_cut_point_parts_its_neighbours(pair):
    (cut,) = cut_points(np.array(pair), 9)
    assert min(pair) <= cut < max(pair)


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_cut_points_split_as_the_quantiles_of_the_repeated_rows(seed, count):
    rng = np.random.default_rng(seed)
    values, repeats = rng.lognormal(size=70).round(2), rng.integers(1, 4, 70)
    repeated = np.sort(values.repeat(repeats))
    quantiles = repeated[np.arange(1, count + 1) * (len(repeated) - 1) // (count + 1)]
    cuts = cut_points(values, count, repeats.astype(float))
    assert cuts == cut_points(rng.permutation(repeated), count)
    assert len(cuts) == count
    assert {(values <= cut).sum() for cut in cuts} >= {(values <= q).sum() for q in quantiles} - {70}


def test_dates_are_cut_at_the_roundest_moment():
    moments = ["2024-03-01T18:20", "2024-03-04T07:05", "2024-03-04T09:30:10", "2024-03-04T09:30:10.004"]
    days = np.array(moments, dtype="datetime64[us]").astype(np.int64) / 86_400e6
    texts = [date_text(cut) for cut in cut_points(days, 9, kind="date")]
    assert texts == ["2024-03-02", "2024-03-04 08:00:00", "2024-03-04 09:30:10"]
