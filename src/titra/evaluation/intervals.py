"""Estimates with each patient's share in their error, and the intervals that follow."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from titra.arrays import Floats

LEVEL = 0.95


class Interval(NamedTuple):
    """An estimate and its confidence interval. It is a named tuple, and prints to the digits that matter.

    Attributes
    ----------
    estimate : float
        The point estimate.
    low, high : float
        The ends of the 95% interval. In a `Comparison`, the intervals of differences hold together in 95%.

    Examples
    --------
    >>> import titra
    >>> print(titra.Interval(0.0412, 0.0133, 0.0691))
    0.041 (0.013 to 0.069)
    """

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
    """`influence[p]` is how far the value would move if patient p counted twice.

    `unseen` is variance that these patients happen not to show.
    """

    value: float
    influence: Floats
    unseen: float = 0.0

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, self.influence + other.influence, self.unseen + other.unseen)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference, on the same patients."""
        return self + Estimate(-other.value, -other.influence, other.unseen)

    def with_unseen(self, variance: float) -> "Estimate":
        return replace(self, unseen=self.unseen + variance)

    @property
    def standard_error(self) -> float:
        patients = len(self.influence)
        return float(self.influence.var(ddof=1) * patients + self.unseen) ** 0.5 if patients > 1 else np.inf

    def interval(self, bounds: tuple[float, float] = (-np.inf, np.inf), level: float = LEVEL) -> Interval:
        """Student's t, with Satterthwaite's degrees of freedom, which are few where a few patients drive the error."""
        squares, error = (self.influence - self.influence.mean()) ** 2, self.standard_error
        with np.errstate(divide="ignore", invalid="ignore"):
            freedom = np.fmin(3 / np.sum((squares / error**2) ** 2), len(squares) - 1)
        half = stdtrit(max(freedom, 1), (1 + level) / 2) * error
        return Interval(*np.clip(self.value + np.array([0, -half, half]), *bounds).tolist())
