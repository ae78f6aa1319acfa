"""How often a policy would come to a row like this one (Liu, Li, Tang and Zhou 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.nuisance.folds import Fold, Part, enough_to_judge
from titra.evaluation.nuisance.stages import Leaves, Pairs
from titra.forest.compiling import as_input
from titra.learn.models.bellman import settle
from titra.parallel import parallel_map

# In rows that carry the policy's ratios: the least node that is split, and those at the overall mean in each leaf.
SMALLEST_NODE, PRIOR = 20, 0.25
_TOLERANCE, _MOST_SWEEPS = 3e-3, 100


class Visits(NamedTuple):
    """`all` is m_t, the discounted visits that each row stands for. `relative` is their ratio to usual care's.

    `beyond` is the share of the episodes' weight that outlasts all follow-up. `all` is scaled up to stand for it.
    `unknown` is the share that is lost at rows unlike any that were followed.
    """

    all: Floats
    relative: Floats
    beyond: float
    unknown: float


class _Means:
    """Over the training rows that share a leaf and a `kind`. Half of the trees are enough for these coarse nodes."""

    def __init__(self, fold: Fold, kind: Integers, size: float, prior: float) -> None:
        self._sides = {
            it: (replace(it.view, leaves=as_input(it.view.leaves[::2])), Pairs.of(it.logged.row, kind[it.rows]))
            for it in (fold.training, fold.held_out)
        }
        (view, pairs), self._kinds = self._sides[fold.training], int(kind.max()) + 1
        self._leaves = Leaves(view, pairs, fold.merged(size), prior, self._kinds)
        self._kind, self._counts = pairs.action, np.maximum(np.bincount(pairs.action, minlength=self._kinds), 1)

    def __call__(self, values: Floats, part: Part) -> Floats:
        overall, (view, pairs) = np.bincount(self._kind, values, self._kinds) / self._counts, self._sides[part]
        return overall[pairs.action] + self._leaves.predict(self._leaves.fit(values - overall[self._kind]), view, pairs)


@dataclass(frozen=True, eq=False)
class Flow:
    """Solves m(s) = E[1(first row) + discount * m(previous) * ratio(previous) | s] on other patients' rows.

    Rows of different `kind` are never alike. `usual` holds usual care's visits, and `onward` what a row's successor
    counts for, to make up for censoring.
    """

    data: Trajectories
    kind: Integers
    ratio: Floats
    usual: Floats
    onward: Floats
    discount: Floats

    def visits(self, folds: Sequence[Fold]) -> Visits:
        least, prior = (it * max(float(np.mean(self.ratio**2)), 1) for it in (SMALLEST_NODE, PRIOR))
        # The node size that best predicts where one step of the policy leads the held-out patients.
        stepped = (self.data.step == 0) + np.roll(self.discount * self.usual * self.ratio * self.onward, 1)

        def error(size: float) -> float:
            def of(fold: Fold) -> float:
                predicted = _Means(fold, self.kind, size, prior)(stepped[fold.training.rows], fold.held_out)
                return float(np.sum((stepped[fold.held_out.rows] - predicted) ** 2))

            return sum(map(of, enough_to_judge(folds)))

        size = min((it for it in folds[0].sizes if it >= max(least, 2 * self.kind.max())), key=error, default=np.inf)
        every, relative = np.empty((2, len(self.data)))
        found = parallel_map(lambda it: self._solved(it, _Means(it, self.kind, size, prior)), folds)
        for fold, own in zip(folds, found, strict=True):
            every[fold.held_out.rows], relative[fold.held_out.rows] = own.all, own.relative
        beyond = float(np.clip(np.mean([it.beyond for it in found]), 0, 0.99))
        return Visits(
            every / (1 - beyond), relative, beyond, float(np.mean([it.unknown for it in found])) / (1 - beyond)
        )

    def _solved(self, fold: Fold, means: _Means) -> Visits:
        training, rows = fold.training, fold.training.rows
        starts, onward, discount = (self.data.step[rows] == 0) * 1.0, self.onward[rows], self.discount[rows]
        # Ratios that average 1, nearby and overall, neither gain nor lose visits by chance.
        ratio = self.ratio[rows] / np.maximum(means(self.ratio[rows], training), 1e-3)
        goes_on, unknown = 1.0 * ~self.data.terminal[rows], np.zeros(len(rows))
        if not self.data.ended.all():
            kept, going = (means(ratio * it, training) for it in (onward, goes_on))
            onward, unknown = onward / np.maximum(kept / np.maximum(going, 1e-3), 1), goes_on * (kept < going / 20)

        def leaving(found: Floats) -> Floats:
            found = np.maximum(found, 0)
            return discount * found * ratio * (found.sum() / (found @ ratio or 1))

        def arriving(found: Floats) -> Floats:
            return np.roll(leaving(found) * onward, 1)

        found = settle(
            lambda it: means(starts + arriving(it), training), self.usual[rows], _TOLERANCE, most=_MOST_SWEEPS
        )[0]
        first, ours, theirs = (
            np.maximum(means(it, fold.held_out), 0) for it in (starts, arriving(found), self.usual[rows] * (1 - starts))
        )
        lost = (float(leaving(found) @ it / starts.sum()) for it in (goes_on - onward, unknown))
        return Visits(first + ours, (ours + 1e-9) / (theirs + 1e-9), *lost)
