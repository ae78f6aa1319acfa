"""Estimates and learners on steps of one second, where the truth can be worked out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import titra
from titra.epilepsy.control.experience import Experience
from titra.epilepsy.signals.rewards import Worth
from titra.epilepsy.study.design import next_experiment
from titra.epilepsy.study.learners import Forecast, PaperQ, as_action_values
from titra.epilepsy.study.measures import Scale
from titra.epilepsy.study.periods import Periods
from titra.epilepsy.study.preset import Preset
from titra.epilepsy.study.runs import Runs
from titra.epilepsy.study.steps import Steps
from titra.forest.growing import Rules
from titra.forest.trees import grow

WORTH = Worth(-1, -0.04)
SCALE = Scale(WORTH, 1.0, 0.0)


def steps_of(rate, seizure):
    """From [slice, step]."""
    slices, length = rate.shape
    first, time = np.arange(rate.size) % length == 0, np.arange(rate.size) % length * 1.0
    rate, seizure = rate.ravel() * 1.0, seizure.ravel()
    return Steps(
        np.arange(slices).repeat(length), time, np.roll(seizure, 1) & ~first, rate, seizure, Periods(rate, first), 1.0
    )


def spells(seed, delay=0, slices=8):
    """Risky spells fill a third of the time. In them, one step in 20 is a seizure, unless paced for `delay` steps."""
    rng = np.random.default_rng(seed)
    risky = (rng.random((slices, 40)) < 1 / 3).repeat(150, axis=1)
    rate = rng.permuted(np.tile([0, 1], (slices, 15)), axis=1).repeat(200, axis=1)
    protected = (rate > 0) & (np.roll(rate, delay, axis=1) > 0)
    return risky, steps_of(rate, risky & ~protected & (rng.random(rate.shape) < 0.05))


@pytest.mark.parametrize(
    ("seconds", "best"), [((240, 55, 55), 1), ((20, 240, 240), 1), ((50, 50, 50), 1), ((20, 20, 20), 2)]
)
def test_short_periods_neither_hide_a_good_rate_nor_flatter_a_pause(seconds, best):
    action = np.tile(np.repeat([0, 1, 2], seconds), 5)
    periods = Periods(action, np.arange(len(action)) == 0)
    reward = WORTH.of((action == 0) & (periods.elapsed > 30), action)
    assert periods.best(reward, step=1.0) == best


class TestPresetSchedules:
    def test_a_fixed_rate_is_its_settled_steps_and_one_seizure_that_was_not_seen(self):
        rate = np.tile(np.repeat([0, 1], 160), (2, 1))
        seizure = np.zeros(rate.shape, bool)
        seizure[0, 100:110] = seizure[:, 165:175] = True
        preset = Preset(steps_of(rate, seizure), SCALE)
        assert (preset.fixed(0).seizure.value, preset.fixed(1).seizure.value) == pytest.approx((10 / 200, 0))
        assert preset.fixed(1).seizure.standard_error == pytest.approx(10 / 200)
        assert preset.rejection_sampling(np.ones(640)).seizure.value == pytest.approx(10 / 160)

    def test_pacing_in_the_spells_alone_saves_the_other_pulses(self):
        risky, steps = spells(0)
        gain = Preset(steps, SCALE).following(1.0 * risky.ravel(), 1.0)[0].gain
        assert 0 < gain.low < gain.estimate == pytest.approx(0.04 * (1 - risky.mean()))

    def test_protection_that_takes_time_is_judged_by_the_logged_steps_up(self):
        risky, steps = spells(0, delay=25, slices=30)
        starts = np.sum(np.diff(1 * risky) > 0) / risky.size
        gain = Preset(steps, SCALE).following(1.0 * risky.ravel(), 1.0)[0].gain
        assert gain.estimate == pytest.approx(0.04 * (1 - risky.mean()) - starts * 25 * 0.05, abs=5e-4)

    def test_a_sign_that_pacing_suppresses_cannot_be_replayed(self):
        _, steps = spells(0)
        chosen = 1.0 * (steps.time // 100 % 4 < np.where(steps.rate > 0, 1, 3))
        assert "pacing itself changes" in Preset(steps, SCALE).following(chosen, 1.0)[0].reason

    def test_flickering_has_no_precedent(self):
        _, steps = spells(0)
        assert "sooner" in Preset(steps, SCALE).following(steps.time % 2, 1.0)[0].reason

    def test_a_rate_that_few_slices_had_is_unsupported(self):
        rate = np.zeros((3, 300))
        rate[0] = 1
        assert "Only 1 of the 3" in Preset(steps_of(rate, rate == 2), SCALE).keeping(1.0).reason


class TestRuns:
    def gain(self, seed, low_hazard, safe_hazard, lag=0):
        """Eight slices at 0.6 Hz, with checks at 1 Hz. Seizures of 5 s follow the rate of `lag` seconds before."""
        rng = np.random.default_rng(seed)
        checked = (rng.random((8, 30)) < 0.05).repeat(120, axis=1)
        checked[:, :120] = True
        chances = np.where(checked, 0.05, 0.95)
        chances[:, :120] = 1
        onset = rng.random(checked.shape) < np.where(np.roll(checked, lag, axis=1), safe_hazard, low_hazard)
        seizure = np.any([np.roll(onset, at, axis=1) for at in range(5)], axis=0)
        seen = Experience(np.zeros(1, int), np.array([[1, 7_200, 7_200 * safe_hazard, 0]]))
        found = Runs(steps_of(np.where(checked, 1, 0.6), seizure), chances.ravel(), 1.0, SCALE, seen).compared()[0]
        return found.gain, (1 - checked.mean()) * (0.016 - 5 * (low_hazard - safe_hazard))

    def test_with_no_seizures_the_gain_is_the_pulses_saved(self):
        gain, truth = self.gain(0, 0, 0)
        assert 0 < gain.low < gain.estimate == pytest.approx(truth)

    @pytest.mark.parametrize(("low", "safe", "lag"), [(0.0032, 0, 40), (0.0042, 0.001, 0), (0.001, 0.001, 0)])
    def test_the_interval_holds_the_truth_and_a_late_seizure_is_not_the_safe_rate_s(self, low, safe, lag):
        found = [self.gain(seed, low, safe, lag) for seed in range(12)]
        assert sum(gain.low <= truth <= gain.high for gain, truth in found) >= 11


class TestLearners:
    def test_the_forecast_paces_only_where_the_signal_shows_risk(self):
        risky, steps = spells(1, slices=2)
        columns = {"episode": steps.slice, "time": steps.time, "action": steps.rate, "reward": -1.0 * steps.seizure}
        data = titra.read(pd.DataFrame(columns | {"terminal": 0, "risky": 1.0 * risky.ravel()}))
        learner, states = Forecast(trees=5, history="none", best=1, pulse=-0.02, hold=4, adapts=True), [[0.0], [1.0]]
        assert learner.fit(data).predict(pd.DataFrame(states, columns=["risky"])).tolist() == [0, 1]
        assert replace(learner, adapts=False).fit(data).predict(pd.DataFrame(states, columns=["risky"])).tolist() == [
            1,
            1,
        ]

    def test_the_paper_s_iteration_is_value_iteration_on_a_chain(self):
        """The action is the next state, state 1 earns 1, and action 1 costs 0.2."""
        action = np.random.default_rng(0).integers(2, size=400)
        state = np.roll(action, 1)
        columns = {"episode": 0, "time": np.arange(400), "action": action, "reward": state - 0.2 * action}
        data = titra.read(pd.DataFrame(columns | {"terminal": 0, "state": 1.0 * state}))
        policy = PaperQ(trees=3, discount=0.5, iterations=3, history="none").fit(data)
        # V1 = (0, 1), V2 = (0.3, 1.3), and Q3 = s - 0.2 a + V2(a) / 2.
        found = policy.rule.layers[0].estimate(np.array([[0], [1]], np.float32))[0]
        np.testing.assert_allclose(found, [[0.15, 0.45], [1.15, 1.45]], atol=1e-6)

    def test_a_forest_on_state_and_action_is_stored_exactly(self):
        rng, rates = np.random.default_rng(0), np.array([0, 0.2, 0.5, 1], np.float32)
        x = np.column_stack([rng.normal(size=(500, 3)), rng.choice(rates, 500)]).astype(np.float32)
        grown = grow(x, x[:, 0] * x[:, 3], np.ones(500), 7, Rules(2, 5, 0.0, 1, 500, True, False), rng)
        (layer,) = as_action_values(grown.trees, grown.leaf_means[:, 0], 3, rates).layers
        direct = [grown.trees.predict(np.column_stack([x[:, :3], [rate] * 500]), grown.leaf_means) for rate in rates]
        assert layer.trees.is_sound(3)
        np.testing.assert_allclose(layer.estimate(x[:, :3])[0], np.hstack(direct), atol=1e-5)


@pytest.mark.parametrize(
    ("best", "share", "rates"),
    [(0.5, 0.0, [0.2, 0.25, 0.32, 0.4, 0.5]), (1, 0.2, [1, 2, 3]), (0.5, None, [0, 0.2, 0.5, 1])],
)
def test_the_next_experiment_fills_the_gap_goes_faster_or_repeats(best, share, rates):
    schedule = next_experiment(np.array([0, 0.2, 0.5, 1]), best, share, 0).to_frame()
    turns = schedule.groupby(["planned_slice", "frequency"])["duration"].sum()
    assert (sorted(set(schedule["frequency"])), set(turns)) == (rates, {3 * 240})
