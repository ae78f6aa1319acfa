"""The kernel that grows one extremely randomized tree (Geurts, Ernst and Wehenkel 2006).

Features are stored in blocks of 16, so that one pass over a node's rows scores 16 random cuts without a
branch. The other passes take 16 rows at a time. A row has one target in one of several outputs: a single output is
regression, and a target of 1 in the output of the row's class is classification by Gini impurity.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from titra.arrays import Floats, Integers
from titra.forest.compiling import kernel
from titra.forest.lanes import (
    WIDTH,
    LanesType,
    bits,
    count_true,
    differ,
    first,
    first_true,
    has_bit,
    largest,
    load,
    pack,
    pick,
    smallest,
    splat,
    store,
    summed,
    where,
)
from titra.forest.layout import Layout

# A node is three int32: 2 * feature + (missing values go right), the threshold's float32 bits, and the left
# child, which the right child follows. A leaf has ~(its number) in place of a child.
TEST, THRESHOLD, CHILD = 0, 1, 2

_DRAWS = 4096
# Scores this close, relatively or absolutely, differ only by rounding.
_TIE, _NOTHING = np.float32(1e-5), np.float32(1e-12)
_ALWAYS = np.finfo(np.float32).max
# The least that is divided by in float32.
_TINY = np.float32(1e-30)
# Targets whose range is under this share of their size have too few digits left in float32.
_BLURRED = np.float32(1e-2)

_inlined = njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


class Rules(NamedTuple):
    """When a node is split, and how many features compete.

    On noisy targets the best cut tends to shave off a few rows, so trees grow deep and slow. A `balanced` cut's
    score is multiplied by the shares of its two sides.
    """

    tried: int
    min_split: int
    min_split_weight: float
    min_leaf: int
    max_depth: int
    stop_when_pure: bool
    classify: bool
    balanced: bool = False


class Room(NamedTuple):
    """What growing needs for each row. One serves tree after tree, because fresh memory is slow to touch."""

    # These four hold two stacks, one in each half, and a node is a range of them. The node at hand tops its stack.
    # Its right child stays there and its left one goes on the other, so there is always room to write past the end.
    rows: Integers
    weights: Floats
    targets: Floats
    outputs: Integers
    # These two describe the node at hand, from index 0. A row's `sides` has a bit for each cut of a block.
    centred: Floats
    sides: Integers
    # Where each row ended, by its number in the layout.
    leaf: Integers
    # Most of the rest is never touched, and so costs nothing.
    nodes: Integers
    totals: Floats  # Each leaf's weighted targets and weight.
    seams: Floats
    pending: Integers
    pending_seams: Floats

    @classmethod
    def of(cls, layout: Layout) -> "Room":
        blocks, count = layout.blocks.shape[:2]
        length = count + WIDTH + 1
        return cls(
            rows=np.empty(2 * length, np.uint32),
            weights=np.zeros(2 * length, np.float32),
            targets=np.zeros(2 * length, np.float32),
            outputs=np.zeros(2 * length, np.uint32),
            centred=np.empty(length, np.float32),
            sides=np.empty(blocks * length, np.uint16),
            leaf=np.empty(count, np.uint32),
            nodes=np.empty((2 * count, 3), np.int32),
            totals=np.empty((count, 2)),
            seams=np.empty(count),
            pending=np.empty((length, 5), np.uint32),
            pending_seams=np.empty(length),
        )


@_inlined
def _random_below(state: Any, bound: int) -> int:
    """SplitMix64, scaled to range(bound)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(((mixed >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))  # type: ignore[return-value]


@_inlined
def _span(start: int, size: int) -> Any:
    """Unsigned indices spare Numba its check for negative ones."""
    return range(np.uintp(start), np.uintp(start + size))


@_inlined
def _read_targets(labels: Floats, room: Room, start: int, size: int, origin: float) -> None:
    """From an origin among the node's own targets, float32 resolves their differences at any offset."""
    for at in _span(start, size):
        room.targets[at] = labels[room.rows[at], 0] - origin


@_inlined
def _summarise(room: Room, start: int, size: int) -> Any:
    """A node's weight, and its targets' weighted sum, least and greatest."""
    zero, low, high = splat(0.0), splat(np.inf), splat(-np.inf)
    mass, total = zero, zero
    for at in range(0, size, WIDTH):
        inside, weight, target = first(size - at), load(room.weights, start + at), load(room.targets, start + at)
        mass, total = where(inside, mass + weight, mass), where(inside, total + weight * target, total)
        low, high = where(inside & (target < low), target, low), where(inside & (high < target), target, high)
    return summed(mass), summed(total), smallest(low), largest(high)


@_inlined
def _centre(room: Room, start: int, size: int, centre: float, scale: float) -> Any:
    """Weigh the targets less their centre, in units of `scale`. Returns their sum, which rounding keeps from 0."""
    total = splat(0.0)
    for at in range(0, size, WIDTH):
        target = (load(room.targets, start + at) - splat(centre)) * splat(np.float32(1) / scale)
        centred = target * load(room.weights, start + at)
        store(room.centred, at, centred)
        total = where(first(size - at), total + centred, total)
    return summed(total)


@_inlined
def _list_outputs(room: Room, start: int, size: int, present: Integers, totals: Floats) -> int:
    """Count and list the node's outputs. `totals` gets the centred targets' sum up to the last row of each."""
    present[0], found = room.outputs[start], 1
    for at in range(1, size, WIDTH):
        output = load(room.outputs, start + at)
        new = first(size - at) & differ(output, load(room.outputs, start + at - 1))
        pack(present, found, output, new)
        found += count_true(new)
    total = np.float32(0)
    for at in _span(0, size):
        total += room.centred[at]
        totals[room.outputs[np.uintp(start) + at]] = total
    return found


@_inlined
def _draw_cuts(blocks: Floats, base: int, rows: Integers, start: int, size: int, place: Any, side: Any) -> Any:
    """A uniform cut between each feature's extremes, and where it parts the rows, meets gaps and sends them left."""
    low, high = splat(np.inf), splat(-np.inf)
    gaps = low < high
    for at in _span(start, size):
        x = load(blocks, base + np.intp(rows[at]) * WIDTH)
        low, high, gaps = where(x < low, x, low), where(high < x, x, high), gaps | (x != x)
    cut = low + place * (high - low)
    cut = where(cut < high, cut, low)
    # With missing values, they go left, go right, or are parted from all the others, each a third of the time.
    parted = gaps & (low <= high) & ((splat(2 / 3) < side) | (high <= low))
    return where(parted, splat(_ALWAYS), cut), parted | (low < high), gaps, gaps & (side < splat(1 / 3)) & (low < high)


@_inlined
def _sum_left(
    blocks: Floats, block: int, room: Room, start: int, size: int, cut: Any, gaps_left: Any, sums: Floats, several: bool
) -> Any:
    """The count, weight and centred targets left of each cut. `sums` gets the last up to each output's last row."""
    base = block * blocks.shape[1] * WIDTH
    count, mass, total = splat(0.0), splat(0.0), splat(0.0)
    for index in _span(0, size):
        at = np.uintp(start) + index
        x = load(blocks, base + np.intp(room.rows[at]) * WIDTH)
        left = where(gaps_left, where(cut < x, x, cut), x) <= cut
        count = where(left, count + splat(1.0), count)
        mass = where(left, mass + splat(room.weights[at]), mass)
        total = where(left, total + splat(room.centred[index]), total)
        room.sides[np.uintp(block * size) + index] = bits(left)
        if several:
            store(sums, np.intp(room.outputs[at]) * WIDTH, total)
    return count, mass, total


@_inlined
def _contrast(sums: Floats, totals: Floats, present: Integers, found: int, share: Any, per_mass: Any) -> Any:
    """The sum over outputs of the square of what lies left of each cut beyond its share."""
    contrast, before = splat(0.0), splat(0.0)
    for at in _span(0, found):
        so_far = load(sums, np.intp(present[at]) * WIDTH) - splat(totals[present[at]]) * share
        excess = (so_far - before) * per_mass
        contrast, before = contrast + excess * excess, so_far
    return contrast


@_inlined
def _best(scores: Floats, tickets: Floats) -> int:
    """The feature with the best score. Small nodes tie all the time, and then the highest random ticket wins."""
    tops, winners = splat(-1.0), splat(-1.0)
    for offset in range(0, len(scores), WIDTH):
        tops = where(tops < load(scores, offset), load(scores, offset), tops)
    tied, offsets = splat(largest(tops) * (np.float32(1) - _TIE) - _NOTHING), tops
    for offset in range(0, len(scores), WIDTH):
        wins = (tied <= load(scores, offset)) & (winners < load(tickets, offset))
        winners, offsets = where(wins, load(tickets, offset), winners), where(wins, splat(offset), offsets)
    lane = first_true(winners == splat(largest(winners)))
    return int(pick(offsets, lane)) + lane


@_inlined
def _best_of_some(scores: Floats, tickets: Floats, able: int, tried: int, state: Any) -> int:
    """The best of `tried` features drawn among the `able` ones that can split the node.

    The best of all is among those drawn with probability tried / able. If it is not, the same holds for the rest.
    """
    while True:
        best = _best(scores, tickets)
        if able <= tried or _random_below(state, able) < tried:
            return best
        scores[best], able = -1, able - 1


@_inlined
def _partition(room: Room, start: int, size: int, feature: int, to: int, several: bool) -> int:
    """Move the rows that go left to `to`, and close up the others. Both keep their order. Returns how many moved."""
    low, high = to, start
    for at in range(0, size, WIDTH):
        inside = first(size - at)
        left = inside & has_bit(room.sides, feature // WIDTH * size + at, feature % WIDTH)
        right = inside ^ left
        _part(room.rows, start + at, low, left, high, right)
        _part(room.weights, start + at, low, left, high, right)
        _part(room.targets, start + at, low, left, high, right)
        if several:
            _part(room.outputs, start + at, low, left, high, right)
        low, high = low + count_true(left), high + count_true(right)
    return low - to


@_inlined
def _part(values: Any, at: int, low: int, left: Any, high: int, right: Any) -> None:
    lanes = load(values, at)
    pack(values, low, lanes, left)
    pack(values, high, lanes, right)


@_inlined
def _leaf_means(layout: Layout, room: Room, leaves: int) -> Floats:
    """In float64, and in one pass at the end, where no leaf waits for its rows to arrive from memory."""
    labels, totals, means = layout.labels, room.totals, np.empty(leaves)
    for leaf in _span(0, leaves):
        totals[leaf, 0] = totals[leaf, 1] = 0
    for row in _span(0, len(labels)):
        totals[room.leaf[row], 0] += labels[row, 0] * labels[row, 1]
        totals[room.leaf[row], 1] += labels[row, 1]
    for leaf in _span(0, leaves):
        means[leaf] = totals[leaf, 0] / totals[leaf, 1] * layout.target_unit
    return means


@_inlined
def _push(pending: Integers, at: int, node: int, start: int, size: int, other_top: int, depth: int) -> None:
    for field, value in enumerate((node, start, size, other_top, depth)):
        pending[np.uintp(at), np.uintp(field)] = value


@kernel(uses=[Layout, LanesType], error_model="numpy")
def grow_tree(arguments: Any, seed: int) -> tuple[Floats, Floats]:
    """Grow a tree into the room's nodes and seams. Returns its leaves' mean targets and each feature's importance.

    Leaves are numbered from left to right. A leaf's seam is the weight of the node whose split parts it from
    the leaf before, so the tree that a larger `min_split_weight` would give is a merging of runs of leaves.
    `arguments` holds a Layout, Rules and a Room as plain tuples: Numba takes 0.1 ms a call to type named ones.
    """
    layout, rules, room = Layout(*arguments[0]), Rules(*arguments[1]), Room(*arguments[2])
    blocks, labels, count = layout.blocks, layout.labels, len(layout.labels)
    state = np.empty(1, np.uint64)
    state[0] = seed
    # Sixteen uniform draws are then one load from a random offset.
    uniform = np.empty(_DRAWS + 3 * WIDTH, np.float32)
    for draw in range(len(uniform)):
        uniform[draw] = _random_below(state, 1 << 24) / (1 << 24)

    outputs, padded = layout.outputs[-1] + 1, len(blocks) * WIDTH
    present = np.empty(outputs + WIDTH, np.uint32)
    totals, sums = np.empty(outputs, np.float32), np.empty(outputs * WIDTH, np.float32)
    scores, cuts, tickets = np.empty(padded, np.float32), np.empty(padded, np.float32), np.empty(padded, np.float32)
    gapped, sent_left = np.empty(len(blocks), np.uint32), np.empty(len(blocks), np.uint32)
    removed, several = np.zeros(layout.features), outputs > 1

    for row in range(count):
        room.rows[row], room.weights[row] = row, max(labels[row, 1], _TINY)
        if several:
            room.outputs[row] = layout.outputs[row]
    _read_targets(labels, room, 0, count, 0.0 if rules.classify else labels[0, 0])
    nodes, pending, pending_seams = room.nodes, room.pending, room.pending_seams
    thresholds = nodes.view(np.float32)
    _push(pending, 0, 0, 0, count, len(room.rows) // 2, 0)
    pending_seams[0] = np.inf
    waiting, used, leaves = 1, 1, 0
    zero, fewest = splat(0.0), splat(rules.min_leaf)

    while waiting:
        waiting -= 1
        top = np.uintp(waiting)
        node, start, size = pending[top, 0], np.intp(pending[top, 1]), np.intp(pending[top, 2])
        other_top, depth = np.intp(pending[top, 3]), np.intp(pending[top, 4])
        able = 0

        splits = bool(size >= rules.min_split and depth < rules.max_depth)
        if splits:
            mass, total, least, most = _summarise(room, start, size)
            splits = mass * layout.weight_unit >= rules.min_split_weight
        if splits:
            if rules.classify:
                centre, scale = np.float32(0), max(most, -least, _TINY)
                pure = room.outputs[start] == room.outputs[start + size - 1]
            else:
                if most - least < _BLURRED * abs(most):
                    _read_targets(labels, room, start, size, labels[room.rows[start], 0])
                    mass, total, least, most = _summarise(room, start, size)
                centre, scale, pure = total / mass, max(most - least, _TINY), least == most
            splits = not (pure and rules.stop_when_pure)

        if splits:
            whole = splat(_centre(room, start, size, centre, scale))
            found = _list_outputs(room, start, size, present, totals) if several else 1
            per_mass = splat(np.float32(1) / mass)
            for block in range(len(blocks)):
                offset, draw = block * WIDTH, _random_below(state, _DRAWS)
                place, side = load(uniform, draw), load(uniform, draw + WIDTH)
                cut, parts, gaps, gaps_left = _draw_cuts(blocks, offset * count, room.rows, start, size, place, side)
                left_rows, left_mass, left_total = _sum_left(
                    blocks, block, room, start, size, cut, gaps_left, sums, several
                )
                share = left_mass * per_mass
                excess = (left_total - whole * share) * per_mass
                contrast = _contrast(sums, totals, present, found, share, per_mass) if several else excess * excess
                spread = share * ((splat(mass) - left_mass) * per_mass)
                score = where(zero < spread, contrast if rules.balanced else contrast / spread, zero)
                valid = parts & (fewest <= left_rows) & (fewest <= splat(size) - left_rows) & (zero <= score)
                store(scores, offset, where(valid, score, splat(-1.0)))
                store(tickets, offset, load(uniform, draw + 2 * WIDTH))
                store(cuts, offset, cut)
                gapped[block], sent_left[block], able = bits(gaps), bits(gaps_left), able + count_true(valid)

        if not able:
            nodes[node, TEST], nodes[node, THRESHOLD], nodes[node, CHILD] = 0, 0, ~leaves
            for at in _span(start, size):
                room.leaf[room.rows[at]] = leaves
            room.seams[leaves], leaves = pending_seams[top], leaves + 1
            continue

        best = _best_of_some(scores, tickets, able, rules.tried, state)
        left = _partition(room, start, size, best, other_top, several)
        # Where growth met no missing value, later ones follow the majority.
        block, lane = best // WIDTH, 1 << best % WIDTH
        gaps_right = not sent_left[block] & lane if gapped[block] & lane else 2 * left < size
        nodes[node, TEST], nodes[node, CHILD], thresholds[node, THRESHOLD] = 2 * best + gaps_right, used, cuts[best]
        weight, unit = mass * layout.weight_unit, scale * layout.target_unit
        removed[best] += scores[best] * weight * unit * unit
        pending_seams[top], pending_seams[waiting + 1] = weight, pending_seams[top]
        _push(pending, waiting, used + 1, start, size - left, other_top, depth + 1)
        _push(pending, waiting + 1, used, other_top, left, start + size - left, depth + 1)
        waiting, used = waiting + 2, used + 2

    return _leaf_means(layout, room, leaves), removed
