"""The 114 features of a frame. Files and live streams go through the same `FeatureStream`."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from titra.arrays import Floats, Integers
from titra.epilepsy.signals import windows
from titra.errors import RecordingError, SettingError

_DEFAULT_WINDOW = 13.1
# For each window, longest first: the edges of its bands in Hz. A shorter frame moves them up in proportion.
_EDGES = [
    np.linspace(low, high, bands + 1)
    for low, high, bands in ((0.04, 2, 19), (2, 6, 20), (6, 16, 20), (16, 50, 20), (50, 250, 20))
]
NAMES = (
    *(f"{statistic}_{window}" for statistic in ("mean", "range", "energy") for window in range(1, 6)),
    *(f"band_{band:02}" for band in range(1, 100)),
)
# The features that mean the same at any sampling rate from twice their highest band: all but the last window's bands.
PORTABLE = NAMES[: -len(_EDGES[-1]) + 1]

# The gain and the offset follow this many frames, five minutes by default.
_MEMORY = 184
_FRAMES_AT_ONCE, _SAMPLES_AT_ONCE = 128, 1 << 18
_FAINTEST = 1e-6
_LEAST_SAMPLES, _MOST_SAMPLES = 256, 10_000_000


class Fault(IntEnum):
    NONE = 0
    MISSING = 1
    FLAT = 2
    FAINT = 3
    SATURATED = 4


@dataclass(frozen=True, kw_only=True)
class Framing:
    """How a signal is cut into frames.

    Attributes
    ----------
    window : float
        A frame's length in seconds.
    step : float
        The seconds from one frame to the next.
    """

    window: float = _DEFAULT_WINDOW
    step: float = 1.63

    def __post_init__(self) -> None:
        if not 0 < self.step <= self.window < np.inf:
            raise SettingError(f"The step must be above 0 s and at most the window, not {self.step} of {self.window}.")

    @property
    def least_rate(self) -> float:
        """The lowest sampling rate that holds every portable band."""
        return float(2 * _EDGES[-1][0] * _DEFAULT_WINDOW / self.window)


class Frames(NamedTuple):
    """Frame i holds the samples before number `end[i]`. A missing or flat frame's features are NaN."""

    end: Integers
    features: Floats
    fault: Integers


def as_samples(samples: ArrayLike) -> Floats:
    values = np.asarray(samples)
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise RecordingError(f"Push a 1-D array of one channel's numbers, not {values.dtype} of {values.shape}.")
    return values


