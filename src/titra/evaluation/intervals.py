"""Estimates with each patient's share in their error, and the intervals that follow."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from titra.arrays import Floats

_RESAMPLES = 2_000
_MOST_UNITS = 2_000


class Interval(NamedTuple):
    """An estimate and its 95% interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        width = self.high - self.low
        if 0 < max(map(abs, self)) < 1e-3:
            return "{:.3g} ({:.3g} to {:.3g})".format(*self)
        digits = int(np.clip(1 - np.floor(np.log10(width)), 0, 6)) if 1e-4 < width < np.inf else 3
        estimate, low, high = (f"{value:z,.{digits}f}" for value in self)
        return f"{estimate} ({low} to {high})"


@dataclass(frozen=True, eq=False)
class Estimate:
    """`influence[p]` is how far the value would move if patient p counted twice, with the models refitted.

    `allowance` is for error that no resampling shows, and is added to each side of the interval.
    """

    value: float
    influence: Floats
    allowance: float = 0.0

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, self.influence + other.influence, self.allowance + other.allowance)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference, on the same patients."""
        return self + Estimate(-other.value, -other.influence, other.allowance)

    @property
    def standard_error(self) -> float:
        return float(self.influence.std() * len(self.influence) ** 0.5)


def effective_size(weights: Floats) -> float:
    """Kish's: the number of equal weights that would be as precise."""
    scaled = weights / (weights.max() or 1)
    return float(scaled.sum() ** 2 / (np.sum(scaled**2) or 1))


class Bootstrap:
    """One set of resamples of the patients, shared by every estimate of an evaluation."""

    def __init__(self, patients: int, rng: np.random.Generator) -> None:
        # Many patients are resampled in random groups, which has the same variance at a bounded cost.
        units = min(patients, _MOST_UNITS)
        self._unit = rng.permutation(patients) % units
        draws = rng.integers(units, size=(_RESAMPLES, units), dtype=np.uint16)
        self._extra = np.array([np.bincount(draw, minlength=units) - 1.0 for draw in draws])

    def interval(self, estimate: Estimate, bounds: tuple[float, float] = (-np.inf, np.inf)) -> Interval:
        """Percentiles of the resampled estimates, widened as Student's t is when few patients drive the error."""
        influence = estimate.influence - estimate.influence.mean()
        patients, grouped = len(influence), np.bincount(self._unit, influence)
        low, high = (0.0, 0.0) if patients > 1 else (-np.inf, np.inf)
        if grouped.any():
            freedom = float(np.clip(3 * effective_size(influence**2), 1, patients - 1))
            draws = np.einsum("bu,u->b", self._extra, grouped)
            low, high = np.quantile((draws - draws.mean()) / draws.std(), ndtr([-1.96, 1.96]))
            stretch = stdtrit(freedom, 0.975) / 1.96 * estimate.standard_error * (patients / (patients - 1)) ** 0.5
            low, high = low * stretch, high * stretch
        ends = estimate.value + np.array([0, low - estimate.allowance, high + estimate.allowance])
        return Interval(*np.clip(ends, *bounds).tolist())
