"""Checks on the assumption that the state holds what clinicians acted on, and all that bears on the future.

If it does, each action is a fresh draw given the state, and the surprises in an episode's actions are
uncorrelated. If some patients are treated more than their states explain, step after step, something outside the
table drives treatment, and may drive outcomes too. Likewise if some patients fare better than their states explain.
"""

from typing import NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.data.actions import one_hot
from titra.data.trajectories import Trajectories


class Persistence(NamedTuple):
    """`ratio` is the variance of the summed surprises over what independent draws would give."""

    ratio: float
    z_score: float

    @classmethod
    def of_actions(cls, data: Trajectories, behaviour: Floats) -> "Persistence":
        surprise = one_hot(data.action, behaviour.shape[1]) - behaviour
        earlier = np.cumsum(surprise, axis=0) - surprise
        echoes = np.sum(surprise * (earlier - earlier[data.first][data.episode]), axis=1)
        # The floor keeps a practically fixed protocol, whose surprises are all rounding, from counting.
        variance = max(np.sum(surprise**2), 0.005 * len(data))
        return cls(float(1 + 2 * echoes.sum() / variance), float(echoes.sum() / (np.sqrt(np.sum(echoes**2)) or 1)))

    @classmethod
    def of_outcomes(cls, data: Trajectories, residuals: Floats) -> "Persistence":
        """From the Bellman residuals of usual care. The fit's own errors persist too, so half of an excess counts."""
        squares = data.by_patient((residuals - residuals.mean()) ** 2)
        echoes = data.by_patient(residuals - residuals.mean()) ** 2 - squares
        # The floor keeps a process that is solved exactly, whose surprises are all rounding, from counting.
        variance = max(squares.sum(), 1e-6 * np.sum(data.reward**2)) or 1
        return cls(float(1 + echoes.sum() / variance / 2), float(echoes.sum() / (np.sqrt(np.sum(echoes**2)) or 1)))

    @property
    def found(self) -> bool:
        return self.ratio > 1.5 and self.z_score > 3
