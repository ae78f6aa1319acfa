"""Cutting a walk in two, so that neither half knows anything of the other."""

from titra.arrays import Floats
from titra.gait.walks.walk import without_outliers

# The DFA exponent needs two sizes of box.
FEWEST_IN_HALF = 20


def first_half(usable: Floats) -> Floats:
    """With its outliers. Removing them first would let the second half set the threshold, and the cut."""
    return usable[: len(usable) // 2]


def halves(usable: Floats) -> tuple[Floats, Floats] | None:
    """Each without its own outliers, unless one is then too short or constant."""
    cut = len(first_half(usable))
    first, second = without_outliers(usable[:cut]), without_outliers(usable[cut:])
    measurable = all(len(half) >= FEWEST_IN_HALF and half.min() < half.max() for half in (first, second))
    return (first, second) if measurable else None
