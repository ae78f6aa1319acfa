"""Linear smoothers: regressions whose every choice is frozen, so that a new target costs one pass over the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from titra.arrays import Floats, Integers
from titra.forest.compiling import as_input, kernel

_kernel = kernel(error_model="numpy", fastmath={"reassoc", "contract"})


class Pairs(NamedTuple):
    """Rows of a View, each with an action. A row may come several times."""

    row: Integers
    action: Integers

    @classmethod
    def of(cls, row: Integers, action: Integers) -> "Pairs":
        return cls(as_input(row, np.intp), as_input(action, np.intp))


@dataclass(frozen=True, eq=False)
class View:
    """Some rows as the smoothers see them: standard scores [rows, columns], and a forest's leaves [trees, rows]."""

    z: Floats
    leaves: Integers


class Stage(Protocol):
    def fit(self, target: Floats) -> Floats:
        """The parameters for a target on the pairs that the stage was made from."""

    def predict(self, parameters: Floats, view: View, pairs: Pairs) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Moments:
    """Each action's sums of squares and products, of the scores and a constant. Every penalty shares them."""

    view: View
    pairs: Pairs
    actions: int

    @cached_property
    def grams(self) -> Floats:
        rows = (self.view.z[self.pairs.row[self.pairs.action == action]] for action in range(self.actions))
        return np.stack([(it := np.column_stack([z, np.ones(len(z))])).T @ it for z in rows])

    def products(self, target: Floats) -> Floats:
        """[actions, columns + 1]."""
        return _products(self.view.z, *self.pairs, target, self.actions)


class Linear:
    """Ridge regression, with slopes that all actions share or `by_action`, and a constant for each action."""

    def __init__(self, moments: Moments, penalty: float, *, by_action: bool) -> None:
        self._moments, self._by_action = moments, by_action
        grams, width = moments.grams, moments.view.z.shape[1]
        if by_action:
            self._inverse = np.linalg.inv(grams + penalty * np.eye(width + 1))
        else:
            # A rare action's constant is drawn towards the common one, which comes last.
            sums, counts = grams[:, -1, :-1], grams[:, -1, -1]
            sums, counts = (
                np.vstack([sums, sums.sum(axis=0)]),
                np.block([[np.diag(counts + 1), counts[:, None]], [counts, counts.sum() + 1e-9]]),
            )
            slopes = grams[:, :-1, :-1].sum(axis=0) + penalty * np.eye(width)
            self._inverse = np.linalg.inv(np.block([[slopes, sums.T], [sums, counts]]))

    def fit(self, target: Floats) -> Floats:
        products = self._moments.products(target)
        if self._by_action:
            return np.einsum("aij,aj->ai", self._inverse, products)
        totals, width = products.sum(axis=0), products.shape[1] - 1
        solved = self._inverse @ np.concatenate([totals[:-1], products[:, -1], totals[-1:]])
        return np.column_stack([np.tile(solved[:width], (len(products), 1)), solved[width:-1] + solved[-1]])

    def predict(self, parameters: Floats, view: View, pairs: Pairs) -> Floats:
        return _linear(view.z, *pairs, parameters)


class Leaves:
    """Means over the leaves, each shrunk by `shrinkage` rows at zero. With `actions`, apart for each.

    `merged` numbers the leaves of a coarser version of the same trees.
    """

    def __init__(self, view: View, pairs: Pairs, merged: Integers, shrinkage: float, actions: int = 1) -> None:
        self._view, self._pairs, self._merged, self._actions = view, pairs, merged, actions
        self.counts = self.sums(np.ones(len(pairs.row)))
        self.shrinkage = shrinkage

    def sums(self, target: Floats) -> Floats:
        return _leaf_sums(self._view.leaves, self._merged, *self._pairs, target, self._actions)

    def fit(self, target: Floats) -> Floats:
        return self.sums(target) / (self.counts + self.shrinkage)

    def predict(self, parameters: Floats, view: View, pairs: Pairs) -> Floats:
        return _leaf_means(view.leaves, self._merged, *pairs, parameters)


@_kernel
def _products(z: Floats, row: Integers, action: Integers, target: Floats, actions: int) -> Floats:
    out = np.zeros((actions, z.shape[1] + 1))
    for at in range(len(row)):
        scores, sums, value = z[row[at]], out[action[at]], target[at]
        for column in range(len(scores)):
            sums[column] += scores[column] * value
        sums[-1] += value
    return out


@_kernel
def _linear(z: Floats, row: Integers, action: Integers, slopes: Floats) -> Floats:
    out = np.empty(len(row))
    for at in range(len(row)):
        scores, own = z[row[at]], slopes[action[at]]
        total = own[-1]
        for column in range(len(scores)):
            total += scores[column] * own[column]
        out[at] = total
    return out


@_kernel
def _leaf_sums(
    leaves: Integers, merged: Integers, row: Integers, action: Integers, target: Floats, actions: int
) -> Floats:
    table, apart = np.zeros((merged[-1] + 1, actions)), actions > 1
    for leaf in leaves:
        for at in range(len(row)):
            table[np.uintp(merged[np.uintp(leaf[np.uintp(row[at])])]), np.uintp(action[at] * apart)] += target[at]
    return table


@_kernel
def _leaf_means(leaves: Integers, merged: Integers, row: Integers, action: Integers, table: Floats) -> Floats:
    out, apart = np.zeros(len(row)), table.shape[1] > 1
    for leaf in leaves:
        for at in range(len(row)):
            out[at] += table[np.uintp(merged[np.uintp(leaf[np.uintp(row[at])])]), np.uintp(action[at] * apart)]
    return out / len(leaves)
