"""The model of risk, the choice and the guard, on slices that are nothing but a threshold."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from titra.epilepsy.control.experience import Experience, Ledger
from titra.epilepsy.control.guard import CHECK_CHANCE, Guard
from titra.epilepsy.control.pacing import Pacing
from titra.epilepsy.control.risk import RiskModel
from titra.epilepsy.control.timing import LONGEST_WAIT, just_after_a_pulse, off_the_beat
from titra.epilepsy.control.titration import Titration

STEP = 1.63


@pytest.fixture(scope="module")
def pacing(policy_file):
    return Pacing.load(policy_file)


def titrate(pacing, threshold, seed=0, *, budget=2, fastest=np.inf, explores=True, seconds=3_600):
    """Below its threshold, the slice seizes for 8 s after about 30 s."""
    ledger, rng, titration = Ledger(), np.random.default_rng(seed), Titration(pacing, fastest, explores=explores)
    guard, steps, until = Guard(pacing.best, pacing.best, budget, titration, ledger), [], 0
    guard.note(0, hertz := titration.safe)
    for time in np.arange(STEP, seconds, STEP):
        if hertz < threshold and time > until + 5 and rng.random() < STEP / 30:
            until = time + 8
        ledger.note(time, STEP, hertz, seizing := time < until)
        hertz, _, chance = guard.step(time, pacing.best, seizing, rng)
        guard.note(time, hertz)
        steps.append((hertz, seizing, chance))
    after = replace(pacing, experience=pacing.experience.including(seed, ledger))
    return np.array(steps).T, guard.spent, titration.differs, after


def test_a_seizure_is_charged_to_the_lowest_rate_of_the_minute_before_it():
    ledger, rates = Ledger(), np.repeat([0.5, 0.3, 0.5], [200, 100, 200])
    for second, hertz in enumerate(rates, 1):
        ledger.note(second, 1.0, hertz, seizing=30 < second <= 40 or 320 < second <= 326)
    # The opening seizure is nobody's, and 0.3 Hz is not credited with its first 30 s, nor 0.5 Hz with the next minute.
    assert ledger.rows.tolist() == [[0.3, 70, 1, 6], [0.5, 80 + 141, 0, 0]]


def test_the_belief_is_bayes_s_rule_for_a_poisson_process():
    model, rows = RiskModel(Experience(), 0.5, 0.1, 1), np.array([[0.3, 200, 1, 5], [0.4, 900, 0, 0]])
    low, high = model.hazards(rows[:, 0]).T
    expected = model.belief(np.zeros((1, 4))).chances * low * np.exp(-200 * low - 900 * high)
    np.testing.assert_allclose(model.belief(rows).chances, expected / expected.sum(), atol=1e-12)


def test_the_rate_is_found_once_and_carried_to_later_slices(pacing):
    spent, openings = 0, []
    for seed in range(6):
        (hertz, _, _), used, _, pacing = titrate(pacing, 0.3, seed)
        spent, openings = spent + used, [*openings, hertz[hertz < 0.5][0]]
    assert 0.3 <= np.median(hertz) < 0.34
    assert openings[0] > 0.42 > 0.36 > openings[-1]
    assert spent <= 3


def test_trying_stops_where_there_is_no_room(pacing):
    costs = []
    for seed in range(8):
        (hertz, _, _), spent, _, pacing = titrate(pacing, 0.5, seed)
        costs.append(spent)
    assert (sum(costs) <= 4, sum(costs[-3:]), hertz.min()) == (True, 0, 0.5)


def test_a_slice_that_differs_is_noticed_and_one_that_seizes_at_the_safe_rate_gets_a_faster_one(pacing):
    for seed in range(5):
        _, _, differs, pacing = titrate(pacing, 0.3, seed)
    assert not differs
    assert titrate(pacing, 0.45, 9)[2]
    (hertz, seizing, _), _, differs, _ = titrate(pacing, 0.7, 9)
    assert (differs, hertz[-1] >= 0.7, seizing[-1_000:].any()) == (True, True, False)


def test_a_lucky_minute_without_pacing_allows_no_larger_step(pacing):
    rows = np.vstack([pacing.experience.rows, [0, 60, 0, 0]])
    lucky = replace(pacing, experience=Experience(np.append(pacing.experience.slices, 1), rows))
    assert titrate(lucky, 0.1, 2, seconds=200)[0][0].min() >= 0.87 * 0.5


def test_without_exploring_no_rate_is_new(pacing):
    assert titrate(pacing, 0.3, explores=False)[0][0].min() == 0.5
    (tried, _, _), _, _, after = titrate(pacing, 0.1, seconds=600)
    assert tried.min() <= titrate(after, 0.1, 1, explores=False)[0][0].min() < 0.5


@settings(max_examples=12)
@given(st.floats(0.1, 0.6), st.integers(0, 3), st.floats(0.3, 1), st.integers(0, 99))
def test_the_budget_the_limit_and_the_return_to_safety_always_hold(pacing, threshold, budget, fastest, seed):
    (hertz, seizing, chance), spent, _, _ = titrate(
        pacing, threshold, seed, budget=budget, fastest=fastest, seconds=1_500
    )
    lowered = hertz < min(0.5, fastest)
    onsets = np.flatnonzero(np.diff(seizing) > 0)
    assert lowered[onsets].sum() <= spent <= budget
    assert hertz.max() <= fastest
    assert not (lowered & (seizing > 0)).any()
    assert set(chance[lowered]) <= {1 - CHECK_CHANCE}
    # Only a seizure cuts a hold short.
    changes = np.flatnonzero(np.diff(hertz)) + 1
    assert all(seizing[at] or at - before > 60 / STEP for before, at in pairwise(changes))


def test_checks_come_as_often_as_their_stated_chance(pacing, monkeypatch):
    monkeypatch.setattr(Titration, "choose", lambda *_: 0.3)
    (hertz, _, chance), _, _, _ = titrate(pacing, 0.0, seconds=100_000)
    checks = np.sum(np.diff(1 * (chance == CHECK_CHANCE)) > 0)
    assert set(hertz[chance == CHECK_CHANCE]) == {0.5}
    assert checks == pytest.approx(CHECK_CHANCE * 100_000 / 100, abs=14)


def test_a_rate_that_keeps_time_with_the_steps_is_moved_off_the_beat():
    beating = np.array([0.5 / STEP, 1 / 3 / STEP])
    steps = STEP * np.arange(int(LONGEST_WAIT / STEP))
    assert not just_after_a_pulse(beating[:, None], steps).any()
    moved = off_the_beat(beating, STEP)
    assert just_after_a_pulse(moved[:, None], steps).any(axis=1).all()
    assert moved == pytest.approx(beating, rel=0.025)
