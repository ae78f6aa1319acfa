import numpy as np
import pytest

import titra
from tables import probabilities, with_a_driver
from titra.evaluation.evaluate import scorer_for
from titra.evaluation.method import Method
from titra.evaluation.nuisance.habits import Driver, confounding_variance, drivers


def scored(harm):
    """A policy that gives the drug seven times in ten gains 20 * 0.2 * 0.02."""
    frame = with_a_driver(1_500, 0, harm)
    return scorer_for(probabilities(frame, a=0.3, b=0.7), titra.read(frame), None, Method())


def test_a_habit_is_let_through_and_a_confounder_is_not():
    habit, confounder = scored(0), scored(-0.6)
    assert habit.nuisance.persistence.found
    assert habit.result.gain.low < 0.08 < habit.result.gain.high
    assert confounder.usual.hidden_drivers
    assert confounder.result.gain is None


@pytest.mark.parametrize("harm", [0, 0.2, 1])
def test_the_drivers_strength_and_effect_are_measured(harm):
    data = titra.read(with_a_driver(6_000, 1, harm))
    residuals = data.reward - 0.02 * data.action
    (found,) = drivers(data, np.full((len(data), 2), 0.5), residuals, np.ones(len(data)))
    assert abs(found.loading[1] - found.loading[0]) == pytest.approx(0.56, abs=0.05)
    # An effect that comes at the end meets the best estimate of the driver, and so is overstated.
    assert harm - 2 * found.error <= abs(found.effect) <= 1.8 * harm + 3 * found.error


def test_the_allowance_by_hand():
    driver = Driver(np.array([-0.25, 0.25]), effect=0.3, error=0.4)
    assert confounding_variance([driver], np.array([-4.0, 4.0])) == pytest.approx((2 * 0.5) ** 2)
