"""Checks on the assumption that the table holds what clinicians acted on, and why patients were lost.

If it holds the first, each action is a fresh draw given the readings so far and the treatment in force, and the
surprises in an episode's actions are uncorrelated. If some patients are treated more than that explains, step after
step, something outside the table guides treatment, and it may bear on the outcome too.
"""

from typing import NamedTuple

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot
from titra.data.trajectories import Trajectories
from titra.evaluation.nuisance.covariates import Covariates
from titra.evaluation.nuisance.labels import label_chances

LEAST_RATIO, LEAST_Z = 1.25, 3.0
_PLAIN = 1.1
_ENOUGH_ROWS, _ENOUGH_PATIENTS = 30_000, 1_000


def sums_before(data: Trajectories, values: Floats) -> Floats:
    """For each row, the sum of `values` over its episode's earlier rows."""
    earlier = np.cumsum(values, axis=0, dtype=float) - values
    return earlier - earlier[data.first][data.episode]


class Persistence(NamedTuple):
    """`ratio` is the variance of an episode's summed surprises over what independent draws would give."""

    ratio: float
    z_score: float

    @classmethod
    def of(cls, data: Trajectories, surprise: Floats) -> "Persistence":
        """`surprise` is [rows, actions]: the indicator of the action taken, less each one's chance."""
        echoes = np.einsum("ra,ra->r", surprise, sums_before(data, surprise))
        # The floor keeps a practically fixed protocol, whose surprises are all rounding, from counting.
        variance = max(np.sum(surprise**2), 0.005 * len(data))
        return cls(float(1 + 2 * echoes.sum() / variance), float(echoes.sum() / (np.sqrt(np.sum(echoes**2)) or 1)))

    @property
    def found(self) -> bool:
        return self.ratio > LEAST_RATIO and self.z_score > LEAST_Z


def censoring_follows_treatment(data: Trajectories, chances: Floats) -> bool:
    """Whether some action is followed by the loss of the patient more often than the history explains."""
    going = ~data.terminal & (data.step < data.lengths.max() - 1)
    lost = np.isin(np.flatnonzero(going), data.last)
    if not lost.any():
        return False
    return losses_follow(one_hot(data.action[going], chances.shape[1]) - chances[going], lost - lost.mean())


def losses_follow(surprise: Floats, excess: Floats) -> bool:
    """A score test of each action's `surprise` [rows, actions] against each row's `excess` of losses."""
    products = surprise * excess[:, None]
    return bool(np.any(products.sum(axis=0) > (LEAST_Z + 1) * np.linalg.norm(products, axis=0)))


def chances_without_doses(
    x: Covariates, action: Integers, allowed: Flags, folds: Integers, rng: np.random.Generator, rows: Flags | slice
) -> Floats:
    return label_chances(x.x[rows][:, ~x.doses], x.present, action[rows], allowed[rows], folds[rows], rng).pooled


def unexplained_persistence(
    data: Trajectories,
    x: Covariates,
    allowed: Flags,
    chances: Floats,
    by_row: Floats | None,
    folds: Integers,
    rng: np.random.Generator,
) -> Persistence:
    """`chances` may have seen the earlier doses. Those would stand in for what is hidden, so they are left out here.

    Chances `by_row` alone save that second fit, if they leave nothing to explain.
    """
    if (
        by_row is not None
        and (rough := Persistence.of(data, one_hot(data.action, by_row.shape[1]) - by_row)).ratio < _PLAIN
    ):
        return rough
    if x.doses.any() and data.propensity is None:
        used = (rng.random(data.patients) < max(_ENOUGH_ROWS / len(data), _ENOUGH_PATIENTS / data.patients))[
            data.patient
        ]
        rows = used[data.episode]
        chances = chances_without_doses(x, data.action, allowed, folds, rng, rows)
        return Persistence.of(data.select(used), one_hot(data.action[rows], chances.shape[1]) - chances)
    return Persistence.of(data, one_hot(data.action, chances.shape[1]) - chances)
