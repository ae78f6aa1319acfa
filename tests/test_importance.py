import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import titra
from tables import steps
from titra.evaluation.importance import Weights
from titra.evaluation.intervals import Bootstrap, Estimate, Interval


def padded_total(lengths, ratios, terms, discount, copies):
    """The textbook formula on padded arrays, with each episode counted `copies` times."""
    present = np.arange(max(lengths)) < np.array(lengths)[:, None]
    weight, term = np.ones(present.shape), np.zeros(present.shape)
    weight[present], term[present] = ratios, terms
    weight = weight.cumprod(axis=1) * copies[:, None]
    return np.sum(discount ** np.arange(max(lengths)) * (weight * term).sum(axis=0) / weight.sum(axis=0))


def test_weighted_per_decision_by_hand():
    # Step 0: (2 * 1 + 1 * 4) / 3 = 2. Step 1: the ended episode keeps its weight of 1, so 6 * 7 / 7 = 6.
    weights = Weights.of(titra.read(steps([2, 1])), np.array([2.0, 3, 1]), 0.5)
    assert weights.total(np.array([1.0, 7, 4])).value == pytest.approx(2 + 0.5 * 6)
    assert weights.effective_patients == pytest.approx(7**2 / (6**2 + 1))


@given(st.lists(st.integers(1, 5), min_size=2, max_size=6), st.integers(0, 1000))
def test_totals_and_influences_match_the_padded_formula(lengths, seed):
    rng = np.random.default_rng(seed)
    ratios, terms = rng.choice([0, 0.5, 1, 3], sum(lengths)), rng.normal(size=sum(lengths))
    ratios[: lengths[0]] = 1.5
    total = Weights.of(titra.read(steps(lengths)), ratios, 0.9).total(terms)
    exact = padded_total(lengths, ratios, terms, 0.9, np.ones(len(lengths)))
    nudged = [padded_total(lengths, ratios, terms, 0.9, 1 + 1e-6 * one) for one in np.eye(len(lengths))]
    assert total.value == pytest.approx(exact)
    np.testing.assert_allclose(total.influence, (np.array(nudged) - exact) / 1e-6, atol=1e-5)


@pytest.mark.parametrize("ratios", [(0.5, 0.5), (2, 2), (0.5, 2)])
def test_ten_thousand_steps_do_not_overflow(ratios):
    weights = Weights.of(titra.read(steps([10_000] * 2)), np.repeat(ratios, 10_000), 1.0)
    total = weights.total(np.ones(20_000))
    assert total.value == pytest.approx(10_000)
    assert np.isfinite(total.influence).all()
    assert weights.effective_patients == pytest.approx(2 if ratios[0] == ratios[1] else 1)


@pytest.mark.parametrize("patients", [15, 300, 5000])
def test_intervals_for_a_mean_hold_it(patients):
    rng = np.random.default_rng(0)
    bootstrap, held = Bootstrap(patients, rng), []
    for sample in rng.normal(size=(200, patients)):
        _, low, high = bootstrap.interval(Estimate(sample.mean(), sample / patients))
        held.append(low <= 0 <= high)
    assert 0.91 <= np.mean(held) <= 0.99


def test_an_interval_prints_to_its_own_precision():
    assert str(Interval(0.83123, 0.8101, 0.8544)) == "0.831 (0.810 to 0.854)"
    assert str(Interval(-1234.5, -1400, -1000)) == "-1,234 (-1,400 to -1,000)"
