"""From fitted action values to a decision: when to leave usual care, and for what."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from titra.arrays import Flags, Floats
from titra.data.actions import one_hot
from titra.forest.trees import Trees
from titra.learn.behaviour import BehaviourModel
from titra.learn.neighbours import shrunk_means


@dataclass(frozen=True, eq=False)
class Choice:
    """An action replaces `usual` care only if its value is higher by more than its `margin`."""

    usual: Floats
    margin: Floats

    @classmethod
    def greedy(cls, allowed: Flags) -> "Choice":
        return cls(allowed / allowed.sum(axis=1, keepdims=True), np.where(allowed, 0.0, np.inf))

    def values(self, q: Floats) -> Floats:
        """V(s): continuous in Q and never expanding its errors, so frozen sweeps converge."""
        return np.maximum(np.einsum("sa,sa->s", self.usual, q), (q - self.margin).max(axis=1))

    def probabilities(self, q: Floats, resolution: float) -> Floats:
        """Gains up to `resolution` are rounding, and change nothing."""
        assured = q - self.margin
        changes = assured.max(axis=1) > np.einsum("sa,sa->s", self.usual, q) + resolution
        return np.where(changes[:, None], one_hot(assured.argmax(axis=1), q.shape[1]), self.usual)


@dataclass(frozen=True)
class Caution:
    """`margin` is the targets' standard deviation times the number of standard errors that a change needs."""

    margin: float
    min_probability: float

    def choice(self, usual: Floats, variance: Floats) -> Choice:
        """Margins follow the standard error of Q(a) - sum_b usual(b) Q(b), and are infinite for a rare action."""
        of_mix = np.sum(usual**2 * variance, axis=1, keepdims=True)
        margin = self.margin * np.sqrt(np.maximum(of_mix + (1 - 2 * usual) * variance, 0))
        return Choice(usual, np.where((usual >= self.min_probability) & (usual > 0), margin, np.inf))


@dataclass(frozen=True, eq=False)
class Layer:
    """A forest whose leaves hold the targets' sums by action, then their counts."""

    trees: Trees
    table: Floats
    shrinkage: float

    def estimate(self, x: Floats) -> tuple[Floats, Floats]:
        """Each action's shrunk mean, and its variance for targets of unit variance."""
        sums, counts = np.hsplit(self.trees.predict(x, self.table), 2)
        return shrunk_means(sums, counts, self.shrinkage), counts / (counts + self.shrinkage) ** 2


@dataclass(frozen=True, eq=False)
class ActionValues:
    """A fitted Q function, up to a term that all actions share: the sum of its layers.

    Without `usual_care` it is greedy. With `regressors`, those give the values and the layers only their errors.
    """

    layers: tuple[Layer, ...]
    resolution: float
    caution: Caution
    usual_care: BehaviourModel | None
    regressors: tuple[Any, ...] = ()

    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        q, variance = np.sum([layer.estimate(x) for layer in self.layers], axis=0)
        if self.regressors:
            q = np.column_stack([regressor.predict(x) for regressor in self.regressors])
        if self.usual_care is None:
            return Choice.greedy(allowed).probabilities(q, -np.inf)
        usual = self.usual_care.probabilities(x, allowed)
        return self.caution.choice(usual, variance).probabilities(q, self.resolution)
