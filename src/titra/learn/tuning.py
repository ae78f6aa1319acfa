"""Choosing how much to smooth the action values, by how well they predict held-out patients."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Floats, Integers
from titra.learn.held_out import HeldOut
from titra.learn.neighbours import Sample

NO_SHRINKAGE = 1e-6
_SHRINKAGES = np.append(NO_SHRINKAGE, 0.3 * 3.0 ** np.arange(12))
# Of the prior on the logarithm of the node size.
_SIZE_SPREAD = 1.5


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


def tune(
    sample: Sample, targets: Floats, folds: Integers, patient: Integers, rng: np.random.Generator, size: int | None
) -> Tuning:
    """Pick the best smoothing, then a second one for what the first leaves, if that helps.

    Effects often come at two scales: a drug that helps most patients a little, and a few states a lot.
    """
    least = size or _smallest_shared_node(sample, targets, patient, rng)
    held_out, fits = HeldOut.of(sample, targets, folds, rng, least), []
    logged = held_out.point, sample.action
    for tried, table in held_out.scales():
        counts, sums = np.hsplit(table, 2)
        overall, count = (sums.sum(axis=1) / counts.sum(axis=1))[held_out.point], counts[logged]
        fits.append((tried, overall, sums[logged] - count * overall, count))
        if size:
            break
    # All sizes compete on one residual, so that only their estimates of the actions' effects are compared.
    residual = min((targets - overall for _, overall, _, _ in fits), key=np.var)
    residual -= residual.mean()
    middle = (fits[0][0] * fits[-1][0]) ** 0.5

    def best(left: Floats, taken: float | None) -> tuple[Smoothing, Floats]:
        def implausibility(trial: tuple[Smoothing, Floats]) -> float:
            """Minus the log posterior. Where effects are faint, the best fit is luck, and middling nodes lose least."""
            error = _mean_square(left - trial[1]) + 1e-12 * _mean_square(targets) + 1e-300
            # Half the usual log likelihood, because each pair of neighbours is counted from both sides.
            return len(left) / 4 * np.log(error) + np.log(trial[0].size / middle) ** 2 / (2 * _SIZE_SPREAD**2)

        nothing = Smoothing(fits[-1][0], float(_SHRINKAGES[-1])), 0 * left
        trials = (
            (Smoothing(tried, float(shrinkage)), excess / (count + shrinkage))
            for tried, _, excess, count in fits
            for shrinkage in _SHRINKAGES
            if taken is None or not taken / 10 < tried < taken * 10
        )
        return min(trials, key=implausibility, default=nothing)

    first, effect = best(residual, None)
    second, more = best(residual - effect, first.size)
    layers, evidence = [first], agreement(effect, residual)
    if agreement(more, residual - effect) > 2:
        layers, effect = sorted([first, second], reverse=True), effect + more
    noise = float(np.var(residual - effect))
    # Where single neighbours already predict nearly everything, averaging can only blur.
    finest = first.size <= 10 * sample.actions and first.shrinkage < 1
    noiseless = finest and noise < 0.2 * np.var(targets) and 2 * len(sample.states) > len(targets)
    return Tuning(tuple(layers), 0.0 if noiseless else noise, evidence, bool(noiseless))


def _smallest_shared_node(sample: Sample, targets: Floats, patient: Integers, rng: np.random.Generator) -> int:
    """The least node size at which most of a row's neighbours are other patients'.

    Below it a sweep hands each patient their own future, which held-out errors do not show.
    """
    size, patients = sample.smallest_node(2), int(patient.max()) + 1
    grown = sample.grow(targets, 2, size, rng)
    finest = grown.trees.leaves(sample.states)[:, sample.state]
    while size < len(patient) / 3:
        leaf = np.cumsum(grown.seams >= size)[finest]
        own = np.bincount(pd.factorize((leaf * patients + patient).ravel())[0])
        if np.sum(own**2) <= max(0.25, 3 / patients) * np.sum(np.bincount(leaf.ravel()) ** 2):
            break
        size *= 2
    return size


def _mean_square(values: Floats) -> float:
    return float(np.einsum("n,n->", values, values) / len(values))


def agreement(predicted: Floats, observed: Floats) -> float:
    """A z-score. Bellman residuals are uncorrelated along an episode, so each row counts."""
    products = predicted * observed
    return float(products.sum() / (np.sqrt(np.sum(products**2)) or 1))
