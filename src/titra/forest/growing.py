"""The kernel that grows one extremely randomized tree (Geurts, Ernst and Wehenkel 2006).

Features are stored in blocks of 16, so that one pass over a node's rows scores 16 random cuts without a
branch. A row has one target in one of several outputs: a single output is regression, and a target of 1 in
the output of the row's class is classification by Gini impurity.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from titra.arrays import Floats, Integers
from titra.forest.lanes import WIDTH, first_true, largest, load, splat, store, where

# A node is three int32: 2 * feature + (missing values go right), the threshold's float32 bits, and the left
# child, which the right child follows. A leaf has ~(its number) in place of a child.
TEST, THRESHOLD, CHILD = 0, 1, 2

_DRAWS = 4096
# Scores this close, relatively or absolutely, differ only by rounding.
_TIE, _NOTHING = 1e-5, 1e-12
_ALWAYS = np.finfo(np.float32).max

_inlined = njit(inline="always", error_model="numpy")


class Rules(NamedTuple):
    """When a node is split, and how many features compete."""

    tried: int
    min_split: int
    min_split_weight: float
    min_leaf: int
    max_depth: int
    stop_when_pure: bool
    classify: bool


@_inlined
def _random_below(state: Any, bound: int) -> int:
    """SplitMix64, scaled to range(bound)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(((bits >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))  # type: ignore[return-value]


@_inlined
def _draw_cuts(blocks: Floats, base: int, rows: Integers, start: Any, end: Any, place: Any, side: Any) -> Any:
    """A uniform cut between each feature's extremes, and a stand-in that sends missing values to one side."""
    low, high, gaps = splat(np.inf), splat(-np.inf), splat(0.0)
    for at in range(start, end):
        x = load(blocks, base + np.intp(rows[at]) * WIDTH)
        low, high = where(x < low, x, low), where(high < x, x, high)
        gaps = where(x != x, splat(1.0), gaps)
    cut = low + place * (high - low)
    cut = where(cut < high, cut, low)
    # With missing values, they go left, go right, or are parted from all the others, each a third of the time.
    has_gaps = splat(0.0) < gaps
    parted = has_gaps & ((splat(2 / 3) < side) | (high <= low))
    stand_in = where(parted | (splat(1 / 3) < side), splat(np.inf), splat(-np.inf))
    return where(parted, splat(_ALWAYS), cut), stand_in, gaps


@_inlined
def _best_of_some(scores: Floats, order: Integers, tried: int, state: Any) -> int:
    """The best of `tried` features, drawn without replacement among those that can split the node."""
    best, top = -1, np.float32(-1.0)
    for drawn in range(len(order)):
        other = drawn + _random_below(state, len(order) - drawn)
        feature = order[other]
        order[other], order[drawn] = order[drawn], feature
        if scores[feature] > max(top * (1 + _TIE) + _NOTHING, -0.5):
            best, top = feature, scores[feature]
        tried -= scores[feature] >= 0
        if tried == 0:
            break
    return best


@_inlined
def _highest(values: Floats) -> float:
    tops = load(values, 0)
    for offset in range(WIDTH, len(values), WIDTH):
        more = load(values, offset)
        tops = where(tops < more, more, tops)
    return largest(tops)


@_inlined
def _best_of_all(scores: Floats, tickets: Floats) -> int:
    """The best feature. Small nodes tie all the time, and then the highest random ticket wins."""
    top = _highest(scores)
    if top >= 0:
        tied = splat(top * (1 - _TIE) - _NOTHING)
        for offset in range(0, len(scores), WIDTH):
            store(tickets, offset, where(tied <= load(scores, offset), load(tickets, offset), splat(-1.0)))
        winner = splat(_highest(tickets))
        for offset in range(0, len(scores), WIDTH):
            lane = first_true(load(tickets, offset) == winner)
            if lane < WIDTH:
                return offset + lane
    return -1


@njit(cache=True, nogil=True, error_model="numpy")
def grow_tree(
    blocks: Floats,
    features: int,
    target: Floats,
    weight: Floats,
    output: Integers,
    outputs: int,
    rules: Rules,
    seed: int,
) -> tuple[Integers, Floats, Floats, Floats]:
    """Grow a tree. Returns its nodes, its leaves' mean targets and seams, and each feature's importance.

    Leaves are numbered from left to right. A leaf's seam is the weight of the node whose split parts it from
    the leaf before, so the tree that a larger `min_split_weight` would give is a merging of runs of leaves.
    """
    count, padded = blocks.shape[1], blocks.shape[0] * WIDTH
    flat = blocks.reshape(-1)
    state = np.full(1, seed, np.uint64)
    # Sixteen uniform draws are then one load from a random offset.
    uniform = np.empty(_DRAWS + 3 * WIDTH, np.float32)
    for draw in range(len(uniform)):
        uniform[draw] = _random_below(state, 1 << 24) / (1 << 24)

    rows, spare = np.arange(count).astype(np.uint32), np.empty(count, np.uint32)
    centred, weights = np.empty(count, np.float32), np.empty(count, np.float32)
    totals, sums = np.empty(outputs, np.float32), np.empty(outputs * WIDTH, np.float32)
    scores, cuts = np.empty(padded, np.float32), np.empty(padded, np.float32)
    stand_ins, gapped = np.empty(padded, np.float32), np.empty(padded, np.float32)
    tickets, order = np.empty(padded, np.float32), np.arange(features)

    nodes = np.zeros((2 * count, 3), np.int32)
    thresholds = nodes.view(np.float32)
    means, removed = np.empty(count), np.zeros(features)
    seams, pending_seams = np.empty(count), np.empty(count + 1)
    pending_seams[0] = np.inf
    pending = np.empty((count + 1, 4), np.int32)
    pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = 0, 0, count, 0
    waiting, used, leaves = 1, 1, 0
    zero, one = splat(0.0), splat(1.0)

    while waiting:
        waiting -= 1
        node, depth = pending[waiting, 0], pending[waiting, 3]
        # Unsigned indices spare Numba its check for negative ones.
        start, end = np.uint32(pending[waiting, 1]), np.uint32(pending[waiting, 2])
        size = np.intp(end) - np.intp(start)

        total, mass, least, most = 0.0, 0.0, np.inf, -np.inf
        for at in range(start, end):
            row = rows[at]
            total += weight[row] * target[row]
            mass += weight[row]
            label = np.float64(output[row]) if rules.classify else target[row]
            least, most = min(least, label), max(most, label)
        mean = total / mass

        best, scale = -1, 1.0
        if (
            size >= rules.min_split
            and mass >= rules.min_split_weight
            and depth < rules.max_depth
            and (least < most or not rules.stop_when_pure)
        ):
            # Centring and scaling in float64 first lets the sums run in float32 at any magnitude.
            centre = 0.0 if rules.classify else mean
            scale = 1.0 if rules.classify or least == most else most - least
            per_mass, per_scale = size / mass, 1.0 / scale
            for at in range(start, end):
                row = rows[at]
                weights[at] = weight[row] * per_mass
                centred[at] = weight[row] * per_mass * (target[row] - centre) * per_scale
            if outputs > 1:
                totals[:] = 0
                for at in range(start, end):
                    totals[output[rows[at]]] += centred[at]

            whole = splat(size)
            for offset in range(0, padded, WIDTH):
                base, draw = offset * count, _random_below(state, _DRAWS)
                place, side = load(uniform, draw), load(uniform, draw + WIDTH)
                cut, stand_in, gaps = _draw_cuts(flat, base, rows, start, end, place, side)
                left_rows, left_mass, contrast = zero, zero, zero
                if outputs == 1:
                    for at in range(start, end):
                        x = load(flat, base + np.intp(rows[at]) * WIDTH)
                        left = where(x != x, stand_in, x) <= cut
                        left_rows = where(left, left_rows + one, left_rows)
                        left_mass = where(left, left_mass + splat(weights[at]), left_mass)
                        contrast = where(left, contrast + splat(centred[at]), contrast)
                    contrast = contrast * contrast
                else:
                    sums[:] = 0
                    for at in range(start, end):
                        x = load(flat, base + np.intp(rows[at]) * WIDTH)
                        left = where(x != x, stand_in, x) <= cut
                        left_rows = where(left, left_rows + one, left_rows)
                        left_mass = where(left, left_mass + splat(weights[at]), left_mass)
                        slot = output[rows[at]] * WIDTH
                        store(sums, slot, load(sums, slot) + where(left, splat(centred[at]), zero))
                    share = left_mass / whole
                    for slot in range(outputs):
                        excess = load(sums, slot * WIDTH) - splat(totals[slot]) * share
                        contrast = contrast + excess * excess
                spread = left_mass * (whole - left_mass)
                score = where(zero < spread, contrast / spread, zero)
                fewest = splat(rules.min_leaf)
                valid = (fewest <= left_rows) & (fewest <= whole - left_rows) & (zero <= score)
                store(scores, offset, where(valid, score, splat(-1.0)))
                store(tickets, offset, load(uniform, draw + 2 * WIDTH))
                store(cuts, offset, cut)
                store(stand_ins, offset, stand_in)
                store(gapped, offset, gaps)
            if rules.tried < features:
                best = _best_of_some(scores, order, rules.tried, state)
            else:
                best = _best_of_all(scores, tickets)

        if best < 0:
            nodes[node, CHILD] = ~leaves
            means[leaves], seams[leaves] = mean, pending_seams[waiting]
            leaves += 1
            continue

        # The partition is stable, so a node's rows stay in memory order.
        column = np.uintp(best // WIDTH * WIDTH * count + best % WIDTH)
        threshold, gaps_left = cuts[best], stand_ins[best] < 0
        middle, moved = np.uintp(start), np.uintp(0)
        for at in range(start, end):
            row = rows[at]
            value = flat[column + np.uintp(row) * np.uintp(WIDTH)]
            goes_left = np.uintp((value <= threshold) | (gaps_left & (value != value)))
            rows[middle], spare[moved] = row, row
            middle += goes_left
            moved += np.uintp(1) - goes_left
        for back in range(moved):
            rows[middle + np.uintp(back)] = spare[back]

        # Where growth met no missing value, later ones follow the majority.
        gaps_right = not gaps_left if gapped[best] else 2 * np.intp(moved) > size
        nodes[node, TEST], nodes[node, CHILD] = 2 * best + gaps_right, used
        thresholds[node, THRESHOLD] = threshold
        removed[best] += scores[best] * mass * scale * scale
        pending[waiting, 0], pending[waiting, 1], pending[waiting, 3] = used + 1, middle, depth + 1
        pending_seams[waiting], pending_seams[waiting + 1] = mass, pending_seams[waiting]
        waiting += 1
        pending[waiting, 0], pending[waiting, 1] = used, start
        pending[waiting, 2], pending[waiting, 3] = middle, depth + 1
        waiting += 1
        used += 2

    return nodes[:used].copy(), means[:leaves].copy(), seams[:leaves].copy(), removed
