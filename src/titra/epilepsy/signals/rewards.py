"""What seizures and pulses cost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from titra.arrays import Flags, Floats
from titra.epilepsy.signals.features import Framing
from titra.errors import SettingError


class Worth(NamedTuple):
    """The reward of one frame in seizure, and of one pulse."""

    seizure: float
    pulse: float

    def of(self, seizures: Floats | Flags | float, pulses: Floats | float) -> Floats:
        # Adding zero turns -0.0 into 0.0.
        return np.multiply(self.seizure, seizures) + self.pulse * pulses + 0.0


@dataclass(frozen=True, kw_only=True)
class Rewards:
    """What seizures and pulses are worth.

    Attributes
    ----------
    seizure : float
        For 1.63 s of one, the default frame, so that another step does not change the trade-off.
    pulse : float
        For one pulse.
    """

    seizure: float = -1.0
    pulse: float = -0.04

    def __post_init__(self) -> None:
        if not (-np.inf < self.seizure < 0 and -np.inf < self.pulse <= 0):
            raise SettingError(
                f"A seizure's reward must be negative and a pulse's at most 0, not {self.seizure} and {self.pulse}."
            )

    @property
    def second(self) -> float:
        """For a second of seizure."""
        return self.seizure / Framing.step

    def at(self, framing: Framing) -> Worth:
        return Worth(self.seizure * (framing.step / Framing.step), self.pulse)
