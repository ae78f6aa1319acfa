import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import titra
from tables import steps
from titra.learn.models.bellman import Transitions, settle, sums_ahead
from titra.learn.models.held_out import HeldOut
from titra.learn.models.linear import held_out_linear
from titra.learn.models.neighbours import Neighbours, Sample, shrunk_means


def sample_of(data):
    return Sample.of(data.state.to_numpy(np.float32), data.action, len(data.actions))


def test_sums_ahead_by_hand():
    data = titra.read(steps([3, 1, 2]))
    assert sums_ahead(data, np.array([1.0, 2, 4, 8, 16, 32]), 0.5).tolist() == [3, 4, 4, 8, 32, 32]


def test_the_linear_score_recovers_a_sum_and_never_sees_its_own_fold():
    rng = np.random.default_rng(0)
    x, folds, ones = rng.uniform(size=(500, 4)), np.arange(500) % 5, np.ones(500)
    exact = x @ [[1.0], [2], [0], [-3]] + 7
    np.testing.assert_allclose(held_out_linear(x, exact, folds, ones), exact, atol=0.01)
    noise = rng.normal(size=(500, 1))
    assert np.corrcoef(held_out_linear(rng.normal(size=(500, 300)), noise, folds, ones).T, noise.T)[0, 1] < 0.15


def test_a_counted_row_is_as_good_as_its_copies():
    rng = np.random.default_rng(0)
    x, y, folds, counts = rng.normal(size=(60, 3)), rng.normal(size=(60, 1)), np.arange(60) % 5, rng.integers(1, 5, 60)
    copies = np.repeat(np.arange(60), counts)
    whole = held_out_linear(x[copies], y[copies] + x[copies, :1], folds[copies], np.ones(len(copies)))
    np.testing.assert_allclose(held_out_linear(x, y + x[:, :1], folds, counts)[copies], whole, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_folds_own_targets_never_reach_its_held_out_neighbours(seed):
    rng = np.random.default_rng(seed)
    sample, folds = Sample.of(rng.normal(size=(400, 2)).round(1), rng.integers(2, size=400), 2), np.arange(400) % 5
    target = rng.normal(size=400)
    one, other = (HeldOut.of(sample, target + it, folds, np.random.default_rng(0), 5) for it in (0, 9.0 * (folds == 2)))
    for size in one.sizes:
        same = np.isclose(one.at(size)[one.point], other.at(size)[other.point]).all(axis=1)
        assert (same == (folds == 2)).all()
    some = one[np.arange(0, 400, 7)]
    np.testing.assert_array_equal(some.at(15)[some.point], one.at(15)[one.point][::7])


def test_trees_grown_on_samples_of_a_large_table_keep_their_node_size():
    rng = np.random.default_rng(0)
    sample = Sample.of(rng.normal(size=(150_000, 1)), np.zeros(150_000), 1)
    whole, thinned = sample._grow(None, 6, 3000, rng, 1), sample.grow(None, 6, 3000, rng)
    assert thinned.trees.leaf_count == pytest.approx(whole.trees.leaf_count, rel=0.15)
    assert 3000 <= thinned.seams.min() < 3300


def test_shrinkage_by_hand():
    # The mean of all is 6 / 4. An action with no rows gets that mean, and never 0.
    means = shrunk_means(np.array([[6.0, 0, 0]]), np.array([[3.0, 1, 0]]), 1.0)
    assert means.tolist() == [[1.875, 0.75, 1.5]]


def test_no_transition_crosses_from_one_patient_to_the_next():
    data = titra.read(steps([2, 1, 3]))
    successor = Transitions.of(data, sample_of(data), 0.9, np.random.default_rng(0)).successor
    assert np.argwhere(successor.toarray()).tolist() == [[0, 1], [3, 4], [4, 5]]


def test_a_censored_row_borrows_the_future_of_its_like():
    frame = steps([4] * 40, ended=False).assign(x=lambda it: 100 * (it.episode % 2) + it.time % 2)
    data = titra.read(frame)
    successor = Transitions.of(data, sample_of(data), 0.9, np.random.default_rng(0)).successor
    np.testing.assert_allclose(successor @ frame.x.to_numpy(float), frame.x // 100 * 100 + 1 - frame.x % 2)


@given(st.integers(0, 1000), st.sampled_from([0.5, 0.99, 0.9999]))
def test_sweeps_reach_the_exact_solution(seed, discount):
    rng = np.random.default_rng(seed)
    moves, reward = rng.dirichlet(np.full(30, 0.05), (2, 30)), rng.normal(size=(2, 30))
    values, settled = settle(lambda it: (reward + discount * moves @ it).max(axis=0), np.zeros(30), 1e-9)
    best = (reward + discount * moves @ values).argmax(axis=0), np.arange(30)
    assert settled
    exact = np.linalg.solve(np.eye(30) - discount * moves[best], reward[best])
    np.testing.assert_allclose(values, exact, atol=1e-4 * np.abs(exact).max())


def test_values_that_grow_for_ever_are_not_called_settled():
    assert not settle(lambda values: values + 1, np.zeros(100_000), 1e-6)[1]


@given(st.integers(0, 1000))
def test_spread_is_the_transpose_of_sums(seed):
    rng = np.random.default_rng(seed)
    sample = Sample.of(rng.integers(0, 5, (60, 2)).astype(np.float32), rng.integers(0, 3, 60), 3)
    near = Neighbours.of(sample, sample.grow(None, 4, 8, rng).trees)
    values, weights = rng.normal(size=60), rng.normal(size=near.counts.shape)
    assert np.sum(weights * near.sums(values)) == pytest.approx(near.spread(weights) @ values)


def test_merging_leaves_at_their_seams_gives_the_coarser_tree():
    rng = np.random.default_rng(0)
    sample = Sample.of(rng.random((500, 3), np.float32), np.zeros(500, int), 1)
    grown = sample.grow(rng.normal(size=500), 3, 2, rng)
    sizes = np.bincount((np.cumsum(grown.seams >= 40) - 1)[grown.trees.leaves(sample.states)].ravel())
    assert sizes.max() < 40
    assert sizes.mean() > 10
