"""Kernels over grown trees: finding leaves, and summing into and out of them."""

from typing import Any

import numpy as np
from numba import njit

from titra.arrays import Floats, Integers
from titra.forest.compiling import kernel
from titra.forest.growing import CHILD, TEST, THRESHOLD

# Walks at a time, and their steps between two weedings.
_TOGETHER, _STEPS = 128, 3

_kernel = kernel(error_model="numpy")


@njit(inline="always")
def _step(words: Integers, thresholds: Floats, values: Floats, node: Any, row: Any, gaps: bool) -> Any:
    """The next node, or the same one at a leaf."""
    at = node * np.uintp(3)
    test, child = np.uint32(words[at + np.uintp(TEST)]), np.intp(words[at + np.uintp(CHILD)])
    value = values[row + np.uintp(test >> 1)]
    right = value > thresholds[at + np.uintp(THRESHOLD)]
    if gaps:
        right |= (value != value) & (test & 1 == 1)
    # A node's children come after it, and a leaf's number is negative. As a condition this would become a branch.
    return np.uintp(max(child + right, np.intp(node)))


@_kernel
def find_leaves(nodes: Integers, roots: Integers, x: Floats, first: int, last: int, leaves: Integers) -> None:
    """Fill `leaves[tree, row]` for the rows from `first` to `last`.

    A walk is a chain of dependent loads. Many walks, of many rows or of one row in many trees, take their steps
    together and without a branch, so that the processor overlaps their chains.
    """
    words, values, found = nodes.reshape(-1), x.reshape(-1), leaves.reshape(-1)
    thresholds, width = words.view(np.float32), x.shape[1]
    # Each walk's node, the start of its row in `values`, and its place in `found`.
    walks = np.empty((3, _TOGETHER), np.uintp)
    # Few walks end above the depth of a balanced tree, so finished ones are first weeded out there.
    opening = int(np.log2(len(nodes) / len(roots)))
    # Rows are taken in batches that stay in cache while every tree visits them, yet repay loading a large tree.
    batch = max(256, (1 << 15) // width, len(nodes) // len(roots) // 16)
    for start in range(first, last, batch):
        stop, gaps = min(start + batch, last), False
        for cell in range(np.uintp(start * width), np.uintp(stop * width)):
            gaps |= values[cell] != values[cell]
        tree, row = 0, start
        while tree < len(roots):
            left = np.uintp(0)
            while left < _TOGETHER and tree < len(roots):
                walks[0, left], walks[1, left], walks[2, left] = roots[tree], row * width, tree * len(x) + row
                left, row = left + np.uintp(1), row + 1
                if row == stop:
                    tree, row = tree + 1, start
            steps = opening
            while left:
                for _ in range(steps):
                    for slot in range(left):
                        walks[0, slot] = _step(words, thresholds, values, walks[0, slot], walks[1, slot], gaps)
                kept = np.uintp(0)
                for slot in range(left):
                    node, cell, place = walks[0, slot], walks[1, slot], walks[2, slot]
                    child = words[node * np.uintp(3) + np.uintp(CHILD)]
                    found[place] = ~child
                    walks[0, kept], walks[1, kept], walks[2, kept] = node, cell, place
                    kept += np.uintp(child >= 0)
                left, steps = kept, _STEPS


@_kernel
def renumber(nodes: Integers, node_starts: Integers, leaf_starts: Integers) -> None:
    """Make children and leaves count from the start of `nodes`, in forests that were laid end to end."""
    for part in range(len(node_starts) - 1):
        onward, back = node_starts[part], -leaf_starts[part]
        for node in range(np.uintp(node_starts[part]), np.uintp(node_starts[part + 1])):
            nodes[node, CHILD] += back if nodes[node, CHILD] < 0 else onward


@njit(inline="always")
def _add(sink: Floats, to: Any, source: Floats, start: Any, width: Any) -> None:
    """Add `width` values. For a few actions, a loop's set-up would cost several times the additions."""
    if width > 4:
        for column in range(width):
            sink[to + column] += source[start + column]
    else:
        for column in range(np.uintp(4)):
            if column < width:
                sink[to + column] += source[start + column]


@_kernel
def add_to_leaves(
    leaves: Integers, point: Integers, column: Integers, value: Floats, first: int, last: int, table: Floats
) -> None:
    """`table[leaf of point, column] += value`, in the trees from `first` to `last`."""
    flat, width = table.reshape(-1), np.uintp(table.shape[1])
    for tree in range(first, last):
        leaf = leaves[tree]
        for item in range(len(point)):
            flat[np.uintp(leaf[np.uintp(point[item])]) * width + np.uintp(column[item])] += value[item]


@_kernel
def add_rows_to_leaves(leaves: Integers, rows: Floats, first: int, last: int, table: Floats) -> None:
    """`table[leaf of row] += rows[row]`, in the trees from `first` to `last`."""
    source, sink, width = rows.reshape(-1), table.reshape(-1), np.uintp(table.shape[1])
    for tree in range(first, last):
        leaf = leaves[tree]
        for row in range(np.uintp(len(rows))):
            _add(sink, np.uintp(leaf[row]) * width, source, row * width, width)


@_kernel
def average_leaves(leaves: Integers, table: Floats, first: int, last: int, out: Floats) -> None:
    """`out[row]` = the mean over trees of `table[leaf of row]`, for the rows from `first` to `last`."""
    width = np.uintp(table.shape[1])
    source, sink = table.reshape(-1), out.reshape(-1)
    # Every batch reads each tree's table afresh, so it must be long enough to reuse it.
    batch = max(32_768 // table.shape[1], 8 * len(table) // len(leaves), 1)
    for start in range(first, last, batch):
        stop = min(start + batch, last)
        # Plain loops, because arithmetic on slices takes Numba seconds to compile.
        cells = range(np.uintp(start) * width, np.uintp(stop) * width)
        for cell in cells:
            sink[cell] = 0
        for tree in range(len(leaves)):
            leaf = leaves[tree]
            for row in range(np.uintp(start), np.uintp(stop)):
                _add(sink, row * width, source, np.uintp(leaf[row]) * width, width)
        for cell in cells:
            sink[cell] /= len(leaves)
