"""The levels of propofol, and the eight joint actions."""

from collections.abc import Sequence

import numpy as np

from titra.arrays import Flags, Floats, Integers

LEVELS = 4
ACTIONS = tuple(f"{status}_{level}" for status in ("off", "on") for level in range(LEVELS))


def level_of(rate: Floats, edges: Sequence[float]) -> Integers:
    """0 for none. Each level includes its upper edge, and pumps record 20 as 20.04, so half a unit is allowed."""
    return (rate > 0) + np.searchsorted(np.add(edges, 0.5), rate, side="right")


def joint(ventilated: Flags | Integers, level: Integers) -> Integers:
    """Codes into ACTIONS."""
    return LEVELS * ventilated + level
