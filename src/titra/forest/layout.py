"""Rows arranged as the growing kernel reads them."""

import math
from typing import NamedTuple

import numpy as np

from titra.arrays import Floats, Integers
from titra.forest.lanes import WIDTH
from titra.parallel import parallel_map

_CELLS_AT_ONCE = 1 << 17


class Layout(NamedTuple):
    """Rows in the order of their outputs.

    `blocks[block, row]` is one cache line of features, padded with zeros. `labels[row]` is a target and a weight.
    """

    blocks: Floats
    labels: Floats
    outputs: Integers
    features: int
    # What a target and a weight of 1 stand for. The units bring any magnitude within reach of float32.
    target_unit: float
    weight_unit: float


def lay_out(x: Floats, target: Floats, weight: Floats, output: Integers | None) -> Layout:
    count, features = x.shape
    target, weight = np.asarray(target, np.float64), np.asarray(weight, np.float64)
    # The largest target goes high in float32's range, to leave room below for small differences.
    target_unit = _unit(target, 90)
    # Whole weights stay exact in float32 sums, and equal ones become whole.
    weight_unit = float(weight[0]) if weight.min() == weight.max() else _unit(weight, 0)
    # NumPy sorts narrow integers in linear time.
    output = np.zeros(count, np.uint8) if output is None else output.astype(np.min_scalar_type(int(output.max())))
    order = np.argsort(output, kind="stable") if output.any() else None
    blocks, labels = _aligned((-(-features // WIDTH), count, WIDTH)), np.empty((count, 2))
    outputs = np.empty(count, np.uint32)
    step = max(_CELLS_AT_ONCE // features, 1)

    def fill(start: int) -> None:
        to = slice(start, start + step)
        rows = to if order is None else order[to]
        part = x[rows]
        for index, block in enumerate(blocks):
            columns = part[:, index * WIDTH : (index + 1) * WIDTH]
            block[to, : columns.shape[1]] = columns
        labels[to, 0], labels[to, 1] = target[rows] / target_unit, weight[rows] / weight_unit
        outputs[to] = output[rows]

    parallel_map(fill, range(0, count, step))
    return Layout(blocks, labels, outputs, features, target_unit, weight_unit)


def _unit(values: Floats, power: int) -> float:
    """A power of two, so that dividing is exact, that brings the largest value near 2 ** power."""
    exponent = math.frexp(max(values.max(), -values.min()))[1] - 1
    return math.ldexp(1.0, max(exponent - power, -1022))


def _aligned(shape: tuple[int, int, int]) -> Floats:
    room = np.zeros(math.prod(shape) + WIDTH, np.float32)
    skip = -room.ctypes.data % (4 * WIDTH) // 4
    return room[skip : skip - WIDTH].reshape(shape)
