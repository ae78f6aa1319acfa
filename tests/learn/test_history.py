import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from titra.learn.models import history
from titra.learn.models.history import Summary, summarise

EVERY = [Summary(kind) for kind in range(13)]


def test_each_summary_by_hand():
    readings = np.array([[np.nan], [10], [np.nan], [20], [7]])
    found = summarise(EVERY, readings, np.array([0, 0, 1, 0, 0]), np.array([0, 1, 2, 3, 0])).T
    expected = {
        history.FIRST: [np.nan, 10, 10, 10, 7],
        history.LAST: [np.nan, 10, 10, 10, 7],
        history.LOWEST: [np.nan, 10, 10, 10, 7],
        history.HIGHEST: [np.nan, 10, 10, 20, 7],
        history.TWO_AGO: [np.nan, np.nan, np.nan, 10, 7],
        history.THREE_AGO: [np.nan, np.nan, np.nan, np.nan, 7],
        history.RECENT: [np.nan, 10, 10, 13, 7],
        history.MEAN: [np.nan, 10, 10, 15, 7],
        history.PREVIOUS: [0, 1, 1, 0, 0],
        history.LATELY: [0, 0.3, 0.51, 0.357, 0],
        history.TOTAL: [0, 1, 2, 2, 0],
        history.UNCHANGED: [0, 1, 2, 1, 0],
        history.STEP: [0, 1, 2, 3, 0],
    }
    np.testing.assert_allclose(found, [expected[it.kind] for it in EVERY], rtol=1e-6)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.floats(0, 1, exclude_max=True), st.integers(0, 99))
def test_a_row_knows_only_its_own_episodes_past(lengths, place, seed):
    rng, step = np.random.default_rng(seed), np.concatenate([np.arange(it) for it in lengths])
    row = int(place * len(step))
    (readings, other), (action, changed) = rng.normal(size=(2, len(step), 1)), rng.integers(2, size=(2, len(step)))
    own = slice(row - step[row], row)
    other[own], other[row], changed[own] = readings[own], readings[row], action[own]
    np.testing.assert_array_equal(*(summarise(EVERY, *it, step)[row] for it in ((readings, action), (other, changed))))
