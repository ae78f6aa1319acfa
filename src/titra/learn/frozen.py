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
    """One layer of trees, which fits whatever the `coarser` ones leave."""

    trees: Trees
    near: Neighbours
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
    ) -> "FrozenForest":
        """One forest for all actions in each layer, grown on what the coarser layers leave."""
        *coarse, (size, shrinkage) = layers
        coarser = cls.shared(sample, targets, tuple(coarse), count, share, rng) if coarse else None
        if coarser:
            targets = targets - coarser.fit(targets)[sample.state, sample.action]
        trees = sample.grow(targets, count, size, rng, share).trees
        return cls(trees, Neighbours.of(sample, trees), shrinkage, coarser)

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

    def _parts(self, targets: Floats) -> tuple[Floats | float, Floats]:
        """The coarser layers' Q, and what they leave of the targets."""
        if self.coarser is None:
            return 0.0, targets
        q = self.coarser.fit(targets)
        return q, targets - q[self.near.sample.state, self.near.sample.action]

    def fit(self, targets: Floats) -> Floats:
        """Q for each distinct state."""
        coarse, left = self._parts(targets)
        return coarse + shrunk_means(self.near.sums(left), self.near.counts, self.shrinkage)

    def layers(self, targets: Floats) -> tuple[Layer, ...]:
        table = np.hstack([self.near.table(self._parts(targets)[1]), self.near.table()], dtype=np.float32)
        return (*(self.coarser.layers(targets) if self.coarser else ()), Layer(self.trees, table, self.shrinkage))
