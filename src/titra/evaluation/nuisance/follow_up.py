"""Who is lost to follow-up, and what those who stay count for in their place."""

from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.actions import one_hot
from titra.data.trajectories import Trajectories
from titra.evaluation.nuisance.covariates import Covariates
from titra.evaluation.nuisance.labels import label_chances

LARGEST_WEIGHT = 10.0


class FollowUp(NamedTuple):
    """`weight` is C_t, the inverse of the chance that an episode was followed as far as this row.

    `onward` is C_(t+1) / C_t, and 0 on an episode's last row.
    """

    weight: Floats
    onward: Floats

    @classmethod
    def of(cls, data: Trajectories, x: Covariates, folds: Integers, rng: np.random.Generator, own: Any) -> "FollowUp":
        """Past the longest follow-up nobody stays, so no weight can stand in for those who are lost there."""
        last = np.zeros(len(data), bool)
        last[data.last] = True
        at_risk, logs = np.flatnonzero(~data.terminal & (data.step < data.lengths.max() - 1)), np.zeros(len(data))
        if last[at_risk].any():
            # How the step went may be why the patient left. An event's reward says only how the episode ended.
            went = data.reward[:, None] * (data.events is None)
            given = [] if data.given is None else [data.given]
            seen = [data.step[:, None], went, one_hot(data.action, len(data.actions)), *given, x.x]
            features, either = np.hstack([it[at_risk] for it in seen], dtype="f"), np.ones((len(at_risk), 2), bool)
            present = features.shape[1] - x.x.shape[1] + x.present
            chances = label_chances(features, present, last[at_risk] * 1, either, folds[at_risk], rng, own).pooled
            logs[at_risk] = -np.log(np.maximum(chances[:, 0], 1 / LARGEST_WEIGHT))
        earlier = np.cumsum(logs) - logs
        weight = np.exp(np.minimum(earlier - earlier[data.first][data.episode], np.log(LARGEST_WEIGHT)))
        return cls(weight, np.roll(weight, -1) / weight * ~last)
