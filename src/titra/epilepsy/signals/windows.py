"""The passes over one frame's samples, as Numba kernels."""

import numpy as np

from titra.arrays import Array, Flags, Floats, Integers
from titra.forest.compiling import kernel

# A frame is cut into this many blocks, about 0.1 s each by default, to find its quiet moments.
BLOCKS = 128
MEAN, RANGE, ENERGY = range(3)
QUIET, FLAT_BLOCKS, AT_RAILS = range(3)

# Sums may be reordered for vector instructions, but NaN must still spread.
_kernel = kernel(fastmath={"reassoc", "nsz"})


@kernel(fastmath=True)
def _extremes(x: Floats) -> tuple[float, float]:
    low = high = x[0]
    for at in range(len(x)):
        low, high = min(low, x[at]), max(high, x[at])
    return low, high


@_kernel
def _moments(x: Floats) -> tuple[float, float]:
    """The mean and the variance. Centring on the first sample keeps a large offset from swamping them."""
    origin, total, squares = np.float64(x[0]), 0.0, 0.0
    for at in range(len(x)):
        value = x[at] - origin
        total += value
        squares += value * value
    return origin + total / len(x), max(squares / len(x) - (total / len(x)) ** 2, 0.0)


@_kernel
def _count_rails(x: Floats, low: float, high: float) -> int:
    count = 0
    for at in range(len(x)):
        count += (x[at] == low) | (x[at] == high)
    return count


@_kernel
def describe(signal: Floats, ends: Integers, lengths: Integers) -> tuple[Floats, Floats]:
    """For frames of finite samples: [frame, statistic, window], and [frame, check] on the signal's health."""
    statistics, checks = np.empty((len(ends), 3, len(lengths))), np.empty((len(ends), 3))
    spreads = np.empty(BLOCKS)
    for frame, end in enumerate(ends):
        whole = signal[end - lengths[0] : end]
        # From the newest samples back, so that each window adds only what the shorter ones lack.
        done, mean, variance, low, high = 0, 0.0, 0.0, whole[-1], whole[-1]
        for window in range(len(lengths) - 1, -1, -1):
            more = signal[end - lengths[window] : end - done]
            (its_mean, its_variance), (its_low, its_high) = _moments(more), _extremes(more)
            share, done = len(more) / lengths[window], lengths[window]
            variance = (1 - share) * (variance + share * (its_mean - mean) ** 2) + share * its_variance
            mean, low, high = mean + share * (its_mean - mean), min(low, its_low), max(high, its_high)
            statistics[frame, :, window] = mean, np.float64(high) - low, variance

        blocks, live, run, longest = min(BLOCKS, len(whole) // 4), 0, 0, 0
        for block in range(blocks):
            spreads[live] = _moments(whole[len(whole) * block // blocks : len(whole) * (block + 1) // blocks])[1]
            live, run = (live + 1, 0) if spreads[live] > 0 else (live, run + 1)
            longest = max(longest, run)
        quiet = np.sqrt(np.partition(spreads[:live], live // 4)[live // 4]) if live else 0.0
        checks[frame] = quiet, longest / blocks, _count_rails(whole, low, high) / len(whole)
    return statistics, checks


@kernel()
def _remember(ring: Floats, ordered: Floats, count: int, value: float) -> None:
    """Put `value` in place of the oldest, both in order of arrival and in order of size."""
    slot, last = count % len(ring), min(count, len(ring) - 1)
    at = last if count < len(ring) else int(np.searchsorted(ordered, ring[slot]))
    while at > 0 and ordered[at - 1] > value:
        ordered[at], at = ordered[at - 1], at - 1
    while at < last and ordered[at + 1] < value:
        ordered[at], at = ordered[at + 1], at + 1
    ring[slot] = ordered[at] = value


@kernel()
def follow(
    history: Floats, sound: int, statistics: Floats, checks: Floats, unsound: Flags
) -> tuple[Floats, Flags, int]:
    """Each frame's offset and noise level, from the last sound frames, which the four rows of `history` hold.

    The noise level is a low quantile, so that seizures and pacing do not move it. A frame far below it is faint:
    a lead that has come off still shows the converter's own noise. Returns those, and the new count of `sound`.
    """
    background, faint, memory = np.empty((len(unsound), 2)), np.zeros(len(unsound), np.bool_), history.shape[1]
    offsets, noises = history[2], history[3]
    for frame in range(len(unsound)):
        offset, noise = statistics[frame, MEAN, 0], checks[frame, QUIET] or 1.0
        if 3 * sound >= memory:
            faint[frame] = 30 * np.sqrt(statistics[frame, ENERGY, -1]) < noises[min(sound, memory) // 10]
        if not faint[frame] and not unsound[frame]:
            _remember(history[0], offsets, sound, offset)
            _remember(history[1], noises, sound, noise)
            sound += 1
        kept = min(sound, memory)
        background[frame] = (offsets[kept // 2], noises[kept // 10]) if kept else (offset, noise)
    return background, faint, sound


@_kernel
def tapered(signal: Floats, ends: Integers, means: Floats, group: int, taper: Floats, size: int) -> Floats:
    """Each frame's last samples as means of `group`, less the window's mean, times the taper, then zeros."""
    out = np.zeros((len(ends), size))
    for frame, end in enumerate(ends):
        window = signal[end - group * len(taper) : end]
        for point in range(len(taper)):
            total = 0.0
            for at in range(np.uintp(point * group), np.uintp((point + 1) * group)):
                total += window[at]
            out[frame, point] = (total / group - means[frame]) * taper[point]
    return out


@_kernel
def band_powers(spectra: Array, bins: Integers) -> Floats:
    """A band above half the sampling rate has no bins, and so no power."""
    powers = np.zeros((len(spectra), len(bins) - 1))
    for frame, spectrum in enumerate(spectra):
        for band in range(len(bins) - 1):
            for value in spectrum[bins[band] : bins[band + 1]]:
                powers[frame, band] += value.real**2 + value.imag**2
    return powers
