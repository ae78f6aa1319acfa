"""Running a controller or a fixed rate on a simulated preparation, where the truth is known."""

from collections.abc import Iterator

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.control.controller import Controller
from titra.epilepsy.control.recorder import Decision
from titra.epilepsy.simulation.slices import Preparation


def drive(controller: Controller, preparation: Preparation, seconds: float) -> Iterator[tuple[Floats, list[Decision]]]:
    """Each step's samples, and the decisions that they bring. Each takes effect at once."""
    left = round(seconds * controller.sampling_rate)
    while left > 0:
        samples = preparation.advance(min(left, controller.samples_due), controller.last.hertz)
        left -= len(samples)
        yield samples, controller.decide(samples)


def outcome(preparation: Preparation, policy: Controller | float, sampling_rate: float, seconds: float) -> Floats:
    """The share of time in seizure and the pulses a second, on a fresh preparation."""
    if isinstance(policy, Controller):
        for _ in drive(policy, preparation, seconds):
            pass
    else:
        for first in range(0, total := round(seconds * sampling_rate), 1 << 16):
            preparation.advance(min(1 << 16, total - first), policy)
    return np.array([np.diff(preparation.seizures).sum(), preparation.pulses]) / seconds
