"""The reward of weaning: stable vitals, time off the ventilator, and time on it (after Prasad et al. 2017)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from titra.arrays import Flags, Floats
from titra.data.names import listing
from titra.errors import SettingError

State = Mapping[str, Floats]

# The lower and upper end of each range, and the distance over which it fades.
RANGES = {
    "heart_rate": (60, 100, 5),
    "respiration_rate": (10, 24, 2),
    "spo2": (92, np.inf, 1),
    "mean_bp": (65, 105, 4),
    "ph": (7.33, 7.47, 0.02),
}
_JUMPY, _JUMP = ("heart_rate", "respiration_rate", "mean_bp"), 0.2
_BREATHING = {"respiration_rate": (0, 30), "heart_rate": (0, 130), "ph": (7.3, np.inf), "spo2": (88, np.inf)}
_SUPPORT = {"peep": (0, 8), "fio2": (0, 50)}
MEASURED = *RANGES, *_SUPPORT
BONUSES = "in_range", "extubation", "off"


def _outside(state: State, limits: Mapping[str, tuple[float, float]]) -> Floats:
    return np.sum([(state[name] < low) | (state[name] > high) for name, (low, high) in limits.items()], axis=0)


def limits_broken(state: State, extubating: Flags) -> Floats:
    """The share of the six limits. The ventilator's settings go stale once it is off, so they count only at first."""
    return (_outside(state, _BREATHING) + extubating * _outside(state, _SUPPORT)) / (len(_BREATHING) + len(_SUPPORT))


class Reward(NamedTuple):
    """The weights. `jump`, `extubation` and `intubation` are for each event, and the others for each hour."""

    in_range: float = 0.0
    out_of_range: float = 1.0
    jump: float = 0.1
    extubation: float = 0.0
    off: float = 0.0
    limits: float = 3.0
    ventilation: float = 1.0
    intubation: float = 1.0
    stay: float = 0.25

    def changed(self, weights: Mapping[str, float]) -> "Reward":
        for name, weight in weights.items():
            if name not in self._fields:
                raise SettingError(f"The reward has no weight {name!r}. It has {listing(list(self._fields))}.")
            if not 0 <= weight <= 1e6:
                raise SettingError(f"The weight {name} must be from 0 to a million, not {weight}. Its sign is fixed.")
        return self._replace(**weights)

    def of_steps(self, before: State, after: State, was_on: Flags, on: Flags, hours: float) -> Floats:
        """A vital that was never measured earns and costs nothing."""
        windows = np.array(
            [
                expit((after[it] - low) / fade) - expit((after[it] - high) / fade)
                for it, (low, high, fade) in RANGES.items()
            ]
        )
        inside, outside = (np.fmax(it, 0).mean(axis=0) for it in (windows, 1 - windows))
        jumps = np.array([np.abs(after[it] - before[it]) / np.maximum(before[it], 1) - _JUMP for it in _JUMPY])
        vitals = hours * (self.in_range * inside - self.out_of_range * outside)
        vitals -= self.jump * np.minimum(np.fmax(jumps, 0), 1).mean(axis=0)
        off = np.where(was_on, self.extubation, hours * self.off) - hours * self.limits * limits_broken(after, was_on)
        ventilated = -hours * self.ventilation - self.intubation * ~was_on
        return vitals + np.where(on, ventilated, off) - hours * self.stay

    def death(self, hours: float, discount: float) -> float:
        """A tenth less than the worst step, repeated for ever, so that dying sooner never pays."""
        worst = max(hours * self.limits, hours * self.ventilation + self.intubation)
        worst += hours * (self.out_of_range + self.stay) + self.jump
        return -1.1 * (worst or hours) / (1 - discount)


# The paper gives no weights. Its predecessor starts from seven equal ones.
PAPER = Reward(in_range=1, out_of_range=0, jump=1, extubation=1, off=1, limits=1, ventilation=1, intubation=1, stay=0)
