"""A calibrated model of what clinicians did."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot
from titra.forest.trees import Trees, average
from titra.learn.models.held_out import HeldOut
from titra.learn.models.neighbours import Neighbours, Sample, examples
from titra.learn.rules.shelf import Shelf, Tensor, forest_arrays, require, stored_forest

# Beyond any that is fitted, and short of where a count would overflow.
_MOST_POWER = 5
_CALIBRATION_CELLS, _CALIBRATION_ROWS = 150_000, 20_000


def calibrated(counts: Floats, prior: Floats, power: float, allowed: Flags) -> Floats:
    """p(a) proportional to (count(a) + prior(a)) ** power, over the actions that are possible."""
    weights = counts + prior
    weights *= allowed
    weights **= power
    return np.divide(weights, np.einsum("ra->r", weights)[:, None], out=weights)


@dataclass(frozen=True, eq=False)
class BehaviourModel:
    """`counts[leaf, action]` holds how often each action was taken in each leaf."""

    entry: ClassVar[str] = "usual_care"

    trees: Trees
    counts: Floats
    prior: Floats
    power: float

    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        return calibrated(self.trees.predict(x, self.counts), self.prior, self.power, allowed)

    def exported(self, x: Tensor, allowed: Tensor) -> Tensor:
        weights = ((x.through(self.trees, self.counts) + self.prior) * allowed.double()).op("Pow", float(self.power))
        return weights / weights.sum()

    def store(self, shelf: Shelf) -> None:
        shelf.about[self.entry] = {"prior": self.prior.tolist(), "power": self.power}
        shelf.arrays.update(forest_arrays(self.entry, self.trees, self.counts))

    @classmethod
    def stored(cls, shelf: Shelf) -> Self:
        about, forest = shelf.about[cls.entry], stored_forest(shelf.arrays, cls.entry, shelf.features, shelf.actions)
        model = cls(*forest, np.array(about["prior"], float).reshape(shelf.actions), float(about["power"]))
        require(all(np.all((part >= 0) & (part < np.inf)) for part in (model.prior, model.counts)))
        require(0 <= model.power <= _MOST_POWER)
        return model


class _Scale(NamedTuple):
    log_loss: float
    size: float
    prior: Floats
    power: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """The node size, prior and power that best predict the actions of held-out patients, and the next finer ones."""

    best: _Scale
    finer: _Scale
    forests: HeldOut

    @classmethod
    def fit(cls, sample: Sample, allowed: Flags, folds: Integers, rng: np.random.Generator) -> "Calibration":
        from scipy.optimize import minimize

        # An action that was never logged keeps a sliver, so that it has a probability where it alone is possible.
        frequency = (np.bincount(sample.action, minlength=sample.actions) + 1e-6) / len(sample.action)
        least = sample.smallest_node(min(2 * sample.actions + 6, max(2, len(folds) // 20)))
        forests = HeldOut.of(sample, None, folds, rng, least)
        rows = rng.permutation(len(folds))[: min(_CALIBRATION_ROWS, _CALIBRATION_CELLS // sample.actions)]
        # In column order, a sum over the actions is a few vector additions.
        taken, possible = map(np.asfortranarray, (one_hot(sample.action[rows], sample.actions), allowed[rows]))

        def loss(logs: Floats, counts: Floats) -> tuple[float, Floats]:
            prior, power = np.exp(logs[0]) * frequency, np.exp(logs[1])
            chances = calibrated(counts, prior, power, possible)
            error = power * (chances - taken) / len(rows)
            slopes = np.sum(error * prior / (counts + prior)), np.sum(error * np.log(counts + prior))
            return -np.log(np.sum(chances * taken, axis=1)).mean(), np.array(slopes)

        some, scales, logs = forests[rows], list[_Scale](), np.zeros(2)
        for size in forests.sizes:
            counts = np.asfortranarray(some.at(size)[some.point])
            found = minimize(loss, logs, (counts,), jac=True, bounds=np.log([(0.01, 1e4), (0.5, 3)]), tol=1e-5)
            logs = found.x
            scales.append(_Scale(found.fun, size, np.exp(logs[0]) * frequency, float(np.exp(logs[1]))))
            best = int(np.argmin([scale.log_loss for scale in scales]))
            if best < len(scales) - 2:
                break
        return cls(scales[best], scales[max(best - 1, 0)], forests)

    def held_out(self, allowed: Flags, *, finer: bool = False) -> Floats:
        """Each row's probabilities, from forests that never saw its patient."""
        _, size, prior, power = self.finer if finer else self.best
        point = self.forests.point
        return calibrated(self.forests.at(size), prior, power, allowed[examples(point)])[point]

    def model(
        self, sample: Sample, allowed: Flags, trees: int, rng: np.random.Generator
    ) -> tuple[BehaviourModel, Floats]:
        """A forest on all rows, and its probabilities in each distinct state, of which `allowed` speaks."""
        _, size, prior, power = self.best
        near = Neighbours.of(sample, grown := sample.grow(None, trees, size, rng).trees)
        model = BehaviourModel(grown, near.table().astype(np.float32), prior, power)
        return model, calibrated(average(near.leaves, model.counts), prior, power, allowed)
