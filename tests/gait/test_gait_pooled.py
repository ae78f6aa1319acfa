"""The stochastic network, its likelihood and its fit, against known truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from scipy.special import gamma

from titra import DataWarning, gait
from titra.gait.anatomy import PATHWAY, SIGNS, STRIATUM, downstream
from titra.gait.baselines import arfima, fit_arfima
from titra.gait.features import autocorrelation, spectrum, variation
from titra.gait.pooled.fitting import fit_model
from titra.gait.pooled.held_out import forecasts
from titra.gait.pooled.network import FEEDBACK, READOUT, Network
from titra.gait.pooled.simulation import simulate
from titra.gait.roles import Role
from titra.gait.treatments import levodopa_effect
from titra.gait.walks.walk import Walk

NETWORK = Network(FEEDBACK, 0.001 * np.sqrt(1 - FEEDBACK**2), np.repeat([0.7, 1.0], PATHWAY))
EACH = 12


def walks_at(dopamine, noise, length, seed=0, stimulation=0):
    pace, random = np.full(len(dopamine), 1.1), np.random.default_rng(seed)
    return simulate(NETWORK, pace, lambda _: dopamine[None], noise, stimulation, length, random)


def roles_of(walks):
    named = [Walk(str(at), "control" if at < EACH else "park", Path(), walk) for at, walk in enumerate(walks)]
    return [Role("healthy", tuple(named[:EACH])), Role("patients", tuple(named[EACH:]))]


@pytest.fixture(scope="module")
def truth():
    random = np.random.default_rng(0)
    return np.repeat([1, 0.5], EACH) * random.lognormal(0, 0.25, 2 * EACH), random.lognormal(0, 0.35, 2 * EACH)


@pytest.fixture(scope="module")
def model(truth):
    return fit_model(roles_of(walks_at(*truth, 250)), {})


class TestNetwork:
    def test_it_has_the_papers_signs_and_stimulation_acts_on_the_indirect_pathway_alone(self):
        weights = NETWORK.weights(stimulation=0.25)
        assert all((sign * getattr(weights, name) >= 0).all() for name, sign in SIGNS.items())
        slopes = downstream(weights, 1e-4 * np.eye(STRIATUM)) / 1e-4
        assert slopes == pytest.approx(np.repeat([-READOUT, 0.75 * READOUT], PATHWAY), rel=1e-5)

    @pytest.mark.parametrize("dopamine", [1, 0.1])
    def test_the_spectrum_of_the_likelihood_is_that_of_the_simulated_network(self, dopamine):
        found = (spectrum(np.log(walks_at(np.full(64, dopamine), np.full(64, 1.3), 2_000))) ** 2).mean(axis=0)
        expected = NETWORK.spectrum(np.array(dopamine), np.array(1.3), np.fft.rfftfreq(2_000)[1:])
        assert (found / expected).reshape(10, -1).mean(axis=1) == pytest.approx(1, abs=0.07)

    @given(st.integers(2, 60), st.floats(0.1, 3), st.floats(0.2, 4))
    def test_the_variances_are_those_of_the_covariance_matrix(self, length, dopamine, noise):
        units = (READOUT * NETWORK.inputs(np.array(dopamine), np.array(noise))) ** 2 / (1 - FEEDBACK**2)
        covariance = toeplitz(units @ FEEDBACK[:, None] ** np.arange(length))
        expected = covariance[0, 0] - covariance.mean(), covariance.mean()
        assert NETWORK.variances(np.array(dopamine), np.array(noise), length) == pytest.approx(expected)

    def test_walks_start_stationary(self):
        logs = np.log(walks_at(np.ones(4_000), np.ones(4_000), 1, stimulation=1))
        assert logs.var() == pytest.approx(PATHWAY * (READOUT * 0.001) ** 2, rel=0.08)


class TestFit:
    def test_it_recovers_dopamine_with_honest_intervals(self, truth, model):
        table, dopamine = model.to_frame(), truth[0] / np.exp(np.log(truth[0][:EACH]).mean())
        assert np.corrcoef(table.dopamine, dopamine)[0, 1] > 0.95
        assert np.corrcoef(table.noise, truth[1])[0, 1] > 0.6
        assert ((table.dopamine_low < dopamine) & (dopamine < table.dopamine_high)).mean() >= 0.75
        sampling = np.sqrt(NETWORK.variances(*truth, 250)[1])
        assert np.median(np.log(table.pace_high / table.pace) / sampling) == pytest.approx(1.645, rel=0.2)

    def test_it_assumes_no_loss_in_the_patients(self, truth):
        swapped = fit_model(roles_of(walks_at(*truth, 250)[::-1]), {})
        assert np.exp(swapped.population.dopamine[1, 0]) > 1.5

    def test_it_finds_drift_in_the_group_that_has_it(self, truth):
        change = np.append(np.ones(EACH), np.resize([0.6, 1 / 0.6], EACH))
        parts = walks_at(*truth, 125), walks_at(truth[0] * change, truth[1], 125, seed=1)
        steady, drifting = fit_model(roles_of(np.hstack(parts)), {}).population.drift[:, 0]
        assert steady < 0.12 < 0.35 < drifting

    def test_a_longer_walk_gets_a_narrower_interval_about_the_same_level(self, model):
        walk, fitted = model.simulate("20", 10_000), model.subjects["20"].estimates[1]
        short, long = (model.walker(walk[:length], None).parameters() for length in (100, 10_000))
        assert long["dopamine"] == pytest.approx(fitted, rel=0.03)
        assert long["dopamine_high"] - long["dopamine_low"] < (short["dopamine_high"] - short["dopamine_low"]) / 5

    def test_nothing_in_the_second_halves_reaches_a_forecast(self, truth):
        # Bounded, so that both lose no stride and are foretold at one length.
        tails = np.random.default_rng(0).uniform(-1, 1, (2, 2 * EACH, 60))
        first = walks_at(*truth, 60)
        one, other = (
            forecasts(roles_of(np.hstack([first, tail])), 0) for tail in (1.1 + tails[0] / 99, 2 + tails[1] / 3)
        )
        for subject, found in one.items():
            assert found.observed[0] != other[subject].observed[0]
            np.testing.assert_equal(found[1:], other[subject][1:])

    def test_a_new_walker_changes_no_other_and_an_unlike_one_is_named(self, model):
        walks = [Walk("new", None, Path(), model.simulate("3", seed=9))]
        table = model.fit(gait.Cohort("", "left", walks, ())).to_frame()
        assert table.iloc[:-1].equals(model.to_frame())
        assert table.dopamine.iloc[-1] == pytest.approx(table.dopamine[3], rel=0.2)
        with pytest.warns(DataWarning, match="no walk like that of 'new'"):
            model.fit(gait.Cohort("", "left", [replace(walks[0], usable=1 + walks[0].usable / 99)], ()))
        with pytest.warns(DataWarning, match="already has '3'"):
            model.fit(gait.Cohort("", "left", [replace(walks[0], subject="3")], ()))


class TestTreatments:
    @settings(max_examples=25)
    @given(st.integers(0, 2 * EACH - 1), st.floats(0.3, 3), st.integers(0, 99), st.booleans())
    def test_less_dopamine_always_raises_the_cv(self, model, subject, factor, seed, uncertainty):
        less, more = (
            model.simulate(str(subject), dopamine=by, seed=seed, uncertainty=uncertainty)
            for by in (0.9 * factor, factor)
        )
        assert variation(less) > variation(more)

    def test_levodopa_peaks_at_45_minutes_and_then_halves_in_90(self):
        effect = levodopa_effect(100, np.arange(800.0))
        concentration = np.sqrt(effect / (1 - effect))
        assert (effect[0], effect.argmax(), effect.max()) == (0, 45, 0.5)
        assert concentration[690] / concentration[600] == pytest.approx(0.5)
        assert levodopa_effect(200, 45.0) == pytest.approx(0.8)

    def test_a_dose_sets_in_and_wears_off_within_one_long_walk(self, model):
        plain, dosed = (model.simulate("20", 20_000, levodopa=dose, minutes=0).reshape(100, -1) for dose in (0, 100))
        course = model.levodopa_response("20")
        expected = np.interp((np.arange(100) + 0.5) * 200 * 1.1 / 60, course.minutes, course.cv / course.cv[0])
        assert variation(dosed) / variation(plain) == pytest.approx(expected, abs=0.03)
        assert expected.min() < 0.85 < 0.98 < expected[-1]

    def test_the_expected_cv_is_the_simulated_one_and_stimulation_damps_quick_changes(self, model):
        plain, blocked = (
            np.array([model.simulate("20", stimulation=by, seed=at) for at in range(60)]) for by in (0, 0.6)
        )
        expected = model.expected_cv(model.subjects["20"], None, 0.6)
        assert np.sqrt(np.mean(variation(blocked) ** 2)) == pytest.approx(expected, rel=0.06)
        assert (autocorrelation(blocked) > autocorrelation(plain)).all()

    def test_no_dopamine_still_gives_a_walk_with_a_warning(self, model):
        with pytest.warns(DataWarning, match="does not hold below"):
            assert model.simulate("20", dopamine=0).min() > 0

    def test_a_seed_fixes_the_walk_and_a_longer_one_begins_with_it(self, model):
        assert np.array_equal(model.simulate("3", 5_000, seed=4)[:300], model.simulate("3", 300, seed=4))
        assert not np.allclose(model.simulate("3", seed=4), model.simulate("3", seed=5))


class TestArfima:
    def test_it_finds_a_known_process(self):
        lags = np.arange(1, 4_000)
        weights = np.append(1, np.cumprod((lags - 1 + 0.3) / lags))
        series = lfilter(weights, [1, -0.4], np.random.default_rng(0).normal(0, 2, 12_000))[4_000:]
        assert fit_arfima(series, 1) == pytest.approx((0.3, 0.4, 4), rel=0.15)

    def test_its_series_have_the_textbook_variance_and_correlation(self):
        random = np.random.default_rng(0)
        walk = lfilter([1], [1, -0.2], random.standard_normal(500))
        fraction, _, variance = fit_arfima(walk, 0)
        series = arfima(walk, 500, 400, random, order=0) - walk.mean()
        assert series.var() == pytest.approx(variance * gamma(1 - 2 * fraction) / gamma(1 - fraction) ** 2, rel=0.02)
        assert np.mean(series[:, 1:] * series[:, :-1]) / series.var() == pytest.approx(
            fraction / (1 - fraction), abs=0.015
        )
