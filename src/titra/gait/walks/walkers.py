"""Simulated walkers, for the demo and for trying the commands. They owe nothing to the network."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from titra.arrays import Floats
from titra.data.files import write_table
from titra.errors import require_whole

# The typical stride in seconds, its CV, and the power of 1/f in its spectrum.
_GROUPS = {"control": (1.08, 0.024, 0.7), "park": (1.12, 0.042, 0.4)}
_SECONDS, _HERTZ, _STRIDES_BETWEEN_TURNS = 280, 300, 60


def simulated_walk(group: str, random: np.random.Generator) -> Floats:
    """Strides with long-range correlation, timed by a 300 Hz clock, with a slow one at each turn of the corridor."""
    typical, cv, power = _GROUPS[group]
    mean, cv, power = typical * random.lognormal(0, 0.07), cv * random.lognormal(0, 0.3), random.normal(power, 0.15)
    length = int(_SECONDS / mean)
    white = np.fft.rfft(random.standard_normal(length))
    noise = np.fft.irfft(np.append(0, white[1:] / np.arange(1, len(white)) ** (power / 2)), length)
    strides = mean * (1 + cv * noise / noise.std())
    strides[_STRIDES_BETWEEN_TURNS::_STRIDES_BETWEEN_TURNS] *= 1.5
    return np.round(strides * _HERTZ) / _HERTZ


def write_walkers(folder: str | os.PathLike[str], each: int = 6, seed: int = 0) -> None:
    """Write simulated_control1.csv, simulated_park1.csv and so on.

    Parameters
    ----------
    folder : path
        Where the files go.
    each : int
        The number of walkers in each of the two groups.
    seed : int
        The same seed gives the same walks.
    """
    require_whole("each", each, 1)
    random = np.random.default_rng(seed)
    for group in _GROUPS:
        for number in range(1, each + 1):
            strides = pd.DataFrame({"stride": simulated_walk(group, random).round(4)})
            write_table(strides, Path(folder) / f"simulated_{group}{number}.csv")
