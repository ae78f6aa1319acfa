"""From fitted action values to a decision: when to leave usual care, and for what."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from titra.arrays import Flags, Floats
from titra.data.actions import one_hot
from titra.forest.compiling import as_input, kernel
from titra.forest.trees import Trees
from titra.learn.behaviour import BehaviourModel
from titra.learn.neighbours import shrunk_means
from titra.learn.slopes import Slopes

MIN_SHARE = 0.1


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
        return _state_values(*(as_input(part, np.float64) for part in (q, self.usual, self.margin)))

    def departures(self, q: Floats, resolution: float) -> tuple[Floats, Flags]:
        """The surest action, one-hot, and whether it beats usual care. Gains up to `resolution` are rounding."""
        assured = q - self.margin
        changes = assured.max(axis=1) > np.einsum("sa,sa->s", self.usual, q) + resolution
        return one_hot(assured.argmax(axis=1), q.shape[1]).astype(float), changes


@kernel(error_model="numpy")
def _state_values(q: Floats, usual: Floats, margin: Floats) -> Floats:
    values = np.empty(len(q))
    for state in range(len(q)):
        mean, best = 0.0, -np.inf
        for action in range(q.shape[1]):
            mean += usual[state, action] * q[state, action]
            best = max(best, q[state, action] - margin[state, action])
        values[state] = max(mean, best)
    return values


@dataclass(frozen=True)
class Caution:
    """`margin` is the targets' standard deviation times the number of standard errors that a change needs.

    Clinicians must take the action with `min_probability`, and at least `min_share` as often as their favourite.
    """

    margin: float
    min_probability: float
    min_share: float = 0.0

    @classmethod
    def usual(cls, margin: float, actions: int) -> "Caution":
        return cls(margin, min(0.05, 0.25 / actions), MIN_SHARE)

    def supports(self, usual: Floats) -> Flags:
        return (usual >= np.maximum(self.min_probability, self.min_share * usual.max(axis=1)[:, None])) & (usual > 0)

    def choice(self, usual: Floats, variance: Floats) -> Choice:
        """Margins follow the standard error of Q(a) - sum_b usual(b) Q(b), and are infinite for a rare action."""
        of_mix = np.sum(usual**2 * variance, axis=1, keepdims=True)
        margin = self.margin * np.sqrt(np.maximum(of_mix + (1 - 2 * usual) * variance, 0))
        return Choice(usual, np.where(self.supports(usual), margin, np.inf))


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
    """A fitted Q function, up to a term that all actions share: the sum of its layers and any `slopes`.

    Alone it is greedy. With `usual_care`, as in files of format 1, it imitates clinicians where it sees no gain.
    With `regressors`, those give the values and the layers only their errors.
    """

    layers: tuple[Layer, ...]
    resolution: float
    caution: Caution
    usual_care: BehaviourModel | None
    regressors: tuple[Any, ...] = ()
    slopes: Slopes | None = None

    def _estimate(self, x: Floats) -> tuple[Floats, Floats]:
        q, variance = np.sum([layer.estimate(x) for layer in self.layers], axis=0)
        return np.column_stack([it.predict(x) for it in self.regressors]) if self.regressors else q, variance

    def departures(self, x: Floats, usual: Floats) -> tuple[Floats, Flags]:
        q, variance = self._estimate(x)
        if slopes := self.slopes:
            q = q * slopes.forest_share + slopes.effects(x, usual)
            variance = variance * slopes.forest_share**2 + (1 - usual) ** 2 * slopes.variance
        return self.caution.choice(usual, variance).departures(q, self.resolution)

    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        if self.usual_care is None:
            return Choice.greedy(allowed).departures(self._estimate(x)[0], 0.0)[0]
        best, departs = self.departures(x, usual := self.usual_care.probabilities(x, allowed))
        return np.where(departs[:, None], best, usual)
