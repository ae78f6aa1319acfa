"""The features of a walk. Each function works along the last axis, so it serves one walk or a population."""

from typing import Any

import numpy as np

from titra.arrays import Floats

BANDS = 5
SEARCHED = ("mean", "variance", "petrosian", *(f"band_{band + 1}" for band in range(BANDS)))
UNSEEN = ("dfa_exponent", "autocorrelation")
NAMES = SEARCHED + UNSEEN


def searched_features(strides: Floats) -> Floats:
    """The paper's eight."""
    strides = np.asarray(strides, np.float64)
    bands = [band.mean(axis=-1) for band in np.array_split(spectrum(strides), BANDS, axis=-1)]
    return np.stack([strides.mean(axis=-1), strides.var(axis=-1), petrosian(strides), *bands], axis=-1)


def all_features(strides: Floats) -> Floats:
    """The paper's eight, then the two that the search never sees."""
    strides = np.asarray(strides, np.float64)
    unseen = np.stack([dfa_exponent(strides), autocorrelation(strides)], axis=-1)
    return np.concatenate([searched_features(strides), unseen], axis=-1)


def named(features: Floats) -> dict[str, Any]:
    return dict(zip(NAMES, features, strict=True))


def variation(strides: Floats) -> Floats:
    """The coefficient of variation, or CV."""
    return strides.std(axis=-1, ddof=1) / strides.mean(axis=-1)


def spectrum(strides: Floats) -> Floats:
    """|FFT| / sqrt(N) at 1/N, 2/N, ... cycles a stride. Leaving out zero is the same as centring."""
    return np.abs(np.fft.rfft(strides)[..., 1:]) / np.sqrt(strides.shape[-1])


def petrosian(strides: Floats) -> Floats:
    """Petrosian's (1995) dimension, from how often "longer than the last stride" changes."""
    length, longer = strides.shape[-1], np.diff(strides) > 0
    changes = np.count_nonzero(np.diff(longer), axis=-1)
    return np.log(length) / (np.log(length) + np.log(length / (length + 0.4 * changes)))


def autocorrelation(strides: Floats) -> Floats:
    """At a lag of one stride. NaN for a constant walk."""
    centred = _centred(strides)
    with np.errstate(invalid="ignore"):
        return np.vecdot(centred[..., 1:], centred[..., :-1]) / np.vecdot(centred, centred)


def dfa_exponent(strides: Floats) -> Floats:
    """The slope of log fluctuation on log box size, with a line removed from each box. NaN for a constant walk.

    It is about 0.5 for independent strides and 1 for 1/f noise. Boxes run from 4 strides to a quarter of the walk.
    """
    profile, length = np.cumsum(_centred(strides), axis=-1), strides.shape[-1]
    sizes = np.unique(np.geomspace(4, length // 4, 12).round().astype(int))
    squares = []
    for size in sizes:
        boxes = _centred(profile[..., : length - length % size].reshape(*profile.shape[:-1], -1, size))
        time = _centred(np.arange(size, dtype=float))
        squares.append(((boxes - _slope(time, boxes)[..., None] * time) ** 2).mean(axis=(-2, -1)))
    with np.errstate(divide="ignore", invalid="ignore"):
        return _slope(_centred(np.log(sizes)), np.log(np.stack(squares, axis=-1)) / 2)


def _centred(values: Floats) -> Floats:
    return values - values.mean(axis=-1, keepdims=True)


def _slope(centred_x: Floats, y: Floats) -> Floats:
    return np.vecdot(y, centred_x) / np.vecdot(centred_x, centred_x)
