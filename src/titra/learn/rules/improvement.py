"""From fitted action values to a decision: when to leave usual care, and for what."""

from dataclasses import asdict, dataclass
from functools import reduce
from operator import add
from typing import Any, ClassVar, Self

import numpy as np

from titra.arrays import Flags, Floats
from titra.data.actions import one_hot
from titra.errors import PolicyFileError
from titra.forest.compiling import as_input, kernel
from titra.forest.trees import Trees
from titra.learn.models.neighbours import shrunk_means
from titra.learn.rules.behaviour import BehaviourModel
from titra.learn.rules.shelf import Shelf, Tensor, forest_arrays, require, stored_forest
from titra.learn.rules.slopes import Slopes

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

    def exported_support(self, usual: Tensor) -> Tensor:
        least = (usual.max() * float(self.min_share)).op("Max", float(self.min_probability))
        return (usual >= least) & (usual > 0.0)

    @classmethod
    def stored(cls, about: dict[str, Any]) -> Self:
        return cls(float(about["margin"]), float(about["min_probability"]), float(about.get("min_share", 0)))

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

    def exported(self, x: Tensor) -> tuple[Tensor, Tensor]:
        means, places = x.through(self.trees, self.table), np.arange(self.table.shape[1]).reshape(2, -1)
        # In the kernel's order. Where actions' values are equal but for rounding, this picks the winner.
        totals = reduce(add, [means.columns(pair) for pair in places.T])
        sums, counts = (means.columns(half) for half in places)
        overall, shrunk = totals.columns([0]) / totals.columns([1]), counts + float(self.shrinkage)
        return (sums + overall * float(self.shrinkage)) / shrunk, counts / (shrunk * shrunk)


@dataclass(frozen=True, eq=False)
class ActionValues:
    """A fitted Q function, up to a term that all actions share: the sum of its layers and any `slopes`.

    Alone it is greedy. With `usual_care`, as in files of format 1, it imitates clinicians where it sees no gain.
    With `regressors`, those give the values and the layers only their errors.
    """

    entry: ClassVar[str] = "values"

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

    def _exported_estimate(self, x: Tensor) -> tuple[Tensor, Tensor, int]:
        if self.regressors:
            raise PolicyFileError(
                "A policy on another library's regressor cannot be exported. Fit without `regressor`."
            )
        q, variance = (reduce(add, parts) for parts in zip(*(layer.exported(x) for layer in self.layers), strict=True))
        return q, variance, self.layers[0].table.shape[1] // 2

    def exported_departures(self, x: Tensor, usual: Tensor) -> tuple[Tensor, Tensor]:
        q, variance, actions = self._exported_estimate(x)
        if slopes := self.slopes:
            q = q * slopes.forest_share + slopes.exported_effects(x, room := usual * -1.0 + 1.0)
            variance = variance * slopes.forest_share**2 + room * room * slopes.variance
        spread = (usual * usual * variance).sum() + (usual * -2.0 + 1.0) * variance
        margin = spread.op("Max", 0.0).op("Sqrt") * float(self.caution.margin)
        assured = q - self.caution.exported_support(usual).where(margin, np.inf)
        return assured.best(actions), assured.max() > (usual * q).sum() + float(self.resolution)

    def exported(self, x: Tensor, allowed: Tensor) -> Tensor:
        if self.usual_care is None:
            q, _, actions = self._exported_estimate(x)
            return allowed.where(q, -np.inf).best(actions)
        best, departs = self.exported_departures(x, usual := self.usual_care.exported(x, allowed))
        return departs.where(best, usual)

    def store(self, shelf: Shelf) -> None:
        if self.regressors:
            raise PolicyFileError(
                "A policy on another library's regressor lives in memory only, because storing it would need a "
                "pickle. Fit without `regressor` to get one that can be saved."
            )
        shrinkages = [layer.shrinkage for layer in self.layers]
        shelf.about[self.entry] = {"shrinkages": shrinkages, "resolution": self.resolution} | asdict(self.caution)
        for index, layer in enumerate(self.layers):
            shelf.arrays.update(forest_arrays(f"values.{index}", layer.trees, layer.table))
        for part in self.usual_care, self.slopes:
            if part:
                part.store(shelf)

    @classmethod
    def stored(cls, shelf: Shelf) -> Self:
        about, defers = shelf.about[cls.entry], "defers" in shelf.about
        layers = tuple(
            Layer(*stored_forest(shelf.arrays, f"values.{index}", shelf.features, 2 * shelf.actions), float(shrinkage))
            for index, shrinkage in enumerate(about["shrinkages"])
        )
        usual_care = BehaviourModel.stored(shelf) if BehaviourModel.entry in shelf.about and not defers else None
        slopes = Slopes.stored(shelf) if "slopes" in shelf.about else None
        require(layers and (defers or not slopes))
        return cls(layers, float(about["resolution"]), Caution.stored(about), usual_care, (), slopes)
