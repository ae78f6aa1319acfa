"""Importance ratios, and the weight of each row. Nothing here sees an outcome."""

from dataclasses import dataclass

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.estimators import Ratios
from titra.forest.compiling import as_input, kernel

MEMORIES = 1.0, 0.9, 0.75, 0.5, 0.3, 0.15, 0.0
# Effective episodes. Exact weights serve if they keep this many, or this share of the most that any memory keeps.
PLENTY, SHARE = 500, 1 / 4


def largest_ratio(data: Trajectories) -> float:
    """The square root of the rows (Ionides 2008)."""
    return max(len(data) ** 0.5, 10)


def with_propensities(data: Trajectories, usual: Floats) -> Floats:
    """A known propensity replaces the modelled one of the logged action, and the others share what it leaves."""
    if data.propensity is None:
        return usual
    logged, usual = (np.arange(len(data)), data.action), usual.copy()
    usual[logged] = 0
    usual *= ((1 - data.propensity) / np.maximum(usual.sum(axis=1), 1e-300))[:, None]
    usual[logged] = data.propensity
    return usual


def ratios_of(data: Trajectories, policy: Floats, defers: Flags, usual: Floats) -> Ratios:
    """policy / usual, capped. It is exactly 1 where the policy `defers`."""
    chances = as_input(policy, np.float64), as_input(with_propensities(data, usual), np.float64)
    return Ratios(*_ratios(*chances, as_input(data.action, np.intp), as_input(defers), float(largest_ratio(data))))


@kernel(error_model="numpy")
def _ratios(policy: Floats, usual: Floats, action: Integers, defers: Flags, cap: float) -> Floats:
    found = np.zeros((4, len(action)))
    for row in range(len(action)):
        if defers[row]:
            found[0, row] = 1
            continue
        mass = square = 0.0
        for other in range(policy.shape[1]):
            if policy[row, other] > 0 and usual[row, other] > 0:
                covered = min(policy[row, other], cap * usual[row, other])
                ratio = covered / usual[row, other]
                mass, square = mass + covered, square + ratio * covered
                found[0, row] += ratio * (other == action[row])
                found[3, row] += covered * np.log(ratio)
        found[1, row], found[2, row] = max(square - mass**2, 0), max(1 - mass, 0)
    return found


@dataclass(frozen=True, eq=False)
class Weights:
    """w_t = g^t C_t u_t, with u_0 = 1 and u_t = memory * u_(t-1) p_(t-1) + (1 - memory) * the modelled ratio of visits.

    A `memory` of 1 gives the exact product of ratios. `effective` is the number of episodes that would give a plain
    mean the same variance. `modelled` is the share of the weight that rests on the model, 1 - memory^t on average.
    """

    rows: Floats
    memory: float
    effective: float
    modelled: float

    @classmethod
    def ladder(cls, data: Trajectories, ratios: Ratios, modelled: Floats, base: Floats) -> list["Weights"]:
        """For each of the MEMORIES. `base` is g^t C_t."""
        order, edges = as_input(np.argsort(data.step, kind="stable")), np.append(0, np.cumsum(np.bincount(data.step)))
        ratio, modelled, base = (as_input(it, np.float64) for it in (ratios.logged, modelled, base))

        def at(memory: float) -> "Weights":
            rows = base * _carried(order, edges, ratio, modelled, base, memory)
            return cls(
                rows, memory, effective(data, rows, ratios), float(np.average(1 - memory**data.step, weights=rows))
            )

        return list(map(at, MEMORIES))


def effective(data: Trajectories, weight: Floats, ratios: Ratios) -> float:
    return data.episodes / (1 + float(weight**2 @ ratios.variance) / data.episodes)


def longest_affordable(ladder: list[Weights]) -> Weights:
    """Exact weights if they are precise enough. Otherwise, more episodes buy both precision and a longer memory."""
    most = max(it.effective for it in ladder)
    if ladder[0].effective >= min(PLENTY, SHARE * most):
        return ladder[0]
    return next(it for it in ladder if it.effective >= min(0.95 * most, (PLENTY * most) ** 0.5))


@kernel(error_model="numpy")
def _carried(order: Integers, edges: Integers, ratio: Floats, modelled: Floats, base: Floats, memory: float) -> Floats:
    """Each step's ratios are scaled to keep its weight. So a collapse shows as a few huge weights, and not as none."""
    carried, scale = np.ones(len(order)), 1.0
    for step in range(len(edges) - 1):
        before = after = 0.0
        for row in order[edges[step] : edges[step + 1]]:
            if step:
                exact = carried[row - 1] * ratio[row - 1] * scale if scale else modelled[row]
                carried[row] = memory * exact + (1 - memory) * modelled[row]
            before += base[row] * carried[row]
            after += base[row] * carried[row] * ratio[row]
        scale = before / after if after > 0 else 0.0
    return carried
