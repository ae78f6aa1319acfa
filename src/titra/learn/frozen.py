"""Trees that have been grown on one round of Bellman targets, and are refilled with later ones."""

from dataclasses import dataclass, replace

import numpy as np

from titra.arrays import Floats
from titra.forest.trees import Trees
from titra.learn.improvement import Layer
from titra.learn.neighbours import Neighbours, Sample, shrunk_means
from titra.learn.tuning import NO_SHRINKAGE, Smoothing


@dataclass(frozen=True, eq=False)
class FrozenForest:
    """Only the finest layer is refilled. The coarse ones keep their values, so a sweep only averages."""

    trees: Trees
    near: Neighbours
    shrinkage: float
    coarser: "FrozenForest | None" = None
    coarse_layers: tuple[Layer, ...] = ()
    coarse_values: Floats | None = None

    @classmethod
    def shared(
        cls,
        sample: Sample,
        targets: Floats,
        layers: tuple[Smoothing, ...],
        count: int,
        share: float,
        rng: np.random.Generator,
    ) -> "FrozenForest":
        """One forest for all actions in each layer, grown on what the coarser layers leave."""
        *coarse, (size, shrinkage) = layers
        if not coarse:
            trees = sample.grow(targets, count, size, rng, share).trees
            return cls(trees, Neighbours.of(sample, trees), shrinkage)
        coarser = cls.shared(sample, targets, tuple(coarse), count, share, rng)
        values = coarser.fit(targets)
        fine = cls.shared(sample, targets - values[sample.state, sample.action], layers[-1:], count, share, rng)
        return replace(fine, coarser=coarser, coarse_layers=coarser.layers(targets), coarse_values=values)

    @classmethod
    def per_action(
        cls, sample: Sample, targets: Floats, size: int, count: int, share: float, rng: np.random.Generator
    ) -> "FrozenForest":
        """A forest for each action, as Ernst, Geurts and Wehenkel grew them."""
        taken = (sample.action == action for action in range(sample.actions))
        parts = [sample[rows].merged.grow(targets[rows], count, size, rng, share).trees for rows in taken]
        trees = Trees.join(parts)
        owner = np.repeat(np.arange(sample.actions), [part.leaf_count for part in parts])
        return cls(trees, replace(Neighbours.of(sample, trees), owner=owner), NO_SHRINKAGE)

    @property
    def variance(self) -> Floats:
        """Of each fitted value, for targets of unit variance."""
        own = self.near.counts / (self.near.counts + self.shrinkage) ** 2
        return own if self.coarser is None else own + self.coarser.variance

    def _left(self, targets: Floats) -> Floats:
        sample = self.near.sample
        return targets if self.coarse_values is None else targets - self.coarse_values[sample.state, sample.action]

    def fit(self, targets: Floats) -> Floats:
        """Q for each distinct state."""
        q = shrunk_means(self.near.sums(self._left(targets)), self.near.counts, self.shrinkage)
        return q if self.coarse_values is None else q + self.coarse_values

    def layers(self, targets: Floats) -> tuple[Layer, ...]:
        table = np.hstack([self.near.table(self._left(targets)), self.near.table()], dtype=np.float32)
        return (*self.coarse_layers, Layer(self.trees, table, self.shrinkage))
