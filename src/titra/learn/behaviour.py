"""A calibrated model of what clinicians did."""

from dataclasses import dataclass

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot
from titra.forest.trees import Trees
from titra.learn.held_out import HeldOut
from titra.learn.neighbours import Neighbours, Sample

_CALIBRATION_CELLS = 300_000


def calibrated(counts: Floats, prior: Floats, power: float, allowed: Flags) -> Floats:
    """p(a) proportional to (count(a) + prior(a)) ** power, over the actions that are possible."""
    smoothed = (counts + prior) * allowed
    weights = (smoothed / smoothed.max(axis=1, keepdims=True)) ** power
    return weights / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class BehaviourModel:
    """`counts[leaf, action]` holds how often each action was taken in each leaf."""

    trees: Trees
    counts: Floats
    prior: Floats
    power: float

    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        return calibrated(self.trees.predict(x, self.counts), self.prior, self.power, allowed)


@dataclass(frozen=True, eq=False)
class Calibration:
    """The node size, prior and power that best predict the actions of held-out patients."""

    size: float
    prior: Floats
    power: float
    log_loss: float
    held_out_counts: Floats
    point: Integers

    @classmethod
    def fit(cls, sample: Sample, allowed: Flags, folds: Integers, rng: np.random.Generator) -> "Calibration":
        from scipy.optimize import minimize

        # An action that was never logged keeps a sliver, so that it has a probability where it alone is possible.
        frequency = (np.bincount(sample.action, minlength=sample.actions) + 1e-6) / len(sample.action)
        least = sample.smallest_node(min(2 * sample.actions + 6, max(2, len(folds) // 20)))
        held_out = HeldOut.of(sample, None, folds, rng, least)
        rows = rng.permutation(len(folds))[: _CALIBRATION_CELLS // sample.actions]
        # With the rows last, sums over the actions are vector additions.
        taken, possible = (it.T.copy() for it in (one_hot(sample.action[rows], sample.actions), allowed[rows]))

        def loss(logs: Floats, counts: Floats) -> tuple[float, Floats]:
            prior, power = np.exp(logs[0]) * frequency[:, None], np.exp(logs[1])
            smoothed = counts + prior
            chances = calibrated(counts.T, prior.T, power, possible.T).T
            error = power * (chances - taken) / len(rows)
            slopes = np.sum(error * prior / smoothed), np.sum(error * np.log(smoothed))
            return -np.log(np.sum(chances * taken, axis=0)).mean(), np.array(slopes)

        best, start, bounds = None, np.zeros(2), np.log([(0.01, 1e4), (0.5, 3.0)])
        for size, counts in held_out.scales():
            found = minimize(loss, start, (counts[held_out.point[rows]].T.copy(),), jac=True, bounds=bounds, tol=1e-5)
            if best is None or found.fun < best.log_loss:
                prior, power = np.exp(found.x)
                best, start = cls(size, prior * frequency, float(power), found.fun, counts, held_out.point), found.x
            elif size > 3 * best.size:
                break
        assert best is not None
        return best

    def held_out(self, allowed: Flags) -> Floats:
        """Each row's probabilities, from forests that never saw its patient."""
        return calibrated(self.held_out_counts[self.point], self.prior, self.power, allowed)

    def model(self, sample: Sample, trees: int, rng: np.random.Generator) -> BehaviourModel:
        grown = sample.grow(None, trees, self.size, rng).trees
        return BehaviourModel(grown, Neighbours.of(sample, grown).table().astype(np.float32), self.prior, self.power)
