"""Changing the rate just after a pulse, when every kind of stimulator does much the same.

One that restarts its timer then loses little of a period, and one that fires adds a pulse close to the last.
"""

import numpy as np

from titra.arrays import Flags, Floats

# The part of a period that has passed since a pulse.
_EARLIEST, _LATEST = 0.02, 0.25
LONGEST_WAIT = 45.0
_NUDGES = np.array([1, 1.008, 0.992, 1.016, 0.984, 1.024, 0.976])


def just_after_a_pulse(hertz: Floats | float, seconds: Floats | float) -> Flags:
    """So many `seconds` after the rate was set."""
    phase = np.multiply(hertz, seconds) % 1
    return (phase >= _EARLIEST) & (phase <= _LATEST)


def off_the_beat(rates: Floats, step: float) -> Floats:
    """The rates, each moved a little if its pulses would keep time with the steps and so never offer such a moment."""
    offered = (rates[:, None] * _NUDGES).round(4)
    window = int(np.clip(LONGEST_WAIT / step, 1, 30))
    moments = just_after_a_pulse(offered[..., None], step * np.arange(12 * window))
    always = moments.reshape(*offered.shape, -1, window).sum(axis=3).min(axis=2) > 0
    return offered[np.arange(len(rates)), always.argmax(axis=1)]
