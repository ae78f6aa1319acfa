"""The chances of a row's label, such as its action or its being censored, from other patients.

Three models are pooled: a logistic regression, trees on the row, and trees on the row and its history. Their log
probabilities are added with the weights that best predict held-out patients. The weights may sum to more than 1, which
undoes the trees' smoothing where a label is nearly sure.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from titra.arrays import Flags, Floats, Integers
from titra.evaluation.nuisance.users import held_out_probabilities
from titra.forest.trees import average, tabulate_rows
from titra.learn.models.logistic import log_loss, logistic_fits, softmax
from titra.learn.models.neighbours import Neighbours, Sample
from titra.parallel import parallel_map

TREES, SMALLEST_NODE = 12, 5
# Rows at the labels' overall shares that each leaf is given.
_PRIORS = 0.1, 1.0, 10.0
_ROWS_TO_GROW, _CELLS_TO_JUDGE = 20_000, 200_000
# In a large table, trees on the history are left out if they lower one fold's log loss by less than this.
_NEGLIGIBLE = 0.001


@dataclass(frozen=True, eq=False)
class _Forest:
    """Trees grown on a fold's other patients: their counts of each label, and the leaves of the fold's own rows."""

    counts: Floats
    seams: Floats
    leaves: Integers

    @classmethod
    def of(cls, sample: Sample, held_out: Sample, smallest: float, rng: np.random.Generator) -> "_Forest":
        """The rows of `sample` are in random order, and the two samples share their states."""
        some = np.arange(
            min(len(sample.state), max(_ROWS_TO_GROW, len(sample.state) * _ROWS_TO_GROW // len(sample.states)))
        )
        least = sample.smallest_node(SMALLEST_NODE * len(sample.state) // len(some))
        grown = sample.grow_on(some, None, TREES, max(smallest, least), rng)
        near = Neighbours.of(sample, grown.trees)
        return cls(near.table(), grown.seams, near.leaves[:, held_out.state])

    def chances(self, size: float, priors: Sequence[float], rows: slice = slice(None)) -> list[Floats]:
        """The mean over the trees of each leaf's shares, had they split no node of fewer than `size` rows."""
        merged = np.cumsum(self.seams >= size, dtype=np.int32) - 1
        counts, leaves = tabulate_rows(merged[None], self.counts, int(merged[-1]) + 1), merged[self.leaves[:, rows]]
        totals, shares = counts.sum(axis=1, keepdims=True), (counts.sum(axis=0) + 1e-3) / counts.sum()
        counts, inverses = counts.astype("f"), [1 / (totals + prior).astype("f") for prior in priors]
        return [
            average(leaves, counts * inverse) + average(leaves, inverse) * prior * shares
            for prior, inverse in zip(priors, inverses, strict=True)
        ]


class Chances(NamedTuple):
    """[rows, labels]. `by_row` are those of the trees on the row alone, if there are any."""

    pooled: Floats
    by_row: Floats | None = None


