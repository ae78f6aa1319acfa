"""Trees that have been grown on one round of Bellman targets, and are refilled with later ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from titra.arrays import Floats, Integers
from titra.forest.trees import Trees
from titra.learn.forests.tuning import NO_SHRINKAGE, Line, Smoothing
from titra.learn.models.neighbours import Neighbours, Sample, shrunk_means
from titra.learn.rules.improvement import Layer
from titra.learn.rules.network import Scaler
from titra.learn.rules.slopes import Lines, Slopes


@dataclass(frozen=True, eq=False)
class _PerAction:
    """As `Neighbours`, where each action has its own rows in its own trees."""

    sample: Sample
    parts: Sequence[tuple[Integers, Neighbours]]

    def sums(self, values: Floats) -> Floats:
        return np.hstack([near.sums(values[rows]) for rows, near in self.parts])

    @cached_property
    def counts(self) -> Floats:
        return np.hstack([near.counts for _, near in self.parts])

    def table(self, values: Floats | None = None) -> Floats:
        """Over all the trees, and scaled so that their mean is the mean over the action's own."""
        tables = (near.table(None if values is None else values[rows]) for rows, near in self.parts)
        return np.vstack([it * own for it, own in zip(tables, len(self.parts) * np.eye(len(self.parts)), strict=True)])


@dataclass(frozen=True, eq=False)
class _Kindred:
    """As `Neighbours`, where a row counts for each action by its `weights` [actions, actions]."""

    near: Neighbours
    weights: Floats

    @property
    def sample(self) -> Sample:
        return self.near.sample

    def sums(self, values: Floats) -> Floats:
        return self.near.sums(values) @ self.weights

    @cached_property
    def counts(self) -> Floats:
        return self.near.counts @ self.weights

    def table(self, values: Floats | None = None) -> Floats:
        return self.near.table(values) @ self.weights


@dataclass(frozen=True, eq=False)
class FrozenForest:
    """One layer of trees, which fits whatever the `coarser` ones leave."""

    trees: Trees
    near: Neighbours | _PerAction | _Kindred
    shrinkage: float
    coarser: "FrozenForest | None" = None

    @classmethod
    def shared(
        cls,
        sample: Sample,
        targets: Floats,
        layers: tuple[Smoothing, ...],
        count: int,
        share: float,
        rng: np.random.Generator,
        kinships: Sequence[Floats] = (),
    ) -> "FrozenForest":
        """One forest for all actions in each layer, grown on what the coarser layers leave."""
        *coarse, (size, shrinkage, kin) = layers
        coarser = cls.shared(sample, targets, tuple(coarse), count, share, rng, kinships) if coarse else None
        if coarser:
            targets = targets - coarser.fit(targets)[sample.state, sample.action]
        trees = sample.grow(targets, count, size, rng, share).trees
        near = Neighbours.of(sample, trees)
        return cls(trees, near if kin < 0 else _Kindred(near, kinships[kin]), shrinkage, coarser)

    @classmethod
    def per_action(
        cls, sample: Sample, targets: Floats, size: int, count: int, share: float, rng: np.random.Generator
    ) -> "FrozenForest":
        """A forest for each action, as Ernst, Geurts and Wehenkel grew them."""
        forests, parts = [], []
        for rows in (np.flatnonzero(sample.action == action) for action in range(sample.actions)):
            own = sample[rows].merged
            forests.append(own.grow(targets[rows], count, size, rng, share).trees)
            parts.append((rows, Neighbours.of(own, forests[-1])))
        return cls(Trees.join(forests), _PerAction(sample, parts), NO_SHRINKAGE)

    @property
    def variance(self) -> Floats:
        """Of each fitted value, for targets of unit variance."""
        own = self.near.counts / (self.near.counts + self.shrinkage) ** 2
        return own if self.coarser is None else own + self.coarser.variance

    def _parts(self, targets: Floats) -> tuple[Floats | float, Floats]:
        """The coarser layers' Q, and what they leave of the targets."""
        if self.coarser is None:
            return 0.0, targets
        q = self.coarser.fit(targets)
        return q, targets - q[self.near.sample.state, self.near.sample.action]

    def fit(self, targets: Floats) -> Floats:
        """Q for each distinct state."""
        coarse, left = self._parts(targets)
        q = shrunk_means(self.near.sums(left), self.near.counts, self.shrinkage)
        return np.add(q, coarse, out=q) if self.coarser else q

    def layers(self, targets: Floats) -> tuple[Layer, ...]:
        table = np.hstack([self.near.table(self._parts(targets)[1]), self.near.table()], dtype=np.float32)
        return (*(self.coarser.layers(targets) if self.coarser else ()), Layer(self.trees, table, self.shrinkage))


@dataclass(frozen=True, eq=False)
class Blend:
    """A forest and straight lines, each counting for its share of what actions add to usual care."""

    forest: FrozenForest
    lines: Lines
    line: Line

    @cached_property
    def _inverse(self) -> Floats:
        return self.lines.inverse(self.line.penalty)

    @cached_property
    def _line_variance(self) -> Floats:
        return self.line.share**2 * self.lines.variance(self._inverse)

    @property
    def variance(self) -> Floats:
        return self.line.forest_share**2 * self.forest.variance + (1 - self.lines.usual) ** 2 * self._line_variance

    def _weights(self, targets: Floats) -> Floats:
        return self.line.share * self.lines.weights(targets, self._inverse)

    def fit(self, targets: Floats) -> Floats:
        """Usual care keeps the value that the forest gives it, since an average cannot run away."""
        alone = self.forest.fit(targets)
        q = self.line.forest_share * alone + self.lines.effects(self._weights(targets))
        return q + np.einsum("sa,sa->s", self.lines.usual, alone - q)[:, None]

    def layers(self, targets: Floats) -> tuple[Layer, ...]:
        return self.forest.layers(targets)

    def slopes(self, targets: Floats, scaler: Scaler) -> Slopes:
        return Slopes(scaler, self._weights(targets), self._line_variance, self.line.forest_share)
