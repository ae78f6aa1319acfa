"""Rare, huge outcomes, such as deaths among many rows of small costs.

One such row in hundreds can be nearly all the variance of the Bellman targets, and hides what the others show. So
networks get its chance in its place: with hazard h and mean reward R, a row's target r + g V(next) becomes
(1 - h) (r + g V(next)) + h R, whether or not it happened. Estimates never do this. They use what happened.
"""

from dataclasses import replace

import numpy as np

from titra.arrays import Flags, Floats
from titra.data.actions import one_hot
from titra.data.trajectories import Trajectories
from titra.learn.models.bellman import Transitions
from titra.learn.models.held_out import FOLDS
from titra.learn.models.logistic import logistic_fits, softmax
from titra.learn.models.neighbours import Sample

# A shock is so many times any common reward's distance from the median.
_SIZE, _COMMON = 10, 0.98
_FEWEST, _CONTROLS = 30, 12_000


def shocks(data: Trajectories) -> Flags:
    """Last rows whose reward dwarfs all common ones. There are none unless common rewards differ, and say something."""
    distance = np.abs(data.reward - np.median(data.reward))
    common = np.quantile(distance, _COMMON)
    found = data.terminal & (distance > _SIZE * common)
    one_sided = abs(np.sign(data.reward[found] - np.median(data.reward)).sum()) == found.sum()
    return found & (common > 0 and one_sided and found.sum() >= _FEWEST)


def hazard(data: Trajectories, sample: Sample, shocked: Flags, rng: np.random.Generator) -> Floats:
    """Each row's chance of a shock, by ridge logistic regression on all shocks and a sample of the other rows."""
    x = np.hstack([sample.states[sample.state], one_hot(sample.action, sample.actions)], dtype=np.float32)
    share = min(_CONTROLS / len(data), 1)
    rows = rng.permutation(np.flatnonzero(shocked | (rng.random(len(data)) < share)))
    judged, both = data.folds(FOLDS, rng)[rows] < 2, np.ones((len(data), 2), bool)
    z, (_, slopes) = logistic_fits(x, shocked * 1, both, [(rows[~judged], rows[judged]), (rows, rows[:0])])
    return softmax(z @ slopes + [0, np.log(share)], both)[:, 1].astype(float)


def steadied(data: Trajectories, sample: Sample, discount: float, rng: np.random.Generator) -> Transitions:
    """The table's transitions, with any shocks replaced by their chances."""
    if not (shocked := shocks(data)).any():
        return Transitions.of(data, sample, discount, rng)
    chance, usual = hazard(data, sample, shocked, rng), np.where(shocked, np.median(data.reward), data.reward)
    reward = (1 - chance) * usual + chance * data.reward[shocked].mean()
    # A shocked row goes on as a censored one does.
    process = Transitions.of(
        replace(data, reward=reward, ended=data.ended & ~shocked[data.last]), sample, discount, rng
    )
    return replace(process, discount=process.discount * (1 - chance))
