"""Logged transitions as a network learns from them, and random batches of them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.trajectories import Trajectories
from titra.learn.models.neighbours import Sample
from titra.learn.models.shocks import steadied


class Batch(NamedTuple):
    """`inputs` and `allowed` hold the batch's rows, then the rows that followed. `discount` is 0 at an ending."""

    inputs: Any
    allowed: Any
    action: Any
    reward: Any
    discount: Any


@dataclass(frozen=True, eq=False)
class Replay:
    """Values are counted in `unit`s from `origin`, so that no setting depends on the scale of the rewards.

    Where a requirement leaves the policy fewer actions than are `allowed`, those are the `permitted` ones. Where rows
    are weighted, `shares` holds the cumulative chance of drawing each.
    """

    inputs: Floats
    allowed: Flags
    action: Integers
    following: Integers
    reward: Floats
    discount: Floats
    origin: float
    unit: float
    bounds: tuple[float, float]
    shares: Floats | None = None
    permitted: Flags | None = None

    @classmethod
    def of(
        cls, data: Trajectories, sample: Sample, discount: float, inputs: Floats, rng: np.random.Generator
    ) -> "Replay":
        process = steadied(data, sample, discount, rng)
        # A censored row has several borrowed successors, all equally likely, and keeps one.
        first, count = process.successor.indptr[:-1], np.diff(process.successor.indptr)
        following = np.append(process.successor.indices, 0)[first + rng.integers(np.maximum(count, 1))]
        origin, unit = float(process.returns.mean()), float(process.returns.std())
        unit = unit if unit > 1e-9 * abs(origin) else abs(origin) or 1.0
        kept = process.discount * (count > 0)
        reward = (process.reward - (1 - kept) * origin) / unit
        low, high = ((bound - origin) / unit for bound in data.return_bounds(discount))
        single = reward.astype(np.float32), kept.astype(np.float32)
        shares = None if sample.weight is None else np.cumsum(sample.weight)[:-1] / sample.weight.sum()
        action = data.action.astype(np.int32)
        return cls(inputs, data.allowed, action, following, *single, origin, unit, (low, high), shares)

    @property
    def row_bytes(self) -> int:
        return 2 * (self.inputs[0].nbytes + self.allowed[0].nbytes) + 12

    def draw(self, uniform: Floats) -> Integers:
        return (uniform * len(self.action)).astype(int) if self.shares is None else self.shares.searchsorted(uniform)

    def batch(self, rows: Integers) -> Batch:
        """For `rows` of any shape, whose last axis is the batch."""
        both = np.concatenate([rows, self.following.take(rows)], axis=-1)
        singles = (column.take(rows) for column in (self.action, self.reward, self.discount))
        allowed, size = self.allowed.take(both, axis=0), rows.shape[-1]
        if self.permitted is not None:
            allowed[..., size:, :] = self.permitted.take(both[..., size:], axis=0)
        return Batch(self.inputs.take(both, axis=0), allowed, *singles)
