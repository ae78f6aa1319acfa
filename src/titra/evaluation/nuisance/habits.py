"""Telling a habit from a confounder.

Something unrecorded may guide treatment and yet have no bearing on the outcome, as a clinician's taste in doses does.
Over a long episode, the surprises in its actions measure that driver. It can then be set against the outcomes, and
whatever effect the data leave possible is carried into the interval.

A driver U of unit variance moves the log odds of the actions by U l. With u_t = l . (action - chances), of variance
i_t, the estimate of U before row t is S_t / (1 + I_t), where S_t and I_t are the sums of the earlier u and i. Its
variance is I_t / (1 + I_t).
"""

from typing import NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.data.actions import one_hot
from titra.data.trajectories import Trajectories
from titra.evaluation.nuisance.hidden import LEAST_Z, sums_before

# In standard deviations of the returns: the effects that make a driver no habit. A response is lost outright by a
# policy that takes the clinician's place, so less of it counts.
LARGEST_EFFECT, LARGEST_RESPONSE = 0.25, 0.05
_ERRORS, _MOST_DRIVERS = 2.0, 3


class Effect(NamedTuple):
    """On an episode's return, with its standard error."""

    size: float
    error: float

    @property
    def square(self) -> float:
        return self.size**2 + self.error**2


class Driver(NamedTuple):
    """`loading` is l, and `information` the mean over episodes of the discounted sum of i.

    There are three ways in which it may bear on the outcome. `slope` is the effect of a standard deviation of U, and
    `bend` that of one of U^2, as when patients at both extremes fare worse. `response` is what usual care gains because
    U tells which action suits a patient, and so goes with U u.
    """

    loading: Floats
    information: float
    slope: Effect
    bend: Effect
    response: Effect


def drivers(data: Trajectories, chances: Floats, residuals: Floats, base: Floats) -> list[Driver]:
    """One for each direction in which actions stray from the `chances`, which have seen no earlier doses.

    The `residuals` are Bellman's, of each row given its action, so they hold nothing that the driver does by way of
    treatment. `base` is each row's discounted weight.
    """

    def effect(term: Floats, total: float) -> Effect:
        """The slope of a row's residual on this term, times the `total` of it that an episode holds."""
        parts = data.by_patient(base * term * residuals) / (base @ term**2) * total
        return Effect(float(parts.sum()), float(parts.std() * len(parts) ** 0.5))

    surprise, found = one_hot(data.action, chances.shape[1]) - chances, []
    echoes, rows = surprise.T @ sums_before(data, surprise), base.sum() / data.episodes
    for direction in np.linalg.eigh(echoes + echoes.T)[1].T[::-1][:_MOST_DRIVERS]:
        own, variance = surprise @ direction, chances @ direction**2 - (chances @ direction) ** 2
        earlier, known = sums_before(data, own), sums_before(data, variance)
        # The chances add up to 1, so one direction holds nothing but rounding.
        if variance.mean() < 1e-5 or own @ earlier <= LEAST_Z * np.linalg.norm(own * earlier):
            break
        scale = (own @ earlier / (variance @ known)) ** 0.5
        estimate, information = scale * earlier / (1 + scale**2 * known), scale**2 * base @ variance / data.episodes
        extremity = (estimate**2 - scale**2 * known / (1 + scale**2 * known)) / 2**0.5
        effects = effect(estimate, rows), effect(extremity, rows), effect(estimate * scale * own, information)
        found.append(Driver(scale * direction, float(information), *effects))
    return found


def harmless(found: list[Driver], spread: float) -> bool:
    """Whether there are drivers, and each moves returns of this `spread` by little, if at all.

    A slope must be shown to be small. A bend or a response is measured less well, and must not be shown to be large.
    """
    return len(found) > 0 and all(
        abs(it.slope.size) + _ERRORS * it.slope.error < LARGEST_EFFECT * spread
        and abs(it.bend.size) - _ERRORS * it.bend.error < LARGEST_EFFECT * spread
        and it.response.size - _ERRORS * it.response.error < LARGEST_RESPONSE * spread
        for it in found
    )


def confounding_variance(found: list[Driver], weight: Floats, policy: Floats, usual: Floats) -> float:
    """The mean square of the bias that the drivers may cause through their slopes and responses.

    `weight` is w_t / n where the policy decides. To first order, the driver's mean among the rows that took an action
    is that action's u. So the policy's weights shift the sum of u, and they credit it with the response to u^2, which
    only someone who saw the driver could earn.
    """
    total = 0.0
    for driver in found:
        own = driver.loading - (usual @ driver.loading)[:, None]
        shift, credited = weight @ np.sum(policy * own, axis=1), weight @ np.sum(policy * own**2, axis=1)
        total += shift**2 * driver.slope.square + (credited / driver.information) ** 2 * driver.response.square
    return float(total)
