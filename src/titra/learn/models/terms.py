"""The terms of the linear models, and the choice among them."""

import numpy as np

from titra.arrays import Flags, Floats
from titra.learn.models.linear import standardised

KNOT = 0.7
_MOST_TO_BEND = 40


def linear_terms(x: Floats) -> Floats:
    """Standard scores, a flag for each column with gaps, and unless they are many, two bends in each number.

    A straight line misses both tails of a probability, and those of treatment and outcome are often the same patients.
    """
    z = standardised(x, flag_missing=True)
    some = np.sort(z[:: 1 + len(z) // 2_000], axis=0)
    numbers = np.flatnonzero(np.count_nonzero(np.diff(some, axis=0), axis=0) > 1)
    if len(numbers) > _MOST_TO_BEND:
        return z
    return np.hstack([z, *(np.maximum(side * z[:, numbers] - KNOT, 0) for side in (1, -1))])


def forward_selection(z: Floats, targets: Floats | Flags, count: int, given: int = 0) -> list[int]:
    """`count` of the standardised columns, each the best at what the first `given` and the earlier ones leave."""
    z, targets = z - z.mean(axis=0), (targets - targets.mean(axis=0)).astype(np.float32)
    base = z[:, :given]
    gram = (base.T @ base).astype(float) + np.eye(given)
    left, targets = (it - base @ np.linalg.solve(gram, base.T @ it).astype("f") for it in (z[:, given:], targets))
    ridge, chosen, directions = 1e-2 * len(z), list[int](), np.zeros((0, left.shape[1]))
    squares, moments = np.einsum("rc,rc->c", left, left, dtype=float) + ridge, (left.T @ targets).astype(float)
    for _ in range(min(count, left.shape[1])):
        gains = np.sum(moments**2, axis=1) / squares
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        # One step of a Cholesky factorisation takes the chosen column out of the others.
        direction = (left[:, best] @ left - directions[:, best] @ directions) / squares[best] ** 0.5
        direction[chosen] = 0
        moments = moments - np.outer(direction, moments[best] / squares[best] ** 0.5)
        squares, directions = np.maximum(squares - direction**2, ridge), np.vstack([directions, direction])
    return [given + at for at in chosen]
