"""The stochastic network that all walkers share, and what follows from it without simulating.

Striatal unit k takes noise z from the cortex, with a gain that dopamine holds down:

    s[t, k] = tanh(feedback[k] s[t - 1, k] + drive[k] gain[k] z[t, k])
    gain[k] = dopamine ^ -sensitivity[k], times the walker's noise in the units of the direct pathway
    stride[t] = pace exp(read-out of s[t])

Activity stays near rest, where tanh is nearly linear. The log of the stride is then a sum of 30 AR(1) series,
whose spectrum and variance are known.
"""

from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.gait.anatomy import OUTPUT, PATHWAY, SHAPES, SIGNS, STRIATUM, Weights, single_precision

# Large, so that even the least steady walker's units stay far from saturation.
READOUT = 4.0
# The direct pathway's units remember from 1.5 to 100 strides. The indirect pathway's forget within one or two.
FEEDBACK = np.append(np.exp(-1 / np.geomspace(1.5, 100, PATHWAY)), np.linspace(-0.5, 0.5, PATHWAY))
IS_DIRECT = np.arange(STRIATUM) < PATHWAY
# The range of dopamine in which walkers are fitted and simulated.
LEAST_DOPAMINE, MOST_DOPAMINE = 0.03, 12.0


class Network(NamedTuple):
    """A value for each striatal unit, in NumPy arrays or JAX's. Arrays of `dopamine` and `noise` broadcast."""

    feedback: Any
    drive: Any
    sensitivity: Any

    def inputs(self, dopamine: Any, noise: Any) -> Any:
        """The SD of each unit's input, along a new last axis."""
        return self.drive * dopamine[..., None] ** -self.sensitivity * noise[..., None] ** IS_DIRECT.astype(float)

    def spectrum(self, dopamine: Any, noise: Any, frequencies: Floats) -> Any:
        """The expected periodogram of the log strides, along a new last axis."""
        feedback = self.feedback[:, None]
        response = 1 / (1 - 2 * feedback * np.cos(2 * np.pi * frequencies) + feedback**2)
        return (READOUT * self.inputs(dopamine, noise)) ** 2 @ response

    def variances(self, dopamine: Floats, noise: Floats, length: int, stimulation: float = 0) -> tuple[Floats, Floats]:
        """Of a log stride about its walk's mean, and of that mean, in walks of `length` strides."""
        feedback, passed = self.feedback, np.where(IS_DIRECT, 1, 1 - stimulation)
        units = (READOUT * passed * self.inputs(dopamine, noise)) ** 2 / (1 - feedback**2)
        ends = 2 * feedback * (1 - feedback**length) / (length * (1 - feedback) ** 2)
        in_the_mean = ((1 + feedback) / (1 - feedback) - ends) / length
        return units @ (1 - in_the_mean), units @ in_the_mean

    def weights(self, stimulation: float = 0) -> Weights:
        """In the common layout. Each unit feeds its own channel, and stimulation blocks the subthalamic output."""
        signed = {name: sign * np.eye(PATHWAY) for name, sign in SIGNS.items()}
        signed["indirect_output"] *= 1 - stimulation
        resting = Weights(*map(np.zeros, SHAPES))
        return single_precision(
            resting._replace(snc=np.diag(self.feedback), readout=np.full(OUTPUT, READOUT), **signed)
        )
