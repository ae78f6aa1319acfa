"""A fold of patients, the other patients that its models are fitted to, and the trees grown on those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.nuisance.stages import Moments, Pairs, View
from titra.forest.compiling import as_input
from titra.forest.trees import Trees
from titra.learn.models.linear import standardised
from titra.learn.models.neighbours import Sample
from titra.learn.models.terms import forward_selection

FOLDS = 3
TREES, SMALLEST_NODE = 12, 10
_ROWS_TO_JUDGE = 15_000
_MOST_ROWS, _ROWS_TO_GROW, _ROWS_TO_SCREEN, _MOST_COLUMNS = 60_000, 15_000, 15_000, 32


@dataclass(frozen=True, eq=False)
class Part:
    """Whole episodes: these `rows` of the table."""

    rows: Integers
    view: View
    logged: Pairs


@dataclass(frozen=True, eq=False)
class Fold:
    """`seams` says how the leaves of its trees merge. `mix` and `slopes` make the columns that those trees see."""

    training: Part
    held_out: Part
    seams: Floats
    actions: int
    trees: Trees
    mix: Floats | None
    slopes: Floats

    def views(self, x: Floats, z: Floats) -> list[View]:
        """The training and the held-out rows, had they held other values `x`, with the linear terms `z`."""
        rows = self.training.rows, self.held_out.rows
        return [_view(self.trees, x[it], _mixed(z[it], self.mix), self.slopes) for it in rows]

    @cached_property
    def moments(self) -> Moments:
        return Moments(self.training.view, self.training.logged, self.actions)

    @property
    def sizes(self) -> list[float]:
        """Node sizes to choose among, from that of the whole sample down."""
        coarsest = int(np.ceil(np.log(max(len(self.training.rows) / SMALLEST_NODE, 1)) / np.log(4)))
        return [SMALLEST_NODE * 4.0**power for power in range(coarsest, -1, -1)]

    def merged(self, size: float) -> Integers:
        """Each leaf's number in the same trees, had they split no node of fewer than `size` rows."""
        return as_input(np.cumsum(self.seams >= size, dtype=np.int32) - 1)


@dataclass(frozen=True, eq=False)
class Split:
    """What a Fold is made from, before its trees are grown. Each pair is for the training and the held-out rows."""

    x: Floats
    rows: tuple[Integers, Integers]
    scores: tuple[Floats, Floats]
    mix: Floats | None

    @classmethod
    def all_of(
        cls, data: Trajectories, x: Floats, fold: Integers, target: Floats, rng: np.random.Generator
    ) -> list["Split"]:
        """Of many linear terms, those are kept that best predict the `target`."""
        z = terms(data, x)
        used = (rng.random(data.patients) < _MOST_ROWS / len(data) * FOLDS / (FOLDS - 1))[data.row_patient]

        def split(own: Flags) -> "Split":
            # A lone patient has no others, and is their own.
            others = next(it for it in (~own & used, ~own, own) if it.any())
            rows = np.flatnonzero(others), np.flatnonzero(own)
            mix = _fewer_columns(z, target, rng.permutation(rows[0])[:_ROWS_TO_SCREEN])
            training, held_out = (_mixed(z[it], mix) for it in rows)
            return cls(x, rows, (training, held_out), mix)

        return [split(fold == it) for it in np.unique(fold)]

    def grown(self, target: Floats, action: Integers, actions: int, rng: np.random.Generator) -> Fold:
        """Half of the trees follow `target`, which is given on the training rows, and half each action's mean of it."""
        some = np.sort(rng.permutation(len(target))[:_ROWS_TO_GROW])
        z = self.scores[0][some] - self.scores[0][some].mean(axis=0, dtype=float)
        # Trees cannot find a sum of many columns, so they get the linear fit as one. Only its order matters to them.
        slopes = np.linalg.solve(z.T @ z + np.eye(z.shape[1]), z.T @ target[some])
        slopes = (slopes / (np.abs(slopes).max() or 1)).astype("f")
        features = np.column_stack([self.x[self.rows[0][some]], (self.scores[0] @ slopes)[some]])
        sample = Sample.of(features, action[self.rows[0][some]], actions)
        whole, by_action = (it.grow(target[some], TREES // 2, SMALLEST_NODE, rng) for it in (sample.merged, sample))
        trees = whole.trees.join([whole.trees, by_action.trees])
        training, held_out = (
            Part(rows, _view(trees, self.x[rows], z, slopes), Pairs.of(np.arange(len(rows)), action[rows]))
            for rows, z in zip(self.rows, self.scores, strict=True)
        )
        seams = np.concatenate([whole.seams, by_action.seams]) * len(target) / len(some)
        return Fold(training, held_out, seams, actions, trees, self.mix, slopes)


def _mixed(z: Floats, mix: Floats | None) -> Floats:
    return as_input(z if mix is None else z @ mix)


def _view(trees: Trees, x: Floats, z: Floats, slopes: Floats) -> View:
    return View(z, as_input(trees.leaves(np.column_stack([x, z @ slopes]))))


def enough_to_judge(folds: Sequence[Fold]) -> Sequence[Fold]:
    """The first of them, as many as it takes to choose a setting by their held-out rows."""
    return folds[: 1 + int(np.searchsorted(np.cumsum([len(it.held_out.rows) for it in folds]), _ROWS_TO_JUDGE))]


def terms(data: Trajectories, x: Floats, other: Floats | None = None) -> Floats:
    """Those of `x`, or on its scales those of `other` values for the same rows.

    Where episodes have a fixed length, a column's meaning changes as the end draws near.
    """
    both = x if other is None else np.vstack([x, other])
    z = standardised(both, 1.0 * (np.arange(len(both)) < len(x)), flag_missing=True)[-len(x) :]
    if not data.staged:
        return z
    left = data.lengths.max() - 1 - data.step
    clocks = standardised(np.column_stack([left, 1 / (1 + left)]))[:, : 1 + (left.max() > 1)]
    return np.hstack([z, clocks, *(z * clock[:, None] for clock in clocks.T)])


def _fewer_columns(z: Floats, target: Floats, rows: Integers) -> Floats | None:
    """[columns, fewer]: those that best predict the target on these rows, and a sum of all by their covariance."""
    if z.shape[1] <= _MOST_COLUMNS:
        return None
    own, target = z[rows], ((target[rows] - target[rows].mean()) / (target[rows].std() or 1)).astype("f")
    mix = np.zeros((z.shape[1], _MOST_COLUMNS), np.float32)
    mix[forward_selection(own, target[:, None], _MOST_COLUMNS - 1), np.arange(_MOST_COLUMNS - 1)] = 1
    mix[:, -1] = own.T @ target
    mix[:, -1] /= (own @ mix[:, -1]).std() or 1
    return mix
