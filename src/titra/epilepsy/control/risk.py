"""A model of seizure risk against rate, pooled over slices.

At rate r, slice i has seizures with the hazard

    h_i(r) = b + u / (1 + (r / t_i)^(1 / w))

where t_i is its threshold, w the threshold's width, u the hazard without protection and b the background that no
rate removes. log t_i is normal about m with deviation s, except in a few slices, whose threshold may lie anywhere.
u is measured, and the rest have priors on a grid, so the posterior is a sum and needs no sampling.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammainc

from titra.arrays import Floats
from titra.epilepsy.control.experience import WASH_IN_SECONDS, Experience

# The grids and their priors. Widths, spreads and the thresholds' spacing are in the logarithm of the rate.
_WIDTHS, _WIDTH_PRIOR = np.array([0.01, 0.025, 0.06, 0.15]), np.array([0.35, 0.3, 0.2, 0.15])
_SPREADS, _SPREAD_PRIOR = np.array([0.03, 0.08, 0.18, 0.35]), np.array([0.3, 0.25, 0.25, 0.2])
_BACKGROUNDS = np.array([0.05, 0.3, 1.2, 5, 20]) / 3_600
_SPACING, _MOST_THRESHOLDS = 0.03, 160
_ODD_SLICES, _SURPRISING = 0.05, 0.05
# Seizures come in trains, so more than this many at one rate in one slice are not independent evidence.
_MOST_SEIZURES = 4
# Worth one seizure's evidence: its length, and the time to it without protection.
_PRIOR_LENGTH, _PRIOR_WAIT = 15.0, 60.0


class Belief(NamedTuple):
    """The chance of each point of the grid for one slice, and whether this slice is unlike the earlier ones."""

    chances: Floats
    differs: bool


class RiskModel:
    """What earlier slices say of the next one, between the `lowest` and `highest` rates.

    The seizures below the `reference` rate give u and `seizure_seconds`, the length of a seizure that titration causes.
    """

    def __init__(self, experience: Experience, reference: float, lowest: float, highest: float) -> None:
        hertz, seconds, seizures, length = experience.rows.T
        below = [hertz == rate for rate in np.unique(hertz[hertz < reference])]
        hazards = [(seizures[rows].sum() + 1) / (seconds[rows].sum() + _PRIOR_WAIT) for rows in below]
        # A trial ends at its first seizure, so its few seconds would overstate the hazard.
        measured = [hazard for hazard, rows in zip(hazards, below, strict=True) if seizures[rows].sum() >= 10]
        self.unprotected = max(measured, default=1 / _PRIOR_WAIT)
        paced = (hertz > 0) & (hertz < reference)
        like = paced if seizures[paced].any() else hertz < reference
        self.seizure_seconds = float((length[like].sum() + _PRIOR_LENGTH) / (seizures[like].sum() + 1))

        low, high = np.log([lowest / 1.2, highest * 1.3])
        self._thresholds = np.linspace(low, high, min(int((high - low) / _SPACING), _MOST_THRESHOLDS))
        distances = (self._thresholds - self._thresholds[:, None]) / _SPREADS[:, None, None]
        alike = np.exp(-(distances**2) / 2).reshape(-1, len(self._thresholds))
        alike *= (1 - _ODD_SLICES) / alike.sum(axis=1, keepdims=True)
        odd = _ODD_SLICES / len(self._thresholds)

        # [width and background, spread and mean]
        shared = np.outer(_WIDTH_PRIOR.repeat(len(_BACKGROUNDS)), _SPREAD_PRIOR.repeat(len(self._thresholds)))
        for rows in experience.each():
            shared *= self._likelihood(rows) @ (alike + odd).T + 1e-300
            shared /= shared.sum()
        self._alike, self._odd = shared @ alike, shared.sum(axis=1, keepdims=True) * odd

    def hazards(self, rates: Floats) -> Floats:
        """[point of the grid, rate], in seizures a second."""
        gap = self._thresholds[:, None] - np.log(np.maximum(rates, 1e-9))
        share = expit(gap / _WIDTHS[:, None, None, None])
        return (_BACKGROUNDS[:, None, None] + self.unprotected * share).reshape(-1, len(rates))

    def _likelihood(self, rows: Floats) -> Floats:
        """Poisson's, up to a factor, as [width and background, threshold]."""
        hertz, seconds, seizures, _ = rows.T
        hazards, weight = self.hazards(hertz), _MOST_SEIZURES / np.maximum(seizures, _MOST_SEIZURES)
        logarithm = np.log(hazards) @ (weight * seizures) - hazards @ (weight * seconds)
        return np.exp(logarithm - logarithm.max()).reshape(-1, len(self._thresholds))

    def belief(self, rows: Floats) -> Belief:
        """For a new slice whose ledger has these rows.

        It differs if it is more likely than not one of the odd few, or if the earlier slices gave little chance to so
        many seizures in its time at these rates.
        """
        likelihood = self._likelihood(rows) + 1e-200
        alike, odd = self._alike * likelihood, self._odd * likelihood
        total = alike.sum() + odd.sum()
        hertz, seconds, seizures, _ = rows.T
        expected = self.hazards(hertz) @ (seconds + WASH_IN_SECONDS * seizures)
        tail = self._alike.ravel() @ gammainc(seizures.sum(), expected) / self._alike.sum() if seizures.any() else 1.0
        return Belief(((alike + odd) / total).ravel(), bool(odd.sum() > total / 2 or tail < _SURPRISING))
