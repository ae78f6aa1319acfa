"""Choosing how much to smooth the action values, by how well they predict held-out patients."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from titra.arrays import Floats, Integers
from titra.learn.neighbours import Sample, cross_fitted

NO_SHRINKAGE = 1e-6
_SHRINKAGES = np.append(NO_SHRINKAGE, 0.3 * 3.0 ** np.arange(12))


class Smoothing(NamedTuple):
    """Nodes are split down to `size` rows, and each action's mean gets `shrinkage` rows at the state's mean."""

    size: float
    shrinkage: float


@dataclass(frozen=True)
class Tuning:
    """`layers` run from coarse to fine. `evidence` is a z-score that actions' effects carry over to new patients."""

    layers: tuple[Smoothing, ...]
    noise: float
    evidence: float
    noiseless: bool


def tune(sample: Sample, targets: Floats, folds: Integers, rng: np.random.Generator, size: int | None) -> Tuning:
    """Pick the best smoothing, then a second one for what the first leaves, if that helps.

    Effects often come at two scales: a drug that helps most patients a little, and a few states a lot.
    """
    rows, fits = np.arange(len(targets)), []
    for tried, sums, counts in cross_fitted(sample, targets, folds, rng, size or sample.smallest_node(2)):
        overall, count = sums.sum(axis=1) / counts.sum(axis=1), counts[rows, sample.action]
        fits.append((tried, overall, sums[rows, sample.action] - count * overall, count))
        if size:
            break
    # All sizes compete on one residual, so that only their estimates of the actions' effects are compared.
    residual = min((targets - overall for _, overall, _, _ in fits), key=np.var)

    def best(left: Floats, taken: float | None) -> tuple[Smoothing, Floats]:
        # Among equals the coarsest comes first, and it is the cheapest.
        trials = (
            (Smoothing(tried, float(shrinkage)), excess / (count + shrinkage))
            for tried, _, excess, count in reversed(fits)
            for shrinkage in _SHRINKAGES
            if taken is None or not taken / 10 < tried < taken * 10
        )
        return min(trials, key=lambda trial: np.var(left - trial[1]), default=(Smoothing(0, 0), 0 * left))

    first, effect = best(residual, None)
    second, more = best(residual - effect, first.size)
    layers, evidence = [first], _agreement(effect, residual)
    if _agreement(more, residual - effect) > 1:
        layers, effect = sorted([first, second], reverse=True), effect + more
    noise = float(np.var(residual - effect))
    # Where single neighbours already predict nearly everything, averaging can only blur.
    finest = first.size <= 10 * sample.actions and first.shrinkage < 1
    noiseless = finest and noise < 0.2 * np.var(targets) and 2 * len(sample.states) > len(targets)
    return Tuning(tuple(layers), 0.0 if noiseless else noise, evidence, bool(noiseless))


def _agreement(predicted: Floats, observed: Floats) -> float:
    """A z-score. Bellman residuals are uncorrelated along an episode, so each row counts."""
    products = predicted * observed
    return float(products.sum() / (np.sqrt(np.sum(products**2)) or 1))
