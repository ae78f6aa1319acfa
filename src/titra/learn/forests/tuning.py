"""Choosing how much to smooth the action values, by how well they predict held-out patients."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Floats, Integers
from titra.forest.compiling import as_input, kernel
from titra.learn.models.held_out import HeldOut
from titra.learn.models.neighbours import Sample, examples
from titra.learn.rules.slopes import PENALTIES, Lines
from titra.learn.task import Task

NO_SHRINKAGE = 1e-6
_SHRINKAGES = (NO_SHRINKAGE, *(4.0**power for power in range(9)))
_MOST_ROWS, _MOST_CELLS = 200_000, 2_000_000
# Of the prior on the logarithm of the node size.
_SIZE_SPREAD = 1.5


class Smoothing(NamedTuple):
    """Nodes are split down to `size` rows, and each action's mean gets `shrinkage` rows at the state's mean.

    `kin` is the place among the task's kinships of the one by which actions share their rows, or -1 for none.
    """

    size: float
    shrinkage: float
    kin: int = -1


class Line(NamedTuple):
    """The ridge penalty of straight lines beside the forests, and what each kind of model counts for."""

    penalty: float
    share: float
    forest_share: float


@dataclass(frozen=True)
class Tuning:
    """`layers` run from coarse to fine. `evidence` is a z-score that actions' effects carry over to new patients."""

    layers: tuple[Smoothing, ...]
    noise: float
    evidence: float
    noiseless: bool
    line: Line | None = None


def tune(
    task: Task, targets: Floats, usual: Floats | None, lines: Lines | None, rng: np.random.Generator, size: int | None
) -> Tuning:
    """Pick the best smoothing, then a second one for what the first leaves, and then `lines`, if they help.

    Effects often come at two scales: a drug that helps most patients a little, and a few states a lot.
    `usual` holds the clinicians' probabilities in each distinct state.
    """
    sample, unit = task.balanced(), targets.std() or 1
    least = size or _smallest_shared_node(sample, targets, task.data.row_patient, rng)
    # Repeated states cost next to nothing.
    most = min(_MOST_ROWS, _MOST_CELLS // sample.actions * len(targets) // len(sample.states))
    rows, whole = np.sort(rng.permutation(len(targets))[:most]), targets
    held_out, targets = HeldOut.of(sample, targets, task.folds, rng, least)[rows], targets[rows]
    sizes, logged = held_out.sizes[: 1 if size else None], (as_input(held_out.point), as_input(sample.action[rows]))
    points = sample.state[rows[examples(held_out.point)]]
    mix = as_input(np.zeros((len(points), sample.actions)) if usual is None else usual[points], np.float32)
    root = np.float32(1) if sample.weight is None else np.sqrt(sample.weight[rows], dtype=np.float32)

    def effects_of(size: float, kin: int, counts: Floats, sums: Floats) -> dict[Smoothing, Floats]:
        tried = _SHRINKAGES if kin < 0 else _SHRINKAGES[2::2]
        found = _effects(as_input(counts), as_input(sums), mix, *logged, np.array(tried, np.float32)) * root
        return {Smoothing(size, shrinkage, kin): effect for shrinkage, effect in zip(tried, found, strict=True)}

    residuals, effects = [], dict[Smoothing, Floats]()
    for tried in sizes:
        counts, sums = np.hsplit(held_out.at(tried), 2)
        overall = np.einsum("pa->p", sums) / np.einsum("pa->p", counts)
        residuals.append(targets - overall[held_out.point])
        counts, excess = counts.astype(np.float32), ((sums - counts * overall[:, None]) / unit).astype(np.float32)
        effects |= effects_of(tried, -1, counts, excess)
        for kin, weights in enumerate(task.kinships):
            shared, excesses = counts @ weights, excess @ weights
            centre = excesses.sum(axis=1, keepdims=True) / shared.sum(axis=1, keepdims=True)
            effects |= effects_of(tried, kin, shared, excesses - shared * centre)
    # All sizes compete on one residual, so that only their estimates of the actions' effects are compared.
    residual = min(residuals, key=np.var) / unit * root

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
    line, evidence = None, agreement(effects[first], residual)
    if lines and not noiseless:
        straight = (effect * root / unit for effect in lines.held_out(whole, rows))
        if blend := _blend(dict(zip(PENALTIES.tolist(), straight, strict=True)), residual - left, residual):
            line, left, alone = blend
            evidence = max(evidence, alone)
    return Tuning(tuple(layers), 0.0 if noiseless else float(np.var(left) * unit**2), evidence, noiseless, line)


@kernel(error_model="numpy", fastmath={"reassoc"})
def _effects(counts: Floats, excess: Floats, usual: Floats, point: Integers, action: Integers, tried: Floats) -> Floats:
    """[shrinkages, rows]: the shrunk mean excess of each row's action, less usual care's.

    Measured from usual care, an effect is unrelated to whatever the prognosis missed (Robinson 1988).
    """
    centres, out = np.empty((len(counts), len(tried)), np.float32), np.empty((len(tried), len(point)), np.float32)
    for at in range(len(counts)):
        for level in range(len(tried)):
            total = np.float32(0)
            for other in range(counts.shape[1]):
                total += usual[at, other] * excess[at, other] / (counts[at, other] + tried[level])
            centres[at, level] = total
    for row in range(len(point)):
        at, own = point[row], action[row]
        for level in range(len(tried)):
            out[level, row] = excess[at, own] / (counts[at, own] + tried[level]) - centres[at, level]
    return out


def _blend(straight: dict[float, Floats], forest: Floats, residual: Floats) -> tuple[Line, Floats, float] | None:
    """The lines' best penalty and both shares, what the blend leaves, and the lines' own evidence.

    None unless the lines tell something that the forest does not.
    """
    penalty = min(straight, key=lambda penalty: np.var(residual - straight[penalty]))
    both = np.column_stack([straight[penalty], forest]).astype(float)
    if agreement(both[:, 0] - forest * (both[:, 0] @ forest) / (forest @ forest or 1), residual - forest) < 2:
        return None
    # A prior worth a few standard errors draws the shares to a half each.
    prior = 4 * np.var(residual)
    shares = np.clip(np.linalg.solve(both.T @ both + prior * np.eye(2), both.T @ residual + prior / 2), 0, 1)
    return Line(penalty, *shares.tolist()), residual - both @ shares, agreement(both[:, 0], residual)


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
