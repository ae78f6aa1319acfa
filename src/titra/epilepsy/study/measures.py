"""The slides' three measures of a way of pacing, as the core's estimates with the slices as its patients."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.signals.rewards import Worth
from titra.evaluation.intervals import Estimate, Interval


class Measures(NamedTuple):
    """The share of time in seizure, and the pulses a second."""

    seizure: Estimate
    hertz: Estimate


class Finding(NamedTuple):
    """A policy against the best fixed rate. With a `reason`, it has no value and no gain."""

    value: Interval | None
    usual_care: Interval | None
    gain: Interval | None
    reason: str | None = None


def across(values: Floats) -> Estimate:
    """The mean of one value for each slice."""
    return Estimate(float(values.mean()), (values - values.mean()) / len(values))


def times(estimate: Estimate, factor: float) -> Estimate:
    return Estimate(factor * estimate.value, factor * estimate.influence, factor**2 * estimate.unseen)


@dataclass(frozen=True)
class Scale:
    """A return is a frame's mean reward in a long run, over 1 - discount. Frames are `step` seconds apart."""

    worth: Worth
    step: float
    discount: float

    def returns(self, measures: Measures) -> Estimate:
        reward = times(measures.seizure, self.worth.seizure) + times(measures.hertz, self.worth.pulse * self.step)
        return times(reward, 1 / (1 - self.discount))

    def value(self, measures: Measures) -> Interval:
        """It cannot be above the return of the pulses alone."""
        pulses = self.returns(measures._replace(seizure=times(measures.seizure, 0))).interval((-np.inf, 0))
        return self.returns(measures).interval((-np.inf, pulses.high))

    def summary(self, measures: Measures | None) -> dict[str, Interval] | None:
        return measures and {
            "seizure_share": measures.seizure.interval((0, 1)),
            "pulses_a_minute": times(measures.hertz, 60).interval((0, np.inf)),
            "return": self.value(measures),
        }
