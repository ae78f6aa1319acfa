"""Kernels over grown trees: finding leaves, and summing into and out of them."""

from typing import Any

import numpy as np
from numba import njit

from titra.arrays import Floats, Integers
from titra.forest.growing import CHILD, TEST, THRESHOLD

_TOGETHER = 256

_kernel = njit(cache=True, nogil=True, error_model="numpy")


@_kernel
def find_leaves(nodes: Integers, roots: Integers, x: Floats, first: int, last: int, leaves: Integers) -> None:
    """Fill `leaves[tree, row]` for the rows from `first` to `last`.

    One row's walk is a chain of dependent loads. Many rows take each step together, without a branch, so
    that the processor overlaps their chains.
    """
    words, values = nodes.reshape(-1), x.reshape(-1)
    thresholds = words.view(np.float32)
    width, three = np.uintp(x.shape[1]), np.uintp(3)
    walking, at = np.empty(_TOGETHER, np.uint32), np.empty(_TOGETHER, np.uint32)
    # Rows are taken in batches that stay in cache while every tree visits them.
    batch = max(4096, (1 << 20) // x.shape[1])
    for start in range(first, last, batch):
        stop, gaps = min(start + batch, last), False
        for cell in range(np.uintp(start) * width, np.uintp(stop) * width):
            gaps |= values[cell] != values[cell]
        for tree in range(len(roots)):
            found = leaves[tree]
            for low in range(start, stop, _TOGETHER):
                left = np.uintp(min(_TOGETHER, stop - low))
                for slot in range(left):
                    walking[slot], at[slot] = low + np.intp(slot), roots[tree]
                while left:
                    kept = np.uintp(0)
                    for slot in range(left):
                        row, node = walking[slot], np.uintp(at[slot]) * three
                        test, child = np.uint32(words[node + np.uintp(TEST)]), words[node + np.uintp(CHILD)]
                        value = values[np.uintp(row) * width + np.uintp(test >> 1)]
                        right = value > thresholds[node + np.uintp(THRESHOLD)]
                        if gaps:
                            right |= (value != value) & (test & 1 == 1)
                        found[row] = ~child
                        walking[kept], at[kept] = row, child + right
                        kept += np.uintp(child >= 0)
                    left = kept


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
        out[start:stop] = 0
        for tree in range(len(leaves)):
            leaf = leaves[tree]
            for row in range(np.uintp(start), np.uintp(stop)):
                _add(sink, row * width, source, np.uintp(leaf[row]) * width, width)
        out[start:stop] /= len(leaves)
