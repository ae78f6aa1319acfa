"""How much hidden confounding would erase a gain, under the marginal sensitivity model of Tan (2006).

Something outside the table may multiply or divide the odds of each action by up to gamma. The patients who did
not get an action may then be unlike those who did, and at worst they resemble the unluckiest of them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.evaluation.scoring import Scorer

LARGEST_GAMMA = 100.0


class Sensitivity(NamedTuple):
    """By what factor a hidden confounder would have to change the odds of an action to erase the gain.

    Attributes
    ----------
    estimate, interval : float
        The factors at which the gain's estimate, and the nearer end of its interval, would reach zero. A factor near
        1 means that very little would do it. The search stops at 100.
    """

    estimate: float
    interval: float


def worst_bias(residuals: Floats, exposure: Floats) -> Callable[[float], float]:
    """For each gamma, the most by which a weighted sum of outcomes can be too high (Dorn and Guo 2023).

    `exposure` is each row's weight times the chance that its action was not taken. The bound is
    (gamma - 1 / gamma) times the pinball loss at the quantile 1 / (1 + gamma).
    """
    order = np.argsort(residuals)
    residuals, exposure = residuals[order], exposure[order]
    below = np.cumsum(exposure)

    def bias(gamma: float) -> float:
        share = 1 / (1 + gamma)
        excess = residuals - residuals[np.searchsorted(below, share * below[-1])]
        return float((gamma - 1 / gamma) * np.sum(exposure * np.maximum(share * excess, (share - 1) * excess)))

    return bias


def sensitivity(scorer: Scorer) -> Sensitivity | None:
    """None without a gain to erase, and where known propensities rule hidden confounding out."""
    from scipy.optimize import brentq

    data, gain, leader = scorer.data, scorer.result.gain, scorer.leader
    if gain is None or data.propensity is not None or scorer.target.defers.all():
        return None
    residuals, chance = scorer.applied.surprises(leader), scorer.nuisance.treatment[np.arange(len(data)), data.action]
    weight = scorer.applied.weights[leader].rows * scorer.applied.ratios.logged / data.episodes
    # Whatever guided a decision that is left to the clinician still guides it.
    exposure = weight * (1 - chance) * ~scorer.target.defers
    bias = worst_bias(np.sign(gain.estimate) * residuals, exposure)

    def gamma(margin: float) -> float:
        if margin <= 0 or bias(LARGEST_GAMMA) <= margin:
            return 1.0 if margin <= 0 else LARGEST_GAMMA
        return brentq(lambda it: bias(it) - margin, 1, LARGEST_GAMMA, rtol=1e-4)

    return Sensitivity(gamma(abs(gain.estimate)), gamma(max(gain.low, -gain.high)))