class _Spectrum:
    """The power in one window's bands. The window is first averaged down to what its highest band needs."""

    def __init__(self, length: int, edges: Floats, sampling_rate: float) -> None:
        self.group = max(1, int(sampling_rate / (8 * edges[-1])), length // 2048)
        points = length // self.group
        taper = np.hanning(points + 2)[1:-1]
        self.size = 1 << (points - 1).bit_length()
        # Scaled so that a band holds its part of the window's variance.
        self.taper = taper * np.sqrt(2 / (self.size * np.sum(taper**2)))
        self.bins = np.searchsorted(np.fft.rfftfreq(self.size, self.group / sampling_rate), edges)

    def __call__(self, signal: Floats, ends: Integers, means: Floats) -> Floats:
        padded = windows.tapered(signal, ends, means, self.group, self.taper, self.size)
        return windows.band_powers(np.fft.rfft(padded), self.bins)


class FeatureStream:
    """Samples in, in chunks of any size, and the frames that they complete out.

    Features are in units of the background noise, as logarithms, so that a slice's gain and offset drop out.

    Parameters
    ----------
    sampling_rate : float
        In Hz.
    framing : Framing, optional
    raw : bool
        Give plain means, ranges, variances and band powers in the signal's own units.

    Examples
    --------
    >>> import numpy as np
    >>> from titra.epilepsy import FeatureStream
    >>> FeatureStream(100).push(np.random.default_rng(0).normal(size=1_500)).features.shape
    (2, 114)
    """

    def __init__(self, sampling_rate: float, framing: Framing | None = None, *, raw: bool = False) -> None:
        framing = framing or Framing()
        if not _LEAST_SAMPLES <= framing.window * sampling_rate <= _MOST_SAMPLES:
            raise SettingError(
                f"A window of {framing.window:g} s at {sampling_rate:g} Hz must hold {_LEAST_SAMPLES} to "
                f"{_MOST_SAMPLES:,} samples. Check the sampling rate, or choose another window."
            )
        self.step, self._raw = max(1, round(framing.step * sampling_rate)), raw
        self.lengths = np.round(framing.window * sampling_rate / 2 ** np.arange(5)).astype(np.int64)
        self._spectra = [
            _Spectrum(int(length), edges * _DEFAULT_WINDOW / framing.window, sampling_rate)
            for length, edges in zip(self.lengths, _EDGES, strict=True)
        ]
        # The buffer begins at sample `_start`, the first of the next frame, and is small enough to stay in cache.
        self._buffer = np.empty(self.lengths[0] + min(_FRAMES_AT_ONCE * self.step, _SAMPLES_AT_ONCE))
        self._start = self._filled = 0
        self._history, self._sound = np.empty((4, _MEMORY)), 0

    def push(self, samples: ArrayLike) -> Frames:
        """Take new samples.

        Parameters
        ----------
        samples : array_like
            One channel's, with NaN for lost ones.

        Returns
        -------
        Frames
            The `end`, `features` and `fault` of each frame that they complete.
        """
        values, window = as_samples(samples), int(self.lengths[0])
        ends = np.arange(self._start + window, self._start + self._filled + len(values) + 1, self.step)
        features = np.full((len(ends), len(NAMES)), np.nan, np.float64 if self._raw else np.float32)
        fault, done = np.full(len(ends), Fault.MISSING.value, np.int8), 0
        while len(values):
            room = len(self._buffer) - self._filled
            part, values = values[:room], values[room:]
            self._buffer[self._filled : self._filled + len(part)] = part
            self._filled += len(part)
            if self._filled >= window:
                signal, places = self._buffer[: self._filled], np.arange(window, self._filled + 1, self.step)
                holes = (~np.isfinite(signal)).nonzero()[0]
                whole = (holes.searchsorted(places) == holes.searchsorted(places - window)).nonzero()[0]
                features[done + whole], fault[done + whole] = self._measure(signal, places[whole])
                done, used = done + len(places), len(places) * self.step
                self._start, self._filled = self._start + used, self._filled - used
                self._buffer[: self._filled] = signal[used:]
        return Frames(ends, features, fault)

    def _measure(self, signal: Floats, ends: Integers) -> tuple[Floats, Integers]:
        statistics, checks = windows.describe(signal, ends, self.lengths)
        mean, spread, energy = statistics.transpose(1, 0, 2)
        bands = np.concatenate([each(signal, ends, mean[:, at].copy()) for at, each in enumerate(self._spectra)], 1)
        flat, saturated = checks[:, windows.FLAT_BLOCKS] >= 1 / 16, checks[:, windows.AT_RAILS] >= 0.05
        background, faint, self._sound = windows.follow(
            self._history, self._sound, statistics, checks, flat | saturated
        )
        offset, noise = background[:, :1], background[:, 1:]
        if self._raw:
            features = np.hstack([mean, spread, energy, bands])
        else:
            sizes = np.concatenate([spread / noise, energy / noise**2, bands / noise**2], 1)
            features = np.concatenate([np.arcsinh((mean - offset) / noise), np.log10(sizes + _FAINTEST)], 1)
        features[flat] = np.nan
        fault = np.zeros(len(ends), np.int8)
        fault[faint], fault[saturated], fault[flat] = Fault.FAINT.value, Fault.SATURATED.value, Fault.FLAT.value
        return features, fault
