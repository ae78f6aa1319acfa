"""Where the gaps between rows vary, time is used."""

import numpy as np
import pandas as pd
import pytest

import titra
from tables import probabilities, steps
from titra.learn.models.bellman import sums_ahead


def charted(episodes=400, ended=True, hours=24):
    """The drug does nothing, but the treated are charted hourly and the others every six hours."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(episodes):
        time, severity = 0, rng.uniform(0.8, 1.2)
        while time < hours:
            treated = rng.random() < 0.7
            gap = min(1 if treated else 6, hours - time)
            rows.append((episode, time, severity, int(treated), -severity * gap, ended and time + gap == hours))
            time += gap
    return pd.DataFrame(rows, columns=["episode", "time", "x", "action", "reward", "terminal"])


def test_the_discount_follows_elapsed_time():
    data = titra.read(steps([4, 2]).assign(time=[10, 12, 14, 20, 0, 2], reward=1.0))
    assert (data.usual_gap, data.elapsed.tolist()) == (2, [0, 1, 2, 5, 0, 1])
    assert sums_ahead(data, data.reward, 0.5).tolist() == [1.78125, 1.5625, 1.125, 1, 1.5, 1]


def test_the_unit_of_time_changes_nothing():
    frame = charted(20)
    dated = frame.assign(time=pd.Timestamp("2024-03-20") + pd.to_timedelta(frame.time, "h"))
    assert titra.read(dated).digest == titra.read(frame).digest != titra.read(frame.assign(time=frame.index)).digest


def test_months_are_even_and_doubtful_dates_are_refused():
    assert (
        titra.read(steps([4]).assign(time=["01/01/2023", "01/02/2023", "01/03/2023", "01/04/2023"])).usual_gap is None
    )
    with pytest.raises(titra.TableError, match="time between rows depends"):
        titra.read(steps([3]).assign(time=["01/02/2023", "02/03/2023", "09/04/2023"]))


def test_a_reward_that_waits_is_worth_less_to_learner_and_estimate():
    """Action b pays 1.2 after ten days, and action a pays 1 after one."""
    frame = steps([3] * 600)
    slow = np.repeat(frame.action[::3] == "b", 3).to_numpy()
    frame["time"] += 9 * slow * (frame.time > 0)
    frame = frame.assign(x=np.where(frame.time > 0, 1 + slow, 0), reward=frame.terminal * (1 + 0.2 * slow))
    data = titra.read(frame)
    for action, value in ("a", 0.9**2), ("b", 1.2 * 0.9**11):
        result = titra.evaluate(probabilities(frame, **{action: 1}), data, discount=0.9)
        assert [it.value.estimate for it in result.estimators.values()] == pytest.approx([value] * 4, abs=0.01)
    for learner in titra.FittedQ(discount=0.9, trees=10), titra.ConservativeQ(discount=0.9, steps=2_000):
        assert learner.fit(data).advise({"x": 0}, step=0).action == "a"


def test_more_charting_is_no_gain():
    frame = charted(hours=12)
    data = titra.read(frame)
    assert (data.default_discount, data.findings[0].level) == (1, "warning")
    for treated in 0.9, 0.5:
        gain = titra.evaluate(probabilities(frame, _0=1 - treated, _1=treated), data).gain
        assert gain.low < 0 < gain.high
        assert abs(gain.estimate) < 0.2


def test_without_endings_the_discount_must_be_chosen():
    data = titra.read(charted(50, ended=False))
    with pytest.raises(titra.SettingError, match="rows last longer"):
        titra.FittedQ().fit(data)
    assert titra.FittedQ(trees=2, discount=0.9).fit(data).discount == 0.9


def test_a_few_missed_rows_keep_the_usual_discount():
    frame = steps([10] * 200).assign(reward=1.0).query("time != 4 or episode % 5 > 0")
    assert titra.read(frame).default_discount == 0.99
