"""Simulated preparations and stimulators that differ from titra's, to check that the defaults do not depend on it."""

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.simulation.slices import _K, _PACER, Slice, Tissue

SAMPLING_RATE = 500


class OwnSlice(Slice):
    """titra's slice, with a timer that a stimulator can set."""

    def __init__(self, seed: np.random.SeedSequence, noise: float = 0.5) -> None:
        super().__init__(Tissue(noise=noise, sampling_rate=SAMPLING_RATE), seed)

    def set_phase(self, phase: float) -> None:
        self._state[_PACER] = phase

    def blind(self) -> "OwnSlice":
        """For a fixed rate. The electrode has its own noise, so the tissue does the same without one."""
        self._record = lambda trace, samples: np.empty(samples)
        return self


class DirectSlice(OwnSlice):
    """The same equations behind another rig: a direct-coupled electrode with no rhythm, and an offset."""

    def _electrode(self, trace: Floats) -> Floats:
        return trace[:, 0] + 40 * trace[:, 2] + 3 * self.bath + 2 * self._background.standard_normal(len(trace))


class NoisyPotassium(OwnSlice):
    """Each second the potassium gets a random kick, so risk falls smoothly with the rate and never to nothing."""

    def __init__(self, seed: np.random.SeedSequence, kick: float = 0.05) -> None:
        super().__init__(seed)
        self._kick, self._kicks = kick, self._neurons.spawn(1)[0]

    def advance(self, samples: int, hertz: float) -> Floats:
        parts = []
        while samples:
            if self._samples % SAMPLING_RATE == 0:
                self._state[_K] += self._kick * self._kicks.standard_normal()
            parts.append(super().advance(min(samples, SAMPLING_RATE - self._samples % SAMPLING_RATE), hertz))
            samples -= len(parts[-1])
        return np.concatenate(parts)


class VariedSlice(OwnSlice):
    """A pulse counts for 0.7 to 1.4 of titra's, evenly in the logarithm, so thresholds differ by a factor of two."""

    def __init__(self, seed: np.random.SeedSequence) -> None:
        super().__init__(seed)
        self._effect = 0.7 * 2 ** self._neurons.spawn(1)[0].random()

    @property
    def pulses(self) -> int:
        return round(super().pulses / self._effect)

    def advance(self, samples: int, hertz: float) -> Floats:
        return super().advance(samples, hertz * self._effect)


class HazardSlice:
    """Seizures start at random, and seldom while the rate is at the `threshold` or above.

    With a `memory`, the rate that counts follows the true one with that time constant in seconds. With `spells`, only
    spells of a few minutes carry any risk, and a theta rhythm gives them away.
    """

    def __init__(
        self, seed: np.random.SeedSequence, spells: bool = False, threshold: float = 0.5, memory: float = 0.0
    ) -> None:
        self._dice, self._noise = np.random.default_rng(seed).spawn(2)
        self._spells, self._gain = spells, self._dice.lognormal(0, 0.5)
        self._threshold, self._kept, self._felt = threshold, np.exp(-1 / memory) if memory else 0.0, np.nan
        self._spell_since: float | None = 0.0
        self._samples, self._phase, self._seizures, self._blind = 0, 0.0, [(-1.0, -1.0)], False
        self.pulses = 0

    @property
    def seizures(self) -> Floats:
        return np.minimum(np.reshape(self._seizures[1:], (-1, 2)), self._samples / SAMPLING_RATE)

    def set_phase(self, phase: float) -> None:
        self.pulses, self._phase = self.pulses + int(phase), phase % 1

    def blind(self) -> "HazardSlice":
        self._blind = True
        return self

    def _tick(self, now: float, hertz: float) -> None:
        change, onset, length = self._dice.random(3)
        self._felt = hertz + self._kept * (self._felt - hertz) if now else hertz
        if self._spells and change < 1 / (180 if self._spell_since is not None else 360):
            self._spell_since = now if self._spell_since is None else None
        at_risk = self._spell_since is not None and now > max(self._spell_since + 20, self._seizures[-1][1] + 10)
        if at_risk and onset < (1 / 3000 if self._felt >= self._threshold else 1 / 40):
            self._seizures.append((now, now + 8 + 12 * length))

    def _signal(self, count: int, hertz: float) -> Floats:
        time, signal = (self._samples + np.arange(count)) / SAMPLING_RATE, self._noise.standard_normal(count)
        if self._spell_since is not None:
            signal += 0.8 * np.sin(2 * np.pi * 7 * time)
        if time[0] < self._seizures[-1][1]:
            signal += 6 * (time < self._seizures[-1][1]) * np.sin(2 * np.pi * 11 * time) ** 5
        return signal + 30 * np.diff(np.floor(self._phase + hertz * np.arange(count + 1) / SAMPLING_RATE))

    def advance(self, samples: int, hertz: float) -> Floats:
        parts = []
        while samples:
            if self._samples % SAMPLING_RATE == 0:
                self._tick(self._samples / SAMPLING_RATE, hertz)
            count = min(samples, SAMPLING_RATE - self._samples % SAMPLING_RATE)
            parts.append(np.empty(0) if self._blind else self._signal(count, hertz))
            self.set_phase(self._phase + hertz * count / SAMPLING_RATE)
            self._samples, samples = self._samples + count, samples - count
        return self._gain * np.concatenate(parts)


class Stimulated:
    """A preparation whose stimulator, at each change of rate, `keeps` its phase, `restarts` its timer or `fires`."""

    def __init__(self, preparation: OwnSlice | HazardSlice, kind: str) -> None:
        self._preparation, self._kind, self._hertz = preparation, kind, None

    @property
    def pulses(self) -> int:
        return self._preparation.pulses

    @property
    def seizures(self) -> Floats:
        return self._preparation.seizures

    def advance(self, samples: int, hertz: float) -> Floats:
        if self._kind != "keeps" and self._hertz not in (None, hertz):
            self._preparation.set_phase(float(self._kind == "fires" and hertz > 0))
        self._hertz = hertz
        return self._preparation.advance(samples, hertz)
