"""Policies that leave decisions to the clinician, and that go by the previous action."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import titra
from tables import probabilities, sign_task, steps, sticky
from titra.learn.learner import Deferral


def half_matters(episodes, seed=0, length=2):
    """Action b pays where x is positive, and nothing matters elsewhere."""
    frame = steps([length] * episodes, seed)
    return frame.assign(
        reward=(frame.x > 0) * (frame.action == "b") + np.random.default_rng(9).normal(0, 0.3, len(frame))
    )


@pytest.fixture(scope="module")
def habitual():
    return titra.FittedQ(trees=10, caution=2).fit(titra.read(sticky()))


def test_a_policy_departs_only_where_it_has_a_reason():
    policy, frame = titra.FittedQ(caution=3).fit(titra.read(half_matters(1_000))), half_matters(500, seed=1)
    advice = policy.recommend(frame)
    assert (advice.action[frame.x > 0.3] == "b").mean() > 0.95
    assert advice.defer[frame.x < -0.3].mean() > 0.9
    assert (advice.action.isna() == advice.defer).all()
    assert np.abs(advice.p_b[advice.defer == 1] - 0.5).max() < 0.15
    assert policy.advise({"x": -1.0}, step=0).defer and policy.advise({"x": 1.0}, step=0).action == "b"


def test_a_deferral_is_scored_as_the_clinicians_own_choice():
    # Clinicians know something that the table lacks, and always choose well. A clone of them tosses a coin.
    frame = steps([1] * 400).assign(reward=1.0 + np.random.default_rng(1).normal(0, 0.1, 400))
    table = probabilities(frame, a=0.9, b=0.1).assign(defer=1)
    result = titra.evaluate(table, titra.read(frame))
    assert (result.verdict, result.gain, result.value) == ("unclear", (0, 0, 0), result.usual_care)
    assert result.short_rule["tree"]["action"] is None


def test_deferring_in_part_gains_only_that_part():
    frame = sign_task(2_000, length=1)
    gain = titra.evaluate(probabilities(frame, a=0, b=1).assign(defer=1 * (frame.x <= 0)), titra.read(frame)).gain
    assert gain.low < 0.25 < gain.high < 0.3


def test_a_study_without_evidence_defers_and_says_so(run):
    steps([3] * 120).assign(reward=np.random.default_rng(1).normal(size=360)).to_csv("idle.csv", index=False)
    status, printed = run("study idle.csv --out out")
    assert status == 0 and "leaves every decision to the clinician" in printed
    for _ in range(2):
        assert "240 of the decisions are left" in run("recommend out/policy.titra test.csv --out advice.csv")[1]
    assert Path("advice.csv").read_text().splitlines()[1].startswith("0,0,,1,1,")


def test_whole_numbers_stay_whole_beside_a_deferral():
    frame = half_matters(600).assign(action=lambda it: (it.action == "b") * 10)
    advice = titra.FittedQ(caution=3).fit(titra.read(frame)).recommend(frame)
    assert (
        {"", "10"}
        <= set(advice.to_csv(columns=["action"], index=False).replace('"', "").split("\n")[1:])
        <= {"", "0", "10"}
    )


@pytest.mark.parametrize(
    "learner", [titra.FittedQ(), titra.ConservativeQ(steps=1_000, conservatism=0.001, supported=True)]
)
def test_an_action_that_clinicians_all_but_never_take_is_not_advised(learner):
    frame, rng = steps([1] * 3_000), np.random.default_rng(1)
    frame["action"] = np.where(rng.random(3_000) < np.where(frame.x > 0, 0.5, 0.02), "b", "a")
    advice = learner.fit(titra.read(frame.assign(reward=1.0 * (frame.action == "b")))).recommend(frame)
    assert (advice.action[frame.x > 0.3] == "b").mean() > 0.95
    assert (advice.action[frame.x < -0.3] == "b").mean() < 0.02


def test_the_previous_action_is_used_only_where_it_adds_something(habitual):
    frame = sticky()
    shown = frame.assign(running=frame.groupby("episode").action.shift(fill_value="none"))
    assert habitual.needs_previous
    assert not any(Deferral(trees=2).fit(titra.read(it)).needs_previous for it in (sign_task(), shown))
    assert not Deferral(trees=2, history="none").fit(titra.read(frame)).needs_previous
    with pytest.raises(titra.SettingError, match="auto or none"):
        titra.FittedQ(history="all")


def test_the_model_of_usual_care_keeps_the_running_treatment():
    frame = sticky(seed=3)
    advice, previous = Deferral().fit(titra.read(sticky())).recommend(frame), frame.action.shift()
    assert advice.p_b[(frame.time > 0) & (previous == "b")].mean() == pytest.approx(0.9, abs=0.03)


def test_a_policy_that_lacks_earlier_rows_says_so(habitual):
    frame = sticky(5)
    for call in (
        lambda: habitual.recommend(frame.drop(columns="action")),
        lambda: habitual.advise({"x": 0.0}, step=2),
        lambda: habitual.predict(frame[["x"]], step=1),
    ):
        with pytest.raises(titra.TitraError, match=r"goes by (the previous action|earlier treatment)"):
            call()
    with pytest.raises(titra.TableError, match="'action', row 3"):
        habitual.recommend(frame.assign(action=frame.action.mask(frame.index == 3)))
    with pytest.raises(titra.TableError, match="not among the policy's"):
        habitual.recommend(frame.assign(action="c"))


def test_a_last_rows_action_may_be_empty_and_an_unknown_one_is_deferred_on(habitual):
    frame = sticky(20)
    advice = habitual.recommend(frame)
    pd.testing.assert_frame_equal(habitual.recommend(frame.assign(action=frame.action.mask(frame.time == 7))), advice)
    row = advice.index[(advice.defer == 0) & (frame.time > 0)][0]
    assert habitual.recommend(frame.assign(action=frame.action.mask(frame.index == row - 1, "c"))).defer[row] == 1


def test_binned_doses_are_cut_again_for_advice():
    frame = sticky().assign(action=lambda it: (it.action == "b") * (1 + it.index % 7))
    policy = Deferral(trees=5).fit(titra.read(frame, bins=[0]))
    assert policy.recommend(frame, bins=[0])["p_>0"][(frame.time > 0) & (frame.action.shift() > 0)].mean() > 0.8
    with pytest.raises(titra.TableError, match="--bins"):
        policy.recommend(frame)


@pytest.mark.parametrize(("hold", "table"), [(1, sticky), (2, lambda *given: half_matters(*given, length=8))])
def test_a_table_and_single_rows_get_the_same_advice(hold, table):
    policy, frame = titra.FittedQ(trees=10, caution=2, hold=hold).fit(titra.read(table(400, 0))), table(30, 1)
    advice, last = policy.recommend(frame), None
    assert 0 < advice.defer.sum() < len(advice)
    for row, expected in zip(frame.itertuples(), advice.itertuples(), strict=True):
        previous = None if row.time == 0 else last.action if hold > 1 else frame.action[row.Index - 1]
        last = policy.advise({"x": row.x}, step=row.time, previous=previous)
        assert (last.defer, last.decided) == (expected.defer, expected.decided)
        assert last.probabilities["b"] == pytest.approx(expected.p_b)


def test_a_policy_and_its_written_deferrals_score_the_same(habitual):
    frame = sticky(seed=2)
    data = titra.read(frame)
    one, other = titra.evaluate(habitual, data), titra.evaluate(habitual.recommend(frame), data, discount=0.99)
    assert (one.verdict, one.gain) == ("better", pytest.approx(other.gain))
    assert "(previous action)" in [it.column for it in one.diagnostics.drivers]
