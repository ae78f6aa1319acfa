"""A simulated brain slice: the Epileptor-2 of Chizhov et al. (2018), as Girier et al. modified it for pacing.

The equations are theirs. The noise, the variation between slices and the field potential are titra's own.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from titra.arrays import Floats
from titra.errors import SettingError
from titra.forest.compiling import kernel

_STEPS_A_SECOND = 1_000
_DT = 1 / _STEPS_A_SECOND
# A pulse evokes a burst. Only one that outlasts this is a seizure.
_SEIZURE_STEPS = 2 * _STEPS_A_SECOND
_V, _X, _K, _NA, _PACER, _PULSES, _UP = range(7)


@kernel(fastmath=True)
def _integrate(state: Floats, bath: float, hertz: float, noise: Floats) -> tuple[Floats, Floats]:
    """Euler steps of 1 ms. Returns [step, (potential, firing, pulse)], and the steps that end a seizure."""
    v, x, k, na, pacer, pulses, up = state
    trace, ended = np.zeros((len(noise), 3)), np.zeros(len(noise))
    for at in range(len(noise)):
        pacer += hertz * _DT
        if pacer >= 1 - 1e-9:
            v, pacer, pulses, trace[at, 2] = v + 20, pacer - 1, pulses + 1, 1
        firing = 70 / (1 + np.exp(10 - v))
        pump = 0.2 / 1.75 / ((1 + np.exp(3.5 - k)) * (1 + np.exp((25 - na) / 3)))
        v += _DT / 0.002 * (13.3 * np.log(k / 3) + 0.3 * firing * x - v + 0.05 * (-15 - v) + noise[at])
        x += _DT * ((1 - x) / 2 - 0.01 * x * firing)
        k += _DT * ((bath - k) / 17.5 - 20 * pump + 0.02 * firing)
        na += _DT * ((10 - na) / 35 - 3 * pump + 0.03 * firing)
        if v <= 10 and up > _SEIZURE_STEPS:
            ended[at] = up
        up = up + 1 if v > 10 else 0
        trace[at, 0], trace[at, 1] = v, firing / 70
    state[:] = v, x, k, na, pacer, pulses, up
    return trace, ended


@kernel(fastmath=True)
def _field(filters: Floats, trace: Floats, noise: Floats, rhythm: float, artefact: float) -> Floats:
    """What an electrode sees, in mV: a negative shift, population spikes, background and the pulse's artefact."""
    baseline, phase, slow, fast, tail = filters
    field = np.empty(len(trace))
    for at in range(len(trace)):
        potential, firing, pulse = trace[at]
        baseline += _DT / 0.5 * (potential - baseline)
        phase += 2 * np.pi * _DT * rhythm * (0.5 + max(potential, 0) / 30) + 0.05 * noise[at, 0]
        slow += 0.004 * (noise[at, 1] - slow)
        fast += 0.1 * (noise[at, 2] - fast)
        tail = 0.8 * tail + pulse
        spikes = firing * (np.exp(3 * (np.cos(phase) - 1)) + 2 * fast / 10)
        field[at] = 0.02 * (baseline - potential) - 0.6 * spikes + 0.6 * slow + 0.08 * fast + artefact * tail
    filters[:] = baseline, phase % (2 * np.pi), slow, fast, tail
    return field


@dataclass(frozen=True, kw_only=True)
class Tissue:
    """How simulated slices vary.

    Attributes
    ----------
    bath : tuple of float
        The range of the bath's potassium, in mM.
    noise : float
        In the neurons' input, in mV at each step.
    sampling_rate : int
        In Hz.
    """

    bath: tuple[float, float] = (7.0, 10.0)
    noise: float = 0.5
    sampling_rate: int = 1_000

    def __post_init__(self) -> None:
        if not 3 <= self.bath[0] <= self.bath[1] <= 15 or not 0 <= self.noise <= 10:
            raise SettingError(f"The bath must lie in 3 to 15 mM and the noise in 0 to 10 mV, not {self}.")
        if self.sampling_rate not in range(100, 50_001):
            raise SettingError(f"The sampling rate must be whole and 100 to 50,000 Hz, not {self.sampling_rate}.")


