"""A forest's structure as flat arrays, apart from whatever its leaves hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from titra.arrays import Floats, Integers
from titra.forest.growing import CHILD, TEST, Rules, grow_tree
from titra.forest.lanes import WIDTH
from titra.forest.walking import add_rows_to_leaves, add_to_leaves, average_leaves, find_leaves
from titra.parallel import parallel_map, spans

# Below this many visits to a tree, handing work to a thread costs more than it saves.
_WORTH_A_THREAD = 100_000
_ROWS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Trees:
    """All trees' nodes in one array. Leaves are numbered through the whole forest."""

    nodes: Integers
    roots: Integers

    @property
    def leaf_count(self) -> int:
        return (len(self.nodes) + len(self.roots)) // 2

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> "Trees":
        nodes = np.concatenate([part.nodes for part in parts])
        roots, start, leaves = [], 0, 0
        for part in parts:
            child = nodes[start : start + len(part.nodes), CHILD]
            child += np.where(child < 0, np.int32(-leaves), np.int32(start))
            roots.append(part.roots + start)
            start, leaves = start + len(part.nodes), leaves + part.leaf_count
        return cls(nodes, np.concatenate(roots))

    def is_sound(self, features: int) -> bool:
        """Whether every walk ends in a leaf and stays inside the arrays. The kernels check no bounds."""
        nodes, roots = self.nodes, self.roots
        if not (nodes.dtype == roots.dtype == np.int32 and nodes.shape[1:] == (3,) and roots.ndim == 1):
            return False
        child, test = nodes[:, CHILD], nodes[:, TEST]
        onward = (child > np.arange(len(nodes))) & (child < len(nodes) - 1)
        return bool(
            len(roots) > 0
            and np.all((roots >= 0) & (roots < len(nodes)))
            and np.all((test >= 0) & (test < 2 * features))
            and np.all(np.where(child < 0, ~child < self.leaf_count, onward))
        )

    def leaves(self, x: Floats) -> Integers:
        """The leaf of each row in each tree, as [trees, rows]."""
        x = np.require(x, np.float32, ["C", "W"])
        found = np.empty((len(self.roots), len(x)), np.int32)
        parallel_map(
            lambda span: find_leaves(self.nodes, self.roots, x, *span, found),
            spans(len(x), _WORTH_A_THREAD // len(self.roots)),
        )
        return found

    def predict(self, x: Floats, table: Floats) -> Floats:
        """The mean over trees of `table[leaf]`, for each row."""
        starts = range(0, max(len(x), 1), _ROWS_AT_ONCE)
        return np.concatenate([average(self.leaves(x[at : at + _ROWS_AT_ONCE]), table) for at in starts])


def tabulate(leaves: Integers, point: Integers, column: Integers, value: Floats, shape: tuple[int, int]) -> Floats:
    """A [leaves, columns] table that sums each item's `value` in every leaf that its `point` reaches."""
    table = np.zeros(shape)
    parallel_map(
        lambda span: add_to_leaves(leaves, point, column, value, *span, table),
        spans(len(leaves), _WORTH_A_THREAD // max(len(point), 1)),
    )
    return table


def tabulate_rows(leaves: Integers, rows: Floats, leaf_count: int) -> Floats:
    """As `tabulate`, with a value in every column for every point."""
    table = np.zeros((leaf_count, rows.shape[1]))
    parallel_map(
        lambda span: add_rows_to_leaves(leaves, rows, *span, table),
        spans(len(leaves), _WORTH_A_THREAD // len(rows)),
    )
    return table


def average(leaves: Integers, table: Floats) -> Floats:
    """The mean over trees of `table[leaf]`, for rows whose leaves are known."""
    out = np.empty((leaves.shape[1], table.shape[1]))
    parallel_map(
        lambda span: average_leaves(leaves, table, *span, out),
        spans(len(out), _WORTH_A_THREAD // len(leaves)),
    )
    return out


class Grown(NamedTuple):
    trees: Trees
    leaf_means: Floats
    seams: Floats
    importances: Floats


def grow(
    x: Floats,
    target: Floats,
    weight: Floats,
    count: int,
    rules: Rules,
    rng: np.random.Generator,
    output: Integers | None = None,
) -> Grown:
    """Grow `count` trees on every row. Each tree has its own seed, so threads do not change the result."""
    blocks = _in_blocks(x)
    target, weight = np.array(target, np.float64), np.array(weight, np.float64)
    output = np.zeros(len(x), np.int32) if output is None else output.astype(np.int32)
    outputs = int(output.max()) + 1
    nodes, means, seams, removed = zip(
        *parallel_map(
            lambda seed: grow_tree(blocks, x.shape[1], target, weight, output, outputs, rules, seed),
            rng.integers(1 << 62, size=count).tolist(),
        ),
        strict=True,
    )
    trees = Trees.join([Trees(tree, np.zeros(1, np.int32)) for tree in nodes])
    return Grown(trees, np.concatenate(means)[:, None], np.concatenate(seams), np.sum(removed, axis=0))


def _in_blocks(x: Floats) -> Floats:
    """[block, row, lane], padded with constant columns, and aligned so that a row's block is one cache line."""
    shape = (-(-x.shape[1] // WIDTH), len(x), WIDTH)
    room = np.zeros(np.prod(shape) + WIDTH, np.float32)
    skip = -room.ctypes.data % (4 * WIDTH) // 4
    blocks = room[skip : skip - WIDTH].reshape(shape)
    for index, block in enumerate(blocks):
        columns = x[:, index * WIDTH : (index + 1) * WIDTH]
        block[:, : columns.shape[1]] = columns
    return blocks
