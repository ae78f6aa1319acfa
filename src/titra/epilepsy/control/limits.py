"""Limits on stimulation. They hold whatever the policy asks for."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from titra.errors import SettingError, require_whole

_MINUTE = 60.0


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on a controller.

    Attributes
    ----------
    max_rate : float
        No higher rate is given, in Hz.
    max_pulses_per_minute : float
        No 60 s hold more.
    fallback : float, optional
        The rate in force while there is no sound signal. By default it is the safe rate.
    seizure_budget : int
        After this many seizures that followed a lower rate, a slice keeps the safe rate for good.
    """

    max_rate: float = np.inf
    max_pulses_per_minute: float = np.inf
    fallback: float | None = None
    seizure_budget: int = 2

    def __post_init__(self) -> None:
        require_whole("seizure_budget", self.seizure_budget, 0)
        for name, value in vars(self).items():
            if value is not None and not value >= 0:
                raise SettingError(f"{name} must be 0 or more, not {value}.")
        if self.fallback is not None and not self.fallback < self.max_rate + 1e-9:
            raise SettingError(f"The fallback must be finite and at most max_rate, not {self.fallback} Hz. Lower it.")

    @property
    def steady_rate(self) -> float:
        """The highest rate that can be kept for good."""
        return float(min(self.max_rate, np.floor(self.max_pulses_per_minute) / _MINUTE))


class Limiter:
    """Grants the rate asked for, or else the highest of `rates` below it, that keeps every minute within the limits."""

    def __init__(self, limits: Limits, rates: Iterable[float]) -> None:
        self._rates = sorted({0.0, *(rate for rate in rates if rate <= limits.max_rate)}, reverse=True)
        self._fastest, self._most = limits.max_rate, np.floor(limits.max_pulses_per_minute)
        # The pulses given so far at each change of rate, and the rate since the last.
        self._given, self._rate = deque([(0.0, 0.0)]), 0.0

    def grant(self, wanted: float, now: float, until: float) -> float:
        """The rate from `now`. It is safe to keep up to `until`, by when the next call must come."""
        fitting = [wanted] * (wanted <= self._fastest) + [rate for rate in self._rates if rate < wanted]
        if self._most == np.inf:
            return fitting[0]
        then, count = self._given[-1]
        self._given.append((now, so_far := count + self._rate * (now - then)))
        while self._given[1][0] <= now - _MINUTE:
            self._given.popleft()
        times, counts = np.array(self._given).T
        # The count over a sliding minute is piecewise linear, so it peaks where a piece ends.
        ends = np.append(times[(times + _MINUTE > now) & (times + _MINUTE < until)] + _MINUTE, until)
        room = self._most + 1e-6 - (so_far - np.interp(ends - _MINUTE, times, counts))
        self._rate = next((it for it in fitting if np.all(it * np.minimum(ends - now, _MINUTE) <= room)), 0.0)
        return self._rate
