"""A forest's structure as flat arrays, apart from whatever its leaves hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from titra.arrays import Array, Floats, Integers
from titra.forest.compiling import as_input
from titra.forest.growing import CHILD, TEST, Room, Rules, grow_tree
from titra.forest.layout import lay_out
from titra.forest.walking import add_rows_to_leaves, add_to_leaves, average_leaves, find_leaves, renumber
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
        nodes = _concatenate([part.nodes for part in parts])
        starts = np.cumsum([0] + [len(part.nodes) for part in parts])
        renumber(nodes, starts, np.cumsum([0] + [part.leaf_count for part in parts]))
        roots = [part.roots + start for part, start in zip(parts, starts.tolist(), strict=False)]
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
        nodes, roots, x = as_input(self.nodes), as_input(self.roots, np.int32), as_input(x, np.float32)
        found = np.empty((len(self.roots), len(x)), np.int32)
        parallel_map(
            lambda span: find_leaves(nodes, roots, x, *span, found),
            spans(len(x), _WORTH_A_THREAD // len(self.roots)),
        )
        return found

    def predict(self, x: Floats, table: Floats) -> Floats:
        """The mean over trees of `table[leaf]`, for each row."""
        if len(x) <= _ROWS_AT_ONCE:
            return average(self.leaves(x), table)
        starts = range(0, len(x), _ROWS_AT_ONCE)
        return np.concatenate([self.predict(x[at : at + _ROWS_AT_ONCE], table) for at in starts])


def tabulate(leaves: Integers, point: Integers, column: Integers, value: Floats, shape: tuple[int, int]) -> Floats:
    """A [leaves, columns] table that sums each item's `value` in every leaf that its `point` reaches."""
    table, leaves, value = np.zeros(shape), as_input(leaves, np.int32), as_input(value, np.float64)
    point, column = as_input(point, np.intp), as_input(column, np.intp)
    parallel_map(
        lambda span: add_to_leaves(leaves, point, column, value, *span, table),
        spans(len(leaves), _WORTH_A_THREAD // max(len(point), 1)),
    )
    return table


def tabulate_rows(leaves: Integers, rows: Floats, leaf_count: int) -> Floats:
    """As `tabulate`, with a value in every column for every point."""
    table, leaves, rows = np.zeros((leaf_count, rows.shape[1])), as_input(leaves, np.int32), as_input(rows, np.float64)
    parallel_map(
        lambda span: add_rows_to_leaves(leaves, rows, *span, table),
        spans(len(leaves), _WORTH_A_THREAD // len(rows)),
    )
    return table


def average(leaves: Integers, table: Floats) -> Floats:
    """The mean over trees of `table[leaf]`, for rows whose leaves are known."""
    out, leaves, table = np.empty((leaves.shape[1], table.shape[1])), as_input(leaves, np.int32), as_input(table)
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
    layout = lay_out(x, target, weight, output)
    # Plain types, because Numba compiles again for each kind of number in a tuple.
    rules = Rules(*(kind(rule) for kind, rule in zip(Rules.__annotations__.values(), rules, strict=True)))
    seeds, root = rng.integers(1 << 62, size=count).tolist(), np.zeros(1, np.int32)

    def grow_span(span: tuple[int, int]) -> list[Grown]:
        room, grown = Room.of(layout), []
        for seed in seeds[slice(*span)]:
            means, removed = grow_tree((tuple(layout), tuple(rules), tuple(room)), seed)
            tree = Trees(room.nodes[: 2 * len(means) - 1].copy(), root)
            grown.append(Grown(tree, means[:, None], room.seams[: len(means)].copy(), removed))
        return grown

    trees, means, seams, removed = zip(*chain(*parallel_map(grow_span, spans(count, 1))), strict=True)
    return Grown(Trees.join(trees), _concatenate(means), _concatenate(seams), np.sum(removed, axis=0))


def _concatenate(parts: Sequence[Array]) -> Array:
    """On every thread, or this copy would be a tenth of a fit that only one of them works on."""
    starts = list(accumulate(map(len, parts), initial=0))
    whole = np.empty((starts[-1], *parts[0].shape[1:]), parts[0].dtype)
    parallel_map(
        lambda span: np.concatenate(parts[slice(*span)], out=whole[starts[span[0]] : starts[span[1]]]),
        spans(len(parts), _WORTH_A_THREAD * len(parts) // len(whole)),
    )
    return whole
