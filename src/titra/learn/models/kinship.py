"""How much each action's rows may say about the others, where actions are levels of doses or of several drugs."""

import numpy as np

from titra.arrays import Floats
from titra.data.trajectories import Trajectories

# In levels: the standard deviations of the Gaussian weights between a dose's levels.
_REACHES = 1.0, 2.0


def kinships(data: Trajectories) -> list[Floats]:
    """Matrices [actions, actions] of weights, 1 on the diagonal, for held-out patients to choose among.

    In a product, actions are alike if every treatment is. In a mean, each treatment has an effect of its own.
    """
    if data.regimen is None:
        return []
    levels, found = data.regimen.levels_of(data.actions).T, []
    apart, ordered = levels[:, :, None] - levels[:, None], np.array([it.edges is not None for it in data.regimen.parts])
    for reach in _REACHES if ordered.any() else _REACHES[:1]:
        each = np.where(ordered[:, None, None], np.exp(-((apart / reach) ** 2) / 2), apart == 0)
        found += [each.prod(axis=0)] * bool(ordered.any()) + [each.mean(axis=0)] * (len(each) > 1 and reach == 1)
    return [it.astype(np.float32) for it in found]
