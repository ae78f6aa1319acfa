"""The pure estimators, against cases worked by hand and identities that must hold exactly."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import titra
from tables import steps
from titra.evaluation import estimators
from titra.evaluation.estimators import Predictions, Ratios
from titra.evaluation.intervals import Estimate
from titra.evaluation.weights import Weights, longest_affordable, ratios_of


def table(lengths, reward=0.0, **options):
    return titra.read(steps(lengths, **options).assign(reward=reward))


def ratios(logged, variance=0.0, untried=0.0):
    return Ratios(*np.broadcast_arrays(np.array(logged, float), variance, untried, 0.0))


def adjusted(data, predicted, ratio, weight, discount=1.0):
    errors = estimators.residuals(data, data.reward, predicted, 1.0 * ~data.terminal, discount)
    ahead = estimators.residuals_ahead(data, errors, np.ones(len(data)), discount)
    return estimators.history_adjusted(data, predicted.policy, ahead, 0 * ahead, weight, ratios(ratio))


def products_before(data, ratio):
    return np.concatenate([np.cumprod([1, *it[:-1]]) for it in np.split(ratio, data.first[1:])])


def test_residuals_by_hand():
    data = table([2, 1], [1.0, 2, 3], ended=[True, False])
    predicted = Predictions(np.array([5.0, 1, 4]), np.array([6.0, 4, 7]), np.array([2.0, 9, 8]))
    # Half of such rows are followed, so the next value's surprise counts twice. The last row is censored.
    errors = estimators.residuals(data, data.reward, predicted, np.array([2.0, 0, 0]), 0.5)
    assert errors.tolist() == [1 + 0.5 * (2 + 2 * (4 - 2)) - 5, 2 - 1, 3 + 0.5 * 8 - 4]
    assert estimators.residuals_ahead(data, errors, np.array([1.0, 2, 1]), 0.5).tolist() == [-1 + 0.5 * 2 * 1, 1, 3]


def test_an_estimate_and_its_influences_by_hand():
    data = table([2, 1], [0.0, 1, 3])
    estimate = adjusted(data, Predictions(*np.zeros((3, 3))), [2, 0.5, 0], np.ones(3))
    # The episodes give 1 + (2 - 1) + (0.5 - 1), and 3 + (0 - 1) * 3.
    assert (estimate.value, estimate.influence.tolist()) == (0.75, [0.375, -0.375])


@given(st.lists(st.integers(1, 5), min_size=2, max_size=6), st.floats(0.1, 1), st.integers(0, 99))
def test_exact_weights_give_the_doubly_robust_recursion(lengths, discount, seed):
    rng = np.random.default_rng(seed)
    data = table(lengths, rng.normal(size=sum(lengths)))
    predicted, ratio = Predictions(*rng.normal(size=(3, len(data)))), rng.uniform(0, 3, len(data))
    values = np.zeros(data.episodes)
    for row in reversed(range(len(data))):
        target = data.reward[row] + discount * values[data.episode[row]]
        values[data.episode[row]] = predicted.policy[row] + ratio[row] * (target - predicted.taken[row])
    weight = discount**data.step * products_before(data, ratio)
    assert adjusted(data, predicted, ratio, weight, discount).value == pytest.approx(values.mean())


@pytest.mark.parametrize("synergy", [0, 1])
def test_rough_weights_miss_only_what_decisions_do_together(synergy):
    # Every course of three fair tosses, once. Whatever the model says of the rows, always dosing is worth 6 + synergy.
    doses = np.array(list(product((0, 1), repeat=3)))
    returns = doses @ [1, 2, 3] + synergy * doses.prod(axis=1)
    data = table([3] * 8, (returns[:, None] * [0, 0, 1.0]).ravel())
    wrong, ratio = np.random.default_rng(0).normal(size=(3, 2)), 2.0 * doses.ravel()
    predicted = Predictions(wrong[data.step, doses.ravel()], wrong[data.step, 1], np.zeros(24))
    assert adjusted(data, predicted, ratio, products_before(data, ratio)).value == pytest.approx(6 + synergy)
    assert adjusted(data, predicted, ratio, np.ones(24)).value == pytest.approx(6 + synergy / 2)


def test_the_design_counts_what_the_sample_did_not_show():
    # One patient in ten is treated, and none of these four was. One more error of 2 stands for those not seen.
    data, errors = table([1] * 4), np.array([1.0, -1, 2, 0])
    assert estimators.unseen_variance(data, errors, np.ones(4), ratios([0] * 4, 9)) == (9 * (6 + 4) - 6) / 16
    assert estimators.unseen_variance(data, errors, np.ones(4), ratios([0, 0, 10, 0], 9)) == 0
    assert estimators.unseen_variance(data, errors, np.ones(4), ratios([1] * 4, 0, 0.5)) == 0.5**2 * 6 / 4


def test_interactions_count_only_for_a_modelled_share_of_a_clear_gain():
    clear, faint = Estimate(5.0, np.zeros(9), 9.0), Estimate(2.0, np.zeros(9), 9.0)
    assert [estimators.interaction_variance(clear, share) for share in (0, 0.5, 1)] == [0, 0.25, 1]
    assert estimators.interaction_variance(faint, 1) == 0


def test_an_interval_is_students():
    values = np.array([1.0, -1] * 5)
    assert Estimate(0.0, values / 10).interval().high == pytest.approx(2.262157 / 3)
    lone = Estimate(0.0, np.eye(100)[0])
    assert lone.interval().high / lone.standard_error > 3


def test_ratios_by_hand():
    data = titra.read(steps([1] * 4).assign(action=["a", "b", "b", "a"]))
    policy, usual = np.array([[1.0, 0]] * 4), np.array([[0.25, 0.75]] * 3 + [[0.01, 0.99]])
    found = ratios_of(data, policy, np.array([False, False, True, False]), usual)
    np.testing.assert_allclose(found[:3], [[4, 0, 1, 10], [3, 3, 0, 0.99], [0, 0, 0, 0.9]])


@pytest.mark.parametrize(("episodes", "length", "exact"), [(300, 2, True), (300, 6, False), (40_000, 6, True)])
def test_weights_are_exact_wherever_the_patients_allow(episodes, length, exact):
    data = table([length] * episodes)
    ladder = Weights.ladder(data, ratios(2.0 * data.action, 1), np.ones(len(data)), np.ones(len(data)))
    assert ladder[-1].effective == pytest.approx(episodes / (1 + length))
    assert (longest_affordable(ladder).memory == 1, longest_affordable(ladder).modelled == 0) == (exact, exact)


def test_collapsed_weights_do_not_pass_for_precise_ones():
    data = table([2_000] * 20)
    ladder = Weights.ladder(data, ratios(2.0 * data.action, 1), np.ones(len(data)), np.ones(len(data)))
    assert np.isfinite(ladder[0].rows).all()
    assert ladder[0].effective < ladder[-1].effective / 3