def label_chances(
    x: Floats,
    present: int,
    label: Integers,
    possible: Flags,
    folds: Integers,
    rng: np.random.Generator,
    own: Any = None,
    smallest: float = 0,
) -> Chances:
    """They are zero where a label is not `possible`. `own` is a scikit-learn classifier to use instead.

    The first `present` columns of `x` are the row. No node of under `smallest` rows is split.
    """
    labels = possible.shape[1]
    if np.ptp(label) == 0 or np.ptp(folds) == 0:
        shares = (np.bincount(label, minlength=labels) + 1e-6) * possible
        return Chances(shares / shares.sum(axis=1, keepdims=True))
    if own is not None:
        return Chances(held_out_probabilities(own, x, label, possible, folds))
    order = rng.permutation(len(x))
    splits = [(order[folds[order] != it], order[folds[order] == it]) for it in np.unique(folds)]
    (z, slopes), streams = logistic_fits(x, label, possible, splits), rng.spawn(len(splits))
    rows, most = Sample.of(np.ascontiguousarray(x[:, :present]), label, labels), _CELLS_TO_JUDGE // labels

    def on_the_row(at: int) -> _Forest:
        return _Forest.of(rows[splits[at][0]], rows[splits[at][1]], smallest, streams[at])

    def on_everything(at: int) -> _Forest:
        """These trees get the linear model's main directions, since they cannot find a sum of many columns."""
        logits = z[splits[at][0][:2_000]] @ slopes[at]
        axes = np.linalg.eigh(np.cov((logits - logits.mean(axis=1, keepdims=True)).T, ddof=0))[1][:, ::-1]
        whole = np.hstack([x, z @ (slopes[at] @ axes[:, : min(labels - 1, 3)]).astype("f")])
        sample = Sample(whole, np.arange(len(x)), label, labels)
        return _Forest.of(sample[splits[at][0]], sample[splits[at][1]], smallest, streams[at])

    def member(grow: Callable[[int], _Forest], count: int) -> Floats:
        forests, known = parallel_map(grow, range(count)), [label[it[: most // count]] for _, it in splits[:count]]
        size, prior = _best_smoothing(forests, known, len(splits[0][0]), smallest)
        return np.log(np.concatenate([it.chances(size, [prior])[0] for it in forests]), dtype="f")

    held_out = np.concatenate([it for _, it in splits])

    def pooled(members: list[Floats], among: int) -> tuple[Floats, float]:
        some = slice(0, among, 1 + among // most)
        return _pool(np.stack([it[some] for it in members]), label[held_out[some]], possible[held_out[some]])

    members = [np.concatenate([z[it] @ own for (_, it), own in zip(splits, slopes, strict=True)])]
    members.append(member(on_the_row, len(splits)))
    first = len(splits[0][1])
    if len(x) <= _ROWS_TO_GROW or (
        pooled([*members, member(on_everything, 1)], first)[1] < pooled(members, first)[1] - _NEGLIGIBLE
    ):
        members.append(member(on_everything, len(splits)))
    logits = sum(weight * it for weight, it in zip(pooled(members, len(x))[0], members, strict=True))
    back = np.argsort(held_out)
    chances = softmax(np.asarray(logits)[back], possible)
    return Chances(chances / np.einsum("rl->r", chances, dtype=float)[:, None], softmax(members[1][back], possible))


def _best_smoothing(
    forests: Sequence[_Forest], labels: Sequence[Integers], rows: int, smallest: float
) -> tuple[float, float]:
    """The node size and the prior with the least log loss on each forest's first held-out rows."""
    losses: dict[tuple[float, float], float] = {}
    for size in SMALLEST_NODE * 3.0 ** np.arange(int(np.log(max(rows / SMALLEST_NODE, 1)) / np.log(3)) + 1, -1, -1):
        if losses and size < min(forest.seams.min() for forest in forests) / 3:
            break
        for forest, label in zip(forests, labels, strict=True):
            for prior, chances in zip(_PRIORS, forest.chances(size, _PRIORS, slice(len(label))), strict=True):
                loss = -np.log(chances[np.arange(len(label)), label]).sum()
                losses[size, prior] = losses.get((size, prior), 0) + loss
        if ((best := min(losses, key=losses.__getitem__))[0] > 10 * size and size < rows / 100) or size <= smallest:
            break
    return best


def _pool(members: Floats, label: Integers, possible: Flags) -> tuple[Floats, float]:
    """The weights of the members' logits with the least log loss, and that loss. A faint prior keeps them finite."""
    stacked, even = members.reshape(len(members), -1), np.full(len(members), 1 / len(members))

    def objective(weights: Floats) -> tuple[float, Floats]:
        loss, slope = log_loss((weights.astype("f") @ stacked).reshape(possible.shape), label, possible)
        away = weights - even
        return (loss + away @ away) / len(label), (stacked @ slope.ravel() + 2 * away) / len(label)

    found = minimize(objective, even, jac=True, bounds=[(0, 4)] * len(even), options={"ftol": 1e-6, "maxiter": 30})
    return found.x.astype("f"), float(found.fun)
