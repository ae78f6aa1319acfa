"""One step of a fixed policy's Bellman equation on frozen trees, and its transpose.

Each tree's table of leaves by actions is filled and read while it is still in the cache.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from titra.arrays import Floats, Integers
from titra.forest.compiling import kernel
from titra.learn.neighbours import Neighbours
from titra.parallel import parallel_map

# Fixed, so that the order of the additions never depends on the number of threads.
_TREES_TOGETHER = 8
_WORTH_A_THREAD = 10_000

_kernel = kernel(error_model="numpy", fastmath={"reassoc", "contract"})


@_kernel
def _forward(
    leaves: Integers, spans: Integers, state: Integers, action: Integers, at: Integers, mix: Floats, totals: Floats
) -> Floats:
    width, out = np.uintp(mix.shape[1]), np.zeros(len(at))
    shares = mix.reshape(-1)
    for tree in range(len(leaves)):
        leaf, first = leaves[tree], spans[tree, 0]
        table = np.zeros((spans[tree, 1] - first) * mix.shape[1])
        for cell in range(len(state)):
            table[np.uintp(leaf[np.uintp(state[cell])] - first) * width + np.uintp(action[cell])] += totals[cell]
        for point in range(np.uintp(len(at))):
            row, total = np.uintp(leaf[np.uintp(at[point])] - first) * width, 0.0
            for column in range(width):
                total += shares[point * width + column] * table[row + column]
            out[point] += total
    return out


@_kernel
def _backward(
    leaves: Integers, spans: Integers, state: Integers, action: Integers, at: Integers, mix: Floats, visits: Floats
) -> Floats:
    width, out = np.uintp(mix.shape[1]), np.zeros(len(state))
    shares = mix.reshape(-1)
    for tree in range(len(leaves)):
        leaf, first = leaves[tree], spans[tree, 0]
        table = np.zeros((spans[tree, 1] - first) * mix.shape[1])
        for point in range(np.uintp(len(at))):
            row, weight = np.uintp(leaf[np.uintp(at[point])] - first) * width, visits[point]
            for column in range(width):
                table[row + column] += weight * shares[point * width + column]
        for cell in range(len(state)):
            out[cell] += table[np.uintp(leaf[np.uintp(state[cell])] - first) * width + np.uintp(action[cell])]
    return out


@dataclass(frozen=True, eq=False)
class Sweep:
    """Point p is in the state `at[p]`, and takes `mix[p, a]` times the sum over its neighbours with action a."""

    near: Neighbours
    at: Integers
    mix: Floats

    def values(self, totals: Floats) -> Floats:
        """Each point's value, from the sum of the targets in each of the sample's cells."""
        return self._mean_over_trees(_forward, totals)

    def weights(self, visits: Floats) -> Floats:
        """What each cell's total counts for in `visits @ values(totals)`."""
        return self._mean_over_trees(_backward, visits)

    @cached_property
    def _spans(self) -> Integers:
        return np.column_stack([self.near.leaves.min(axis=1), self.near.leaves.max(axis=1) + 1]).astype(np.intp)

    def _mean_over_trees(self, step: Callable[..., Floats], given: Floats) -> Floats:
        leaves, spans, (_, state, action) = self.near.leaves, self._spans, self.near.sample.cells
        groups = (slice(first, first + _TREES_TOGETHER) for first in range(0, len(leaves), _TREES_TOGETHER))
        sums = parallel_map(
            lambda trees: step(leaves[trees], spans[trees], state, action, self.at, self.mix, given),
            groups,
            at_once=1 + len(state) // _WORTH_A_THREAD,
        )
        return sum(sums[1:], sums[0]) / len(leaves)
