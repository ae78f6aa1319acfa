"""Time series with no anatomy, fitted to one walk. Each gives `count` rows of `length` strides."""

import numpy as np

from titra.arrays import Floats
from titra.gait.features import autocorrelation, spectrum

_FRACTIONS, _COEFFICIENTS = np.linspace(-0.49, 0.49, 99), np.linspace(-0.95, 0.95, 39)
# A series is cut from a periodic one this many times as long, so that it keeps its slowest changes.
_PERIODS = 4


def autoregressive(strides: Floats, length: int, count: int, random: np.random.Generator) -> Floats:
    """Stationary AR(1) series with the walk's mean, variance and lag-1 autocorrelation."""
    memory, series = autocorrelation(strides), random.standard_normal((length, count))
    for step in range(1, length):
        series[step] = memory * series[step - 1] + np.sqrt(1 - memory**2) * series[step]
    return strides.mean() + strides.std() * series.T


def arfima(strides: Floats, length: int, count: int, random: np.random.Generator, *, order: int) -> Floats:
    """Long-memory series, ARFIMA(`order`, d, 0), with the walk's mean."""
    fraction, coefficient, variance = fit_arfima(strides, order)
    period = _PERIODS * length
    power = variance * np.prod(_factors(fraction, coefficient, np.fft.rfftfreq(period)[1:]), axis=0)
    white = np.fft.rfft(random.standard_normal((count, period)))
    return strides.mean() + np.fft.irfft(white * np.sqrt(np.append(0, power)), period)[:, :length]


def fit_arfima(strides: Floats, order: int) -> tuple[float, float, float]:
    """Whittle's estimates of d, the AR coefficient (0 at `order` 0) and the innovations' variance."""
    periodogram, coefficients = spectrum(strides) ** 2, _COEFFICIENTS if order else np.zeros(1)
    frequencies = np.fft.rfftfreq(len(strides))[1:]
    long, short = _factors(_FRACTIONS[:, None], coefficients[:, None], frequencies)
    variances = (periodogram / long) @ (1 / short.T) / len(frequencies)
    deviances = np.log(variances) + np.log(long).mean(axis=1)[:, None] + np.log(short).mean(axis=1)
    row, column = np.unravel_index(deviances.argmin(), deviances.shape)
    return float(_FRACTIONS[row]), float(coefficients[column]), float(variances[row, column])


def _factors(fraction: Floats | float, coefficient: Floats | float, frequencies: Floats) -> tuple[Floats, Floats]:
    """Of the spectrum: |1 - z|^(-2 d) and |1 - a z|^(-2), at z = exp(2 pi i f)."""
    turn = np.exp(2j * np.pi * frequencies)
    return np.abs(1 - turn) ** (-2 * fraction), np.abs(1 - coefficient * turn) ** -2.0
