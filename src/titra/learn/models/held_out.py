"""What a row's neighbours among other patients say of it, at every scale of smoothing."""

from dataclasses import dataclass, replace
from itertools import accumulate, combinations, compress
from math import log

import numpy as np
import pandas as pd

from titra.arrays import Floats, Integers
from titra.forest.trees import Grown, average, tabulate_rows
from titra.learn.models.neighbours import Neighbours, Sample

FOLDS = 5
# Of a whole forest's trees, the share that serves each row here.
_SHARE_OF_TREES = 0.36
_ROWS_TO_CHOOSE = 30_000


@dataclass(frozen=True, eq=False)
class _Fold:
    """Its distinct states in the trees that it did not shape, and the other folds' sums in those trees' leaves."""

    leaves: Integers
    seams: Floats
    table: Floats

    @classmethod
    def of(
        cls, states: Integers, forests: list[tuple[Grown, Integers]], others: Sample, target: Floats | None
    ) -> "_Fold":
        """Each of the `forests` comes with the leaves of all states."""
        near = [Neighbours(others, leaves, grown.trees.leaf_count) for grown, leaves in forests]
        firsts = accumulate((it.leaf_count for it in near), initial=0)
        tables = [it.table() if target is None else np.hstack([it.table(), it.table(target)]) for it in near]
        leaves = [it.leaves.take(states, axis=1) + first for it, first in zip(near, firsts, strict=False)]
        return cls(np.vstack(leaves), np.concatenate([grown.seams for grown, _ in forests]), np.vstack(tables))

    def at(self, size: float) -> Floats:
        """A tree that stops at larger nodes is this one with runs of leaves merged."""
        merged = np.cumsum(self.seams >= size, dtype=np.int32) - 1
        return average(merged[self.leaves], tabulate_rows(merged[None], self.table, int(merged[-1]) + 1))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each tree is grown on two folds in five, and so serves three. Its leaves are filled from four.

    Rows of one fold that share a state are one `point`.
    """

    point: Integers
    sizes: list[float]
    folds: list[_Fold]

    @classmethod
    def of(
        cls, sample: Sample, target: Floats | None, folds: Integers, rng: np.random.Generator, least: float
    ) -> "HeldOut":
        members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        bags = list(combinations(range(len(members)), (len(members) + 1) // 3 or 1))
        # A lone patient has no others, and is their own.
        serving = np.array([[fold not in bag or len(members) == 1 for bag in bags] for fold in range(len(members))])
        count = max(round(_SHARE_OF_TREES * sample.trees() / serving[0].sum()), 1)
        rows = (np.sort(np.concatenate([members[fold] for fold in bag])) for bag in bags)
        grown = [sample.grow_on(bag, target, count, least, rng) for bag in rows]
        leaves = [it.trees.leaves(sample.states) for it in grown]

        point, points, parts = np.empty(len(folds), np.intp), 0, []
        for own, serves in zip(members, serving, strict=True):
            others = (folds != folds[own[0]]) | (len(members) == 1)
            codes, states = pd.factorize(sample.state[own])
            point[own], points = points + codes, points + len(states)
            forests = list(compress(zip(grown, leaves, strict=True), serves))
            parts.append(_Fold.of(states, forests, sample[others], None if target is None else target[others]))
        return cls(point, [least * 3**step for step in range(1 + int(log(max(len(point) / least, 1), 3)))], parts)

    def __getitem__(self, rows: Integers) -> "HeldOut":
        """The same trees, asked about these rows alone."""
        points, point = np.unique(self.point[rows], return_inverse=True)
        parts, first = [], 0
        for fold in self.folds:
            last = first + fold.leaves.shape[1]
            own = points[(first <= points) & (points < last)] - first
            parts.append(replace(fold, leaves=fold.leaves.take(own, axis=1)))
            first = last
        return HeldOut(point, self.sizes, parts)

    def at(self, size: float) -> Floats:
        """Each point's neighbours by action, in nodes of this size: their counts, then their targets' sums."""
        return np.concatenate([fold.at(size) for fold in self.folds])


def held_out_means(sample: Sample, target: Floats, folds: Integers, rng: np.random.Generator) -> Floats:
    """A regression of `target` on the state, for each distinct state, that has not seen the state's patient."""
    linear = sample.linear_scores(target[:, None], folds)
    # The score is also a feature, so that the trees can bend it. Only its order matters to them.
    widened = sample.with_features((linear - linear.mean()) / (np.ptp(linear) or 1)).merged
    left = target - linear[sample.state, 0]
    held_out = HeldOut.of(widened, left, folds, rng, widened.smallest_node(5))
    some = np.sort(rng.permutation(len(left))[:_ROWS_TO_CHOOSE])

    def fit(forests: HeldOut, size: float) -> Floats:
        counts, sums = forests.at(size).T
        return (sums / counts)[forests.point]

    judges = held_out[some]
    size = min(held_out.sizes, key=lambda size: np.mean((fit(judges, size) - left[some]) ** 2))
    return linear[:, 0] + sample.state_means(fit(held_out, size))
