from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from titra import SettingError
from titra.epilepsy import FeatureStream, Framing, Slice, Tissue
from titra.epilepsy.signals.features import NAMES, Fault
from titra.epilepsy.signals.logs import recent_stimulation

SIGNAL = Slice(Tissue(sampling_rate=250)).advance(250 * 60, 0.2)


def raw(signal, rate):
    return dict(zip(NAMES, FeatureStream(rate, raw=True).push(signal).features.T, strict=True))


def test_there_are_114_features_of_frames_that_overlap():
    frames = FeatureStream(250).push(SIGNAL)
    assert frames.features.shape == (29, 114)
    assert frames.end[:2].tolist() == [3275, 3275 + 408]
    assert np.isfinite(frames.features).all()


def test_mean_range_and_energy_are_those_of_each_window():
    found = raw(SIGNAL, 250)
    for window, length in enumerate([3275, 1638, 819, 409, 205], 1):
        samples = SIGNAL[3275 + 408 - length : 3275 + 408]
        expected = samples.mean(), np.ptp(samples), samples.var()
        assert [found[f"{name}_{window}"][1] for name in ("mean", "range", "energy")] == pytest.approx(expected)


@pytest.mark.parametrize("rate", [256, 1000, 5000, 20_000, 333.3])
@pytest.mark.parametrize(("hertz", "band"), [(1.02, 10), (4.1, 30), (11.25, 50), (33.85, 70), (95, 84)])
def test_a_sine_puts_its_variance_in_its_band_at_any_sampling_rate(rate, hertz, band):
    found = raw(3 * np.sin(2 * np.pi * hertz * np.arange(14 * rate) / rate) + 100, rate)
    powers = np.array([found[f"band_{number:02}"][0] for number in range(1, 100)])
    assert powers.argmax() + 1 == band
    assert powers[band - 3 : band + 2].sum() == pytest.approx(4.5, rel=0.03)


def test_full_scale_int16_has_the_right_energy():
    square = np.tile(np.array([32767, -32768], np.int16), 2000)
    assert raw(square, 250)["energy_1"][0] == pytest.approx(32767.5**2, rel=1e-6)
    assert raw(square, 250)["range_1"][0] == 65535


@given(st.lists(st.integers(0, len(SIGNAL)), max_size=30), st.booleans())
def test_any_chunks_give_the_same_frames(cuts, hole):
    signal = np.where(hole & (np.arange(len(SIGNAL)) == 5000), np.nan, SIGNAL)
    stream = FeatureStream(250)
    parts = [stream.push(signal[start:stop]) for start, stop in pairwise([0, *sorted(cuts), None])]
    for whole, pieces in zip(FeatureStream(250).push(signal), zip(*parts, strict=True), strict=True):
        np.testing.assert_array_equal(whole, np.concatenate(pieces))


def test_one_sample_at_a_time_from_a_reused_buffer():
    stream, buffer, found = FeatureStream(250), np.empty(1), []
    for buffer[0] in SIGNAL[:4100]:
        found += list(stream.push(buffer).features)
    np.testing.assert_array_equal(found, FeatureStream(250).push(SIGNAL[:4100]).features)


@given(st.integers(3275, len(SIGNAL) - 1))
def test_a_later_seizure_never_changes_a_frame(onset):
    changed = SIGNAL + 50 * (np.arange(len(SIGNAL)) >= onset) * np.sin(np.arange(len(SIGNAL)))
    before, after = (FeatureStream(250).push(signal) for signal in (SIGNAL, changed))
    np.testing.assert_array_equal(before.features[before.end <= onset], after.features[after.end <= onset])


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1e4, 0), (3, 500)])
def test_gain_and_offset_drop_out(gain, offset):
    scaled = FeatureStream(250).push(gain * SIGNAL + offset).features
    np.testing.assert_allclose(scaled, FeatureStream(250).push(SIGNAL).features, atol=1e-4)


def test_the_noise_level_is_not_taken_from_an_opening_seizure():
    noise = np.random.default_rng(0).standard_normal(250 * 90)
    frames = FeatureStream(250).push(noise * np.where(np.arange(len(noise)) < 250 * 30, 100, 1))
    assert (frames.fault == Fault.NONE).all()
    assert frames.features[-1, NAMES.index("energy_1")] == pytest.approx(0, abs=0.2)


def test_the_offset_is_the_median_of_the_last_184_frames():
    signal, framing = np.random.default_rng(0).standard_normal(30_000).cumsum(), Framing(window=3, step=0.5)
    means = FeatureStream(100, framing, raw=True).push(signal).features[:, 0]
    medians = pd.Series(means).rolling(184, min_periods=1).quantile(0.5, "higher")
    np.testing.assert_array_equal(
        np.sign(FeatureStream(100, framing).push(signal).features[:, 0]), np.sign(means - medians)
    )


def test_recent_stimulation_is_a_mean_over_the_last_frames():
    assert recent_stimulation(np.array([1.0, 0, 0]))[-1].tolist() == [0, 6 / 8, 30 / 32]


@pytest.mark.parametrize("make", [lambda: Framing(step=0), lambda: Framing(window=1), lambda: FeatureStream(5)])
def test_impossible_frames_are_refused(make):
    with pytest.raises(SettingError):
        make()