class Preparation(Protocol):
    """Whatever can be paced and recorded, and knows its own seizures."""

    @property
    def pulses(self) -> int: ...

    @property
    def seizures(self) -> Floats: ...

    def advance(self, samples: int, hertz: float) -> Floats: ...


class Slice:
    """One simulated slice with its stimulator, which keeps its phase when the rate changes.

    Parameters
    ----------
    tissue : Tissue, optional
    seed : int or numpy.random.SeedSequence

    Examples
    --------
    >>> from titra.epilepsy import Slice, Tissue
    >>> preparation = Slice(Tissue(sampling_rate=100))
    >>> len(preparation.advance(1_000, 0.5)), preparation.pulses
    (1000, 5)
    """

    def __init__(self, tissue: Tissue | None = None, seed: int | np.random.SeedSequence = 0) -> None:
        self.tissue = tissue = tissue or Tissue()
        # Each source of noise has its own stream, so neither the chunks nor the pacing change what is drawn.
        draw, self._neurons, self._background, self._amplifier = np.random.default_rng(seed).spawn(4)
        self.bath, self.gain = draw.uniform(*tissue.bath), draw.lognormal(0, 0.5)
        self._rhythm, self._artefact, self._hum = draw.uniform([7, 0.5, 0], [13, 2, 0.01])
        self._state, self._filters = np.array([25, 0.7, 3, 10, 0, 0, 0]), np.zeros(5)
        self._steps, self._samples = 0, 0
        self._recent: Floats = np.zeros(1)
        self._seizures: list[tuple[float, float]] = []

    @property
    def time(self) -> float:
        return self._samples / self.tissue.sampling_rate

    @property
    def pulses(self) -> int:
        return int(self._state[_PULSES])

    @property
    def seizing(self) -> bool:
        return bool(self._state[_UP] > _SEIZURE_STEPS)

    @property
    def seizures(self) -> Floats:
        """[seizure, (start, stop)] in seconds, with one that is under way."""
        ongoing = [((self._steps - self._state[_UP]) * _DT, self.time)] if self.seizing else []
        return np.reshape(self._seizures + ongoing, (-1, 2))

    def _electrode(self, trace: Floats) -> Floats:
        noise = self._background.standard_normal(trace.shape)
        return _field(self._filters, trace, noise, self._rhythm, self._artefact)

    def advance(self, samples: int, hertz: float) -> Floats:
        """Pace the slice for a while.

        Parameters
        ----------
        samples : int
            How long.
        hertz : float
            The rate.

        Returns
        -------
        ndarray
            The field potential, in mV.
        """
        self._samples += samples
        steps = -(-self._samples * _STEPS_A_SECOND // self.tissue.sampling_rate) - self._steps
        trace, ended = _integrate(
            self._state, self.bath, float(hertz), self.tissue.noise * self._neurons.standard_normal(steps)
        )
        self._seizures += [
            ((self._steps + at - ended[at]) * _DT, (self._steps + at) * _DT) for at in ended.nonzero()[0]
        ]
        self._steps += steps
        return self._record(trace, samples)

    def _record(self, trace: Floats, samples: int) -> Floats:
        """The last `samples`, from the steps that they span."""
        rate, numbers = self.tissue.sampling_rate, np.arange(self._samples - samples + 1, self._samples + 1)
        field = np.concatenate([self._recent, self._electrode(trace)])
        self._recent = field[-2:]
        clean = np.interp(numbers * _STEPS_A_SECOND / rate, np.arange(1 - len(field), 1) + self._steps, field)
        mains = self._hum * np.sin(2 * np.pi * 50 / rate * numbers)
        return self.gain * (clean + mains + 0.008 * self._amplifier.standard_normal(samples))
