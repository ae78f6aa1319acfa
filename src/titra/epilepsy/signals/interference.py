"""Hum and loud noise on a lead. A detector would take either for a seizure, or miss one behind it."""

from collections import deque

import numpy as np

from titra.arrays import Floats
from titra.forest.compiling import kernel

_MAINS = 50, 60
_LEAST_SECONDS = 0.8
# Samples are compared about this many times a second, so that an amplifier's own filter does not hide white noise.
_COMPARED_HERTZ = 250
# The usual level follows this many sound steps, and needs a few.
_MEMORY, _FEWEST = 184, 5
_LOUD, _DEAFENING = 4.0, 300.0
_MOST_CORRELATION = 0.35
# From the median absolute deviation to a normal standard deviation.
_TO_DEVIATION = 1.4826


@kernel(fastmath={"reassoc"})
def _measure(samples: Floats, waves: Floats, stride: int) -> tuple[float, float, float]:
    """The variance, the part of it at the stronger mains frequency, and the level of the fast activity.

    That level is a deviation of the changes between samples, which neither pulses nor slow waves move.
    """
    centred, power = samples - samples.mean(), np.zeros(len(waves))
    for wave in range(len(waves)):
        for at in range(len(centred)):
            power[wave] += waves[wave, at] * centred[at]
    power = 2 * (power / len(centred)) ** 2
    level = _TO_DEVIATION * np.median(np.abs(samples[stride::stride] - samples[:-stride:stride]))
    return np.mean(centred**2), max(power[0] + power[2], power[1] + power[3]), level


class Watch:
    """One lead, checked a step at a time. `step` is in samples."""

    def __init__(self, sampling_rate: float, step: int) -> None:
        length = max(step, round(_LEAST_SECONDS * sampling_rate))
        self._stride = max(1, round(sampling_rate / _COMPARED_HERTZ))
        angles = 2 * np.pi * np.outer(_MAINS, np.arange(length)) / sampling_rate
        self._waves, self._recent = np.vstack([np.cos(angles), np.sin(angles)]), np.full(length, np.nan)
        self._levels: deque[float] = deque(maxlen=_MEMORY)
        self._level, self._noisy = 0.0, False

    def fault(self, samples: Floats) -> str | None:
        """`hum`, `noise` or None, for the step that these samples make up."""
        self._recent = recent = np.concatenate([self._recent[len(samples) :], samples])
        if not np.isfinite(recent).all():
            return None
        variance, hum, self._level = _measure(recent, self._waves, self._stride)
        usual = sorted(self._levels)[len(self._levels) // 4] if len(self._levels) >= _FEWEST else np.inf
        if hum > variance / 2 or (hum > self._level**2 / 8 and hum > (_LOUD * usual) ** 2):
            return "hum"
        # A seizure is loud too, but it has a rhythm. Once noise is known, it lasts for as long as the lead is loud.
        loud = self._level > _LOUD * usual
        self._noisy = loud and (self._noisy or self._level > _DEAFENING * usual or self._is_white())
        return "noise" if self._noisy else None

    def accept(self) -> None:
        """The last step was sound, so its level counts as usual."""
        if self._level:
            self._levels.append(self._level)

    def _is_white(self) -> bool:
        """The changes of white noise have a correlation of -1/2 with the next, and none with later ones."""
        # Clipped, because a pulse's artefact alone is white.
        changes = np.diff(self._recent[:: self._stride]).clip(-3 * self._level, 3 * self._level)
        covariance = np.fft.irfft(np.abs(np.fft.rfft(changes - changes.mean())) ** 2, len(changes))
        later = np.abs(covariance[2 : len(changes) // 6]).max(initial=0)
        return bool(max(later, abs(covariance[1] + covariance[0] / 2) * 2) < _MOST_CORRELATION * covariance[0])
