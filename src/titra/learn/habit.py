"""Whether clinicians go by the treatment that is already running, where the row does not show it."""

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.actions import one_hot
from titra.data.trajectories import Trajectories
from titra.learn.models.held_out import FOLDS
from titra.learn.models.neighbours import Sample
from titra.learn.rules.behaviour import Calibration
from titra.parallel import parallel_map

_MOST_ROWS, _FEWEST_ROWS = 3_000, 50
# Of the held-out log loss: in nats, and as a share.
_LEAST_GAIN, _LEAST_SHARE = 0.02, 0.1


def previous_action_matters(data: Trajectories, x: Floats) -> bool:
    """Whether the previous action adds to the encoded rows `x` in predicting the actions of held-out patients."""
    rng, actions = np.random.default_rng(0), len(data.actions)
    rows = np.sort(rng.permutation(np.flatnonzero(data.step > 0))[:_MOST_ROWS])
    if len(rows) < _FEWEST_ROWS or actions < 2:
        return False
    folds, anything = data.folds(FOLDS, rng)[rows], np.ones((len(rows), actions), bool)

    def loss(features: Floats, label: Integers) -> float:
        own = np.random.default_rng(0)
        return Calibration.fit(Sample.of(features, label, actions), anything, folds, own).best.log_loss

    before, action = data.action[rows - 1], data.action[rows]
    previous = one_hot(before, actions)
    alone, together = parallel_map(lambda it: loss(it, action), [x[rows], np.hstack([x[rows], previous])])
    if alone - together < max(_LEAST_GAIN, _LEAST_SHARE * alone):
        return False
    # Trees find an indicator sooner than the columns that spell it out, but such a table needs no earlier rows.
    return loss(x[rows], before) > 2 * _LEAST_GAIN
