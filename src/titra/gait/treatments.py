"""What can be changed in a fitted walker. No dose is in the data, so the course of levodopa is an assumption."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from titra.arrays import Floats
from titra.errors import SettingError

USUAL_DOSE, PEAK_MINUTES = 100.0, 45.0

# Rates per minute. The half-life of 90 minutes and the peak at 45 are those of a tablet with carbidopa.
_ELIMINATION, _ABSORPTION = np.log(2) / 90, 0.04859
_MOST = {"dopamine": 20, "levodopa": 1_000, "minutes": 1_440, "stimulation": 1}


@dataclass(frozen=True)
class Treatment:
    """The fields are those of `Model.simulate`."""

    dopamine: float = 1.0
    levodopa: float = 0.0
    minutes: float = PEAK_MINUTES
    stimulation: float = 0.0

    def __post_init__(self) -> None:
        for name, most in _MOST.items():
            if not isinstance(value := getattr(self, name), Real) or not 0 <= float(value) <= most:
                raise SettingError(f"{name} must be a number from 0 to {most:,}, not {value!r}.")

    @property
    def changes_nothing(self) -> bool:
        return self.dopamine == 1 and not self.levodopa and not self.stimulation

    def level(self, fitted: Floats, loss: float, elapsed: Floats | float = 0.0) -> Floats:
        """Dopamine at `elapsed` minutes into the walk. Levodopa adds at most `loss`."""
        return self.dopamine * fitted + loss * levodopa_effect(self.levodopa, self.minutes + elapsed)


def levodopa_effect(dose: float, minutes: Floats | float) -> Floats:
    """The share of the greatest effect: c^2 / (1 + c^2), where c is 1 at the peak of the usual dose.

    The concentration c rises and falls as exp(-elimination t) - exp(-absorption t), in proportion to the dose.
    """
    concentration = dose / USUAL_DOSE * _absorbed(minutes) / _absorbed(PEAK_MINUTES)
    return concentration**2 / (1 + concentration**2)


def _absorbed(minutes: Floats | float) -> Floats:
    return np.exp(-_ELIMINATION * minutes) - np.exp(-_ABSORPTION * minutes)
