"""Telling a habit from a confounder.

Something unrecorded may guide treatment and yet have no bearing on the outcome, as a clinician's taste in doses does.
Over a long episode, the surprises in its actions measure that driver. It can then be set against the outcomes, and
whatever effect the data leave possible is carried into the interval.

A driver U of unit variance moves the log odds of the actions by k U v. With u_t = v . (action - chances), of variance
i_t, the estimate of U before row t is k S_t / (1 + k^2 I_t), where S_t and I_t are the sums of the earlier u and i.
"""

from typing import NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.data.actions import one_hot
from titra.data.trajectories import Trajectories
from titra.evaluation.nuisance.hidden import LEAST_Z, sums_before

# In standard deviations of the returns: the effect of a standard deviation of a driver that must be ruled out.
LARGEST_EFFECT = 0.25
_ERRORS, _MOST_DRIVERS = 2.0, 3


class Driver(NamedTuple):
    """`loading` is k v. `effect` is that of one standard deviation of the driver on the return, with its `error`."""

    loading: Floats
    effect: float
    error: float


def drivers(data: Trajectories, chances: Floats, residuals: Floats, base: Floats) -> list[Driver]:
    """One for each direction in which actions stray from the `chances`, which have seen no earlier doses.

    The `residuals` are Bellman's, of each row given its action, so they hold nothing that the driver does by way of
    treatment. `base` is each row's discounted weight.
    """
    surprise, found = one_hot(data.action, chances.shape[1]) - chances, []
    echoes = surprise.T @ sums_before(data, surprise)
    for direction in np.linalg.eigh(echoes + echoes.T)[1].T[::-1][:_MOST_DRIVERS]:
        own, information = surprise @ direction, chances @ direction**2 - (chances @ direction) ** 2
        earlier, known = sums_before(data, own), sums_before(data, information)
        # The chances add up to 1, so one direction holds nothing but rounding.
        if information.mean() < 1e-5 or own @ earlier <= LEAST_Z * np.linalg.norm(own * earlier):
            break
        strength = own @ earlier / (information @ known)
        estimate = strength**0.5 * earlier / (1 + strength * known)
        # The slope of a row's residual on the driver, times the rows of an episode.
        terms = data.by_patient(base * estimate * residuals) / (base @ estimate**2) * base.sum() / data.episodes
        found.append(Driver(strength**0.5 * direction, float(terms.sum()), float(terms.std() * len(terms) ** 0.5)))
    return found


def harmless(found: list[Driver], spread: float) -> bool:
    """Whether there are drivers, and each is shown to move returns of this `spread` by little, if at all."""
    bounds = [abs(driver.effect) + _ERRORS * driver.error for driver in found]
    return len(found) > 0 and max(bounds) < LARGEST_EFFECT * spread


def confounding_variance(found: list[Driver], departure: Floats) -> float:
    """The mean square of the bias that the drivers may cause.

    `departure` is the mean over episodes of sum_t w_t (policy - usual care), for each action. Weighting by the
    policy shifts a driver's mean by its loading times that, and the estimate by that shift times its effect.
    """
    return sum(float(departure @ driver.loading) ** 2 * (driver.effect**2 + driver.error**2) for driver in found)
