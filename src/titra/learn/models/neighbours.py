"""A frozen forest as a notion of which rows are alike.

Two states are neighbours in proportion to the trees in which they share a leaf. Every fitted quantity in titra
is a sum over a state's neighbours, kept apart by action, so one forest serves all actions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from titra.arrays import MANY_ROWS, Flags, Floats, Integers
from titra.data.hashing import hash_rows
from titra.forest.compiling import as_input, kernel
from titra.forest.growing import Rules
from titra.forest.trees import Grown, Trees, average, grow, tabulate, tabulate_rows
from titra.learn.models.linear import held_out_linear

_CELLS_A_TREE, _LEAVES_A_TREE = 100_000, 2_500
# Up to so many distinct states a forest has all its trees. Larger leaves then need fewer.
TREES, _FEWEST_TREES, _FEW_STATES = 50, 20, 10_000
# Cuts are as good from this many rows, as long as the smallest node that is split keeps a handful.
_ENOUGH_TO_GROW, _ENOUGH_IN_A_NODE = 12_000, 6
_TREES_A_DRAW = 5


def examples(codes: Integers) -> Integers:
    """A row for each of the codes 0, 1, 2..."""
    rows = np.empty(codes.max() + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows as a state and an action. Equal states are stored once, so discrete data cost what is distinct.

    A row counts for its `weight`, if there is one.
    """

    states: Floats
    state: Integers
    action: Integers
    actions: int
    weight: Floats | None = None

    @classmethod
    def of(cls, x: Floats, action: Integers, actions: int) -> "Sample":
        state, hashes = pd.factorize(hash_rows(x))
        # In a large table, a minority of repeated states would cost more memory in indices than they save.
        if len(hashes) == len(x) or (len(x) > MANY_ROWS and 2 * len(hashes) > len(x)):
            return cls(x, np.arange(len(x)), action.astype(np.intp), actions)
        return cls(x[examples(state)], state, action.astype(np.intp), actions)

    @cached_property
    def _distinct(self) -> bool:
        """Whether the rows are known to share no state, and to be in the order of their states."""
        return bool(np.all(self.state[1:] > self.state[:-1]))

    @property
    def one_to_one(self) -> bool:
        """Whether row i has state i, so that no index between the two needs a search or memory of its own."""
        return len(self.state) == len(self.states) and self._distinct

    def __getitem__(self, rows: Flags | Integers) -> "Sample":
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, state=self.state[rows], action=self.action[rows], weight=weight)

    def regrouped(self, action: Integers | Flags, actions: int) -> "Sample":
        return replace(self, action=action.astype(np.intp), actions=actions)

    @cached_property
    def merged(self) -> "Sample":
        """The same rows with no regard to their action."""
        return self.regrouped(np.zeros_like(self.action), 1)

    @cached_property
    def cells(self) -> tuple[Integers, Integers, Integers]:
        """Each row's distinct pair of state and action, then each pair's state and action."""
        if self._distinct:
            return self.state if self.one_to_one else np.arange(len(self.state)), self.state, self.action
        cell, pairs = pd.factorize(self.state * self.actions + self.action)
        return cell, pairs // self.actions, pairs % self.actions

    def totals(self, values: Floats | None = None) -> Floats:
        """For each of the `cells`, the sum of its rows' `values`, or without them its count of rows."""
        if self.weight is not None:
            values = self.weight if values is None else values * self.weight
        return np.bincount(self.cells[0], values).astype(float, copy=False)

    def smallest_node(self, least: int) -> int:
        """`least`, or more where a tree's table of leaves by actions would otherwise outgrow the cache."""
        if len(self.states) * self.actions <= _CELLS_A_TREE:
            return least
        many = len(self.state) // _LEAVES_A_TREE * (len(self.states) > _CELLS_A_TREE)
        return max(least, many, 2 * len(self.state) * self.actions // _CELLS_A_TREE)

    def trees(self, wanted: int | None = None) -> int:
        """The number `wanted`, or else the usual one for a forest on so many states."""
        return wanted or int(np.clip(TREES * (_FEW_STATES / len(self.states)) ** 0.5, _FEWEST_TREES, TREES))

    def state_means(self, values: Floats) -> Floats:
        return np.bincount(self.state, values) / np.bincount(self.state)

    def linear_scores(self, targets: Floats | Flags, folds: Integers) -> Floats:
        """[states, outputs]: a linear fit to `targets` that has not seen the state's patient."""
        if self.one_to_one:
            return held_out_linear(self.states, np.ascontiguousarray(targets, float), folds, np.ones(len(folds)))
        point = pd.factorize(self.state * (folds.max() + 1) + folds)[0]
        rows, counts = examples(point), np.bincount(point).astype(float)
        means = np.column_stack([np.bincount(point, column) / counts for column in targets.T])
        scores, state = held_out_linear(self.states[self.state[rows]], means, folds[rows], counts), self.state[rows]
        return np.column_stack([np.bincount(state, counts * it) / np.bincount(state, counts) for it in scores.T])

    def with_features(self, more: Floats) -> "Sample":
        return replace(self, states=np.hstack([self.states, more], dtype=np.float32))

    def grow(
        self, target: Floats | None, trees: int, size: float, rng: np.random.Generator, share: float = 1.0
    ) -> Grown:
        """Split nodes of `size` rows or more where each action's mean target differs.

        Without a target, split where the actions' frequencies differ. `share` of the features compete.
        """
        kept = max(_ENOUGH_TO_GROW / len(self.cells[1]), _ENOUGH_IN_A_NODE / size)
        if kept > 0.5:
            return self._grow(target, trees, size, rng, share)
        counts = np.diff([*range(0, trees, _TREES_A_DRAW), trees])
        draws = (np.flatnonzero(rng.random(len(self.state)) < kept) for _ in counts)
        return _joined(
            [self.grow_on(rows, target, count, size, rng, share) for rows, count in zip(draws, counts, strict=True)]
        )

    def grow_on(
        self, rows: Integers, target: Floats | None, trees: int, size: float, rng: np.random.Generator, share: float = 1
    ) -> Grown:
        """From some of the rows, the trees that `grow` would give. `size` and the seams still count all rows."""
        kept = len(rows) / len(self.state)
        grown = self[rows].grow(None if target is None else target[rows], trees, size * kept, rng, share)
        return grown._replace(seams=grown.seams / kept)

    def _grow(self, target: Floats | None, trees: int, size: float, rng: np.random.Generator, share: float) -> Grown:
        (_, state, action), count = self.cells, self.totals()
        means = np.ones(len(count)) if target is None else self.totals(target) / count
        tried = max(1, int(share * self.states.shape[1]))
        # Balanced cuts would blur the small regions where an action is never taken.
        # A node whose targets agree now may not agree after more sweeps, so purity is no reason to stop.
        rules = Rules(
            tried,
            2,
            float(size),
            1,
            len(count),
            stop_when_pure=False,
            classify=target is None,
            balanced=target is not None,
        )
        return grow(self.states[state], means, count, trees, rules, rng, action)


def _joined(forests: Sequence[Grown]) -> Grown:
    trees, means, seams, importances = zip(*forests, strict=True)
    return Grown(Trees.join(trees), np.concatenate(means), np.concatenate(seams), np.sum(importances, axis=0))


@dataclass(frozen=True, eq=False)
class Neighbours:
    """`leaves[tree, state]` places each of the sample's distinct states in a frozen forest."""

    sample: Sample
    leaves: Integers
    leaf_count: int

    @classmethod
    def of(cls, sample: Sample, trees: Trees) -> "Neighbours":
        return cls(sample, trees.leaves(sample.states), trees.leaf_count)

    def apart(self, part: Integers) -> "Neighbours":
        """The same trees, in which only rows of one `part` are neighbours."""
        parts = int(part.max()) + 1
        state, pairs = pd.factorize(self.sample.state * parts + part)
        leaves = self.leaves.take(pairs // parts, axis=1)
        leaves *= parts
        leaves += (pairs % parts).astype(np.int32)
        sample = replace(self.sample, states=self.sample.states[pairs // parts], state=state)
        return Neighbours(sample, leaves, self.leaf_count * parts)

    def table(self, values: Floats | None = None) -> Floats:
        """[leaves, actions]: the sum of the rows' `values`, or without them the count of rows."""
        (_, state, action), totals = self.sample.cells, self.sample.totals(values)
        return tabulate(self.leaves, state, action, totals, (self.leaf_count, self.sample.actions))

    def sums(self, values: Floats | None = None) -> Floats:
        """[states, actions]: the sum of `values` over each state's neighbours."""
        return average(self.leaves, self.table(values))

    @cached_property
    def counts(self) -> Floats:
        return self.sums()

    @cached_property
    def totals(self) -> Floats:
        """Each state's neighbours, whatever their action."""
        return self.counts.sum(axis=1)

    def spread(self, weights: Floats) -> Floats:
        """The transpose of `sums`: how much each row counts in `(weights * sums(values)).sum()`."""
        pooled = average(self.leaves, tabulate_rows(self.leaves, weights, self.leaf_count))
        return pooled[self.sample.state, self.sample.action]


def shrunk_means(sums: Floats, counts: Floats, pseudo: float) -> Floats:
    """Each action's mean, as if it had `pseudo` more rows at the mean of all actions."""
    return _shrunk_means(as_input(sums, np.float64), as_input(counts, np.float64), float(pseudo))


@kernel(error_model="numpy")
def _shrunk_means(sums: Floats, counts: Floats, pseudo: float) -> Floats:
    means = np.empty(sums.shape)
    for state in range(len(sums)):
        total = count = 0.0
        for action in range(sums.shape[1]):
            total, count = total + sums[state, action], count + counts[state, action]
        for action in range(sums.shape[1]):
            means[state, action] = (sums[state, action] + total / count * pseudo) / (counts[state, action] + pseudo)
    return means
