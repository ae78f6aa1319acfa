"""Importance sampling over flat episodes, in logarithms so that no product of ratios overflows."""

from dataclasses import dataclass

import numpy as np

from titra.arrays import Floats
from titra.data.trajectories import Trajectories
from titra.evaluation.intervals import Estimate, effective_size

# Steps discounted below this no longer decide whether the weights are usable.
_NEGLIGIBLE = 0.02


@dataclass(frozen=True, eq=False)
class Weights:
    """Each row's product of ratios so far, as a share of all episodes' products at that step.

    An episode that has stopped keeps its last weight and earns nothing more (Precup, Sutton and Singh 2000).
    """

    data: Trajectories
    discount: float
    logs: Floats
    log_totals: Floats

    @classmethod
    def of(cls, data: Trajectories, ratios: Floats, discount: float) -> "Weights":
        def running(values: Floats) -> Floats:
            total = np.cumsum(values)
            return total - (total - values)[data.first][data.episode]

        possible = ratios > 0
        logs = np.where(running(1.0 - possible) > 0, -np.inf, running(np.log(np.where(possible, ratios, 1))))
        active, stopped = np.full((2, data.lengths.max() + 1), -np.inf)
        np.logaddexp.at(active, data.step, logs)
        np.logaddexp.at(stopped, data.lengths, logs[data.last])
        return cls(data, discount, logs, np.logaddexp(active, np.logaddexp.accumulate(stopped))[:-1])

    @property
    def _divisors(self) -> Floats:
        return np.where(np.isfinite(self.log_totals), self.log_totals, 0.0)

    @property
    def discounted(self) -> Floats:
        """What each row's reward counts for."""
        return np.exp(self.logs - self._divisors[self.data.step]) * self.discount**self.data.step

    @property
    def effective_patients(self) -> float:
        """The effective sample size at the last step that matters. 0 if every weight is zero."""
        horizon = np.sum(self.discount ** np.arange(len(self.log_totals)) >= _NEGLIGIBLE) - 1
        logs = self.logs[np.minimum(self.data.first + horizon, self.data.last)]
        return effective_size(self.data.by_patient(np.exp(logs - self._divisors[horizon]), self.data.first))

    def total(self, terms: Floats) -> Estimate:
        """sum_t discount^t * (the weighted mean over episodes of the term at step t)."""
        data, weight = self.data, self.discounted
        by_step = np.bincount(data.step, weight * terms)
        # A heavier episode also dilutes the others, at its own steps and at every step after it stops.
        dilution = np.exp(self.logs - self._divisors[data.step]) * by_step[data.step]
        influence = np.add.reduceat(weight * terms - dilution, data.first)
        for sign in (1, -1):
            logs = np.log(sign * by_step, out=np.full(len(by_step), -np.inf), where=sign * by_step > 0)
            later = np.append(np.logaddexp.accumulate((logs - self._divisors)[::-1])[::-1], -np.inf)
            influence -= sign * np.exp(self.logs[data.last] + later[data.lengths])
        return Estimate(float(by_step.sum()), data.by_patient(influence, data.first))
