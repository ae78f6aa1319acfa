"""Choosing how much to smooth the action values, by how well they predict held-out patients."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Floats, Integers
from titra.learn.held_out import HeldOut
from titra.learn.learner import Task
from titra.learn.neighbours import Sample, examples

NO_SHRINKAGE = 1e-6
_SHRINKAGES = (NO_SHRINKAGE, *(4.0**power for power in range(9)))
_MOST_ROWS = 300_000
# Of the prior on the logarithm of the node size.
_SIZE_SPREAD = 1.5


class Smoothing(NamedTuple):
    """Nodes are split down to `size` rows, and each action's mean gets `shrinkage` rows at the state's mean.

    `kin` is the place among the task's kinships of the one by which actions share their rows, or -1 for none.
    """

    size: float
    shrinkage: float
    kin: int = -1


@dataclass(frozen=True)
class Tuning:
    """`layers` run from coarse to fine. `evidence` is a z-score that actions' effects carry over to new patients."""

    layers: tuple[Smoothing, ...]
    noise: float
    evidence: float
    noiseless: bool


def tune(task: Task, targets: Floats, usual: Floats | None, rng: np.random.Generator, size: int | None) -> Tuning:
    """Pick the best smoothing, then a second one for what the first leaves, if that helps.

    Effects often come at two scales: a drug that helps most patients a little, and a few states a lot.
    `usual` holds the clinicians' probabilities in each distinct state.
    """
    sample = task.sample
    least = size or _smallest_shared_node(sample, targets, task.data.row_patient, rng)
    rows = np.sort(rng.permutation(len(targets))[:_MOST_ROWS])
    held_out, targets = HeldOut.of(sample, targets, task.folds, rng, least)[rows], targets[rows]
    sizes, logged = held_out.sizes[: 1 if size else None], (held_out.point, sample.action[rows])
    mix = None if usual is None else usual[sample.state[rows[examples(held_out.point)]]]

    def effects_of(size: float, kin: int, counts: Floats, excess: Floats) -> dict[Smoothing, Floats]:
        found = {}
        for shrinkage in _SHRINKAGES if kin < 0 else _SHRINKAGES[2::2]:
            each = np.divide(excess, counts + np.float32(shrinkage), dtype=np.float32)
            # Measured from usual care, an effect is unrelated to whatever the prognosis missed (Robinson 1988).
            centre = 0 if mix is None else np.einsum("pa,pa->p", mix, each).astype(np.float32)[held_out.point]
            found[Smoothing(size, shrinkage, kin)] = each[logged] - centre
        return found

    residuals, effects = [], dict[Smoothing, Floats]()
    for tried in sizes:
        counts, sums = np.hsplit(held_out.at(tried), 2)
        overall = sums.sum(axis=1) / counts.sum(axis=1)
        residuals.append(targets - overall[held_out.point])
        counts, excess = counts.astype(np.float32), (sums - counts * overall[:, None]) / (targets.std() or 1)
        effects |= effects_of(tried, -1, counts, excess)
        for kin, weights in enumerate(task.kinships):
            shared, excesses = counts @ weights, excess.astype(np.float32) @ weights
            centre = excesses.sum(axis=1, keepdims=True) / shared.sum(axis=1, keepdims=True)
            effects |= effects_of(tried, kin, shared, excesses - shared * centre)
    # All sizes compete on one residual, so that only their estimates of the actions' effects are compared.
    residual = min(residuals, key=np.var) / (targets.std() or 1)

    def best(left: Floats, among: Iterable[Smoothing]) -> Smoothing | None:
        def implausibility(it: Smoothing) -> float:
            """Minus the log posterior. Where effects are faint, the best fit is luck, and middling nodes lose least."""
            oddness = np.log(it.size**2 / (sizes[0] * sizes[-1])) / 2 / _SIZE_SPREAD
            # Half the usual log likelihood, because each pair of neighbours is counted from both sides.
            return len(left) / 4 * np.log(np.var(left - effects[it]) + 1e-10) + oddness**2 / 2

        ranked = sorted(among, key=implausibility)
        if (alone := next((it for it in ranked if it.kin < 0), None)) is None or alone == ranked[0]:
            return alone
        # Sharing blurs the actions, so it must predict clearly better.
        ours, theirs = effects[ranked[0]], effects[alone]
        return ranked[0] if agreement(ours - theirs, 2 * left - ours - theirs) > 2 else alone

    first = best(residual, effects)
    assert first is not None
    layers, left = [first], residual - effects[first]
    second = best(left, (it for it in effects if not first.size / 10 < it.size < first.size * 10))
    if second and agreement(effects[second], left) > 2:
        layers, left = sorted([first, second], reverse=True), left - effects[second]
    # Where single neighbours already predict nearly everything, averaging can only blur.
    finest = first.size <= 10 * sample.actions and first.shrinkage < 1
    noiseless = bool(finest and np.var(left) < 0.2 and 2 * len(sample.states) > len(sample.state))
    noise = 0.0 if noiseless else float(np.var(left) * np.var(targets))
    return Tuning(tuple(layers), noise, agreement(effects[first], residual), noiseless)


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


def agreement(predicted: Floats, observed: Floats) -> float:
    """A z-score. Bellman residuals are uncorrelated along an episode, so each row counts."""
    products = predicted * observed
    return float(products.sum() / (np.sqrt(np.sum(products**2)) or 1))
