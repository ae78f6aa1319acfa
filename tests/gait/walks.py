"""Simulated walks and foot force for the gait tests, and a way to run a command."""

import numpy as np
import pytest

from titra.cli import main
from titra.gait.walks.walkers import simulated_walk

ODD = "park <b>&#$x$ 50%"


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["gait", *map(str, arguments)])
    return stop.value.code


def strides(seed=0, group="control"):
    return simulated_walk(group, np.random.default_rng(seed)).round(4)


def plain_strides(seed=0, length=80, mean=1.1):
    """Bounded, so that none is an outlier."""
    return np.random.default_rng(seed).uniform(mean - 0.04, mean + 0.04, length).round(4)


def force(strikes, hertz, seconds):
    """A rise over 60 ms at each strike, a stance of 0.65 s, and a fall."""
    time = np.arange(int(seconds * hertz)) / hertz
    since = time - np.append(-9.0, strikes)[np.searchsorted(strikes, time, "right")]
    return np.interp(since, [0, 0.06, 0.3, 0.5, 0.65], [0, 1, 0.75, 1, 0])
