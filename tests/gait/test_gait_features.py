import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from walks import force, plain_strides, strides

from titra.gait.baselines import autoregressive
from titra.gait.features import all_features, autocorrelation, dfa_exponent, named, petrosian
from titra.gait.walks.heel_strikes import heel_strikes
from titra.gait.walks.walk import without_outliers

seeds = st.integers(0, 10_000)


def test_petrosian_by_hand():
    # Longer than the last: yes, no (a tie), no, yes, yes. Two changes.
    assert petrosian(np.array([1, 2, 2, 1, 3, 4.0])) == pytest.approx(np.log(6) / np.log(6 * 6 / 6.8))
    assert petrosian(np.arange(50.0)) == 1


@pytest.mark.parametrize(("cycles", "band"), [(1, 1), (10, 1), (11, 2), (25, 3), (40, 4), (49, 5)])
def test_a_tone_falls_in_its_own_band(cycles, band):
    found = named(all_features(1.1 + 0.04 * np.cos(2 * np.pi * cycles * np.arange(100) / 100)))
    # One of the band's ten frequencies has |FFT| = 0.04 * 100 / 2.
    expected = {f"band_{it}": (it == band) * 2 / np.sqrt(100) / 10 for it in range(1, 6)}
    expected |= {"mean": 1.1, "variance": 0.04**2 / 2}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-12)


def test_autocorrelation_by_hand():
    assert autocorrelation(np.array([1, 2, 3, 4.0])) == pytest.approx((0.75 - 0.25 + 0.75) / 5)


def test_dfa_knows_white_noise_from_a_random_walk():
    white = np.random.default_rng(0).standard_normal((40, 4_000))
    assert dfa_exponent(white).mean() == pytest.approx(0.5, abs=0.03)
    assert dfa_exponent(white.cumsum(axis=1)).mean() == pytest.approx(1.5, abs=0.05)


def test_a_constant_walk_has_no_correlation_and_raises_no_warning():
    assert np.isnan(all_features(np.ones(64))[-2:]).all()


@given(seeds, st.sampled_from([0.5, 2, 8]), st.floats(0, 3))
def test_features_follow_a_change_of_units(seed, factor, shift):
    walk = strides(seed)
    expected = all_features(walk) * factor ** np.array([1, 2, 0, 1, 1, 1, 1, 1, 0, 0]) + shift * np.eye(10)[0]
    assert all_features(factor * walk + shift) == pytest.approx(expected, abs=1e-9)


def test_a_population_has_the_features_of_its_members():
    walks = np.array([plain_strides(seed, 131) for seed in range(3)])
    assert all_features(walks) == pytest.approx(np.array([all_features(walk) for walk in walks]))


def test_the_autoregressive_control_has_the_walks_moments():
    walk = without_outliers(strides())
    series = autoregressive(walk, len(walk), 4_000, np.random.default_rng(0)) - walk.mean()
    assert series.mean() == pytest.approx(0, abs=3e-4)
    assert series[:, [0, -1]].var(axis=0) == pytest.approx(walk.var(), rel=0.07)
    assert (series[:, 1:] * series[:, :-1]).mean() / walk.var() == pytest.approx(autocorrelation(walk), abs=0.01)


def test_a_long_pause_does_not_hide_the_turns():
    walk = plain_strides(length=200)
    assert np.array_equal(without_outliers(np.insert(walk, [20, 90, 150], [55, 1.8, 1.7])), walk)


@given(seeds, st.sampled_from([100, 300, 1000]), st.floats(0.01, 900), st.floats(-50, 50))
def test_heel_strikes_are_found_at_any_rate_gain_and_offset(seed, hertz, gain, offset):
    strikes = plain_strides(seed, 25).cumsum()
    noise = np.random.default_rng(seed).normal(0, 0.002, 30 * hertz)
    found = heel_strikes(offset + gain * (force(strikes, hertz, 30) + noise), hertz)
    assert found == pytest.approx(strikes, abs=0.015)
    assert np.diff(found) == pytest.approx(np.diff(strikes), abs=0.01)


def test_heel_strikes_survive_drift_invalid_samples_and_a_bounce():
    strikes = plain_strides(length=200).cumsum()
    signal = force(strikes, 300, 222)
    bounce = int((strikes[7] + 0.2) * 300)
    signal[bounce : bounce + 9] = 0
    signal += np.linspace(0, 0.5, len(signal))
    signal[::97] = np.nan
    assert heel_strikes(signal, 300) == pytest.approx(strikes, abs=0.01)


@pytest.mark.parametrize("signal", [np.zeros(900), np.full(900, np.nan), np.empty(0), np.linspace(1, 0, 900)])
def test_a_dead_sensor_has_no_strikes(signal):
    assert len(heel_strikes(signal, 300)) == 0
