import numpy as np
import pytest

import titra
from tables import probabilities, with_a_driver
from titra.evaluation.evaluate import scorer_for
from titra.evaluation.method import Method
from titra.evaluation.nuisance.habits import Driver, Effect, confounding_variance, drivers, harmless
from titra.evaluation.scoring import UsualCare


def scored(harm):
    """A policy that gives the drug seven times in ten gains 20 * 0.2 * 0.02."""
    frame = with_a_driver(1_500, 0, harm).drop(columns="trait")
    return scorer_for(probabilities(frame, a=0.3, b=0.7), titra.read(frame), None, Method())


def test_a_habit_is_let_through_and_a_confounder_is_not():
    habit, confounder = scored(0), scored(-0.6)
    assert habit.nuisance.persistence.found
    assert habit.result.gain.low < 0.08 < habit.result.gain.high
    assert confounder.usual.hidden_drivers
    assert confounder.result.gain is None


def measured(frame):
    data = titra.read(frame.drop(columns="trait"))
    (found,) = drivers(data, np.full((len(data), 2), 0.5), data.reward - 0.02 * data.action, np.ones(len(data)))
    return found


@pytest.mark.parametrize("harm", [0, 0.2, 1])
def test_the_drivers_strength_and_slope_are_measured(harm):
    found = measured(with_a_driver(6_000, 1, harm))
    assert abs(found.loading[1] - found.loading[0]) == pytest.approx(0.56, abs=0.05)
    # An effect that comes at the end meets the best estimate of the driver, and so is overstated.
    assert harm - 2 * found.slope.error <= abs(found.slope.size) <= 1.8 * harm + 3 * found.slope.error
    assert harmless([found], 1) == (harm == 0)


def test_a_driver_that_harms_at_both_extremes_is_no_habit():
    frame = with_a_driver(6_000, 1, 0)
    found = measured(frame.assign(reward=frame.reward - 0.4 * (frame.trait**2 - 1) / 2**0.5 / 20))
    assert abs(found.slope.size) < 3 * found.slope.error
    assert found.bend.size == pytest.approx(-0.4, abs=0.15)
    assert not harmless([found], 1)


def test_a_driver_that_tells_whom_the_drug_suits_is_no_habit():
    frame = with_a_driver(6_000, 1, 0)
    earned = 0.05 * frame.trait * ((frame.action == "b") - 0.5)
    found = measured(frame.assign(reward=frame.reward + earned - earned.mean()))
    assert abs(found.slope.size) < 3 * found.slope.error
    assert found.response.size == pytest.approx(20 * earned.mean(), rel=0.15)
    assert not harmless([found], 1)


def test_under_a_habit_effects_that_only_later_rows_show_earn_no_verdict(monkeypatch):
    # As if the checks had missed this confounder, which makes the drug look good.
    nothing = Effect(0, 0)
    monkeypatch.setattr(UsualCare, "habits", [Driver(np.zeros(2), 1, nothing, nothing, nothing)])
    scorer = scored(-1.5)
    assert scorer.result.gain.low < 0.08 < scorer.result.gain.estimate - 0.3


def test_the_allowance_by_hand():
    driver = Driver(np.array([-0.25, 0.25]), 0.5, Effect(0.3, 0.4), Effect(9, 9), Effect(0.06, 0.08))
    always, even = np.tile([0.0, 1], (8, 1)), np.full((8, 2), 0.5)
    # Eight rows shift the driver by 8 * 0.25, and are credited with 8 * 0.25^2, which is all of usual care's.
    assert confounding_variance([driver], np.ones(8), always, even) == pytest.approx((2 * 0.5) ** 2 + 0.1**2)
