from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import titra
from tables import one_cure, sign_task, steps
from titra.learn import learner
from titra.learn.models import history
from titra.learn.models.history import Summary
from titra.learn.policies.ward import Ward
from titra.learn.rules.memory import Memory, gated_step

STORED = Path(__file__).parents[1] / "stored"


class OneCure(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, seed=None):
        super().reset(seed=seed)
        self.cure, self.left = self.np_random.integers(4), 4
        return {"x": self.np_random.normal()}, {}

    def step(self, action):
        self.left -= 1
        cured = bool(action == self.cure)
        return {"x": self.np_random.normal()}, float(cured), cured or not self.left, False, {}


def cures(policy):
    return titra.roll_out(policy, OneCure(), 150, actions=list("abcd")).total.mean()


@pytest.fixture(scope="module")
def data():
    return titra.read(one_cure())


@pytest.fixture(scope="module")
def stored():
    """It has fixed summaries, a recurrent network and slopes."""
    return titra.load(STORED / "format-4-memory.titra")


def test_a_policy_that_remembers_tries_each_drug_once(data):
    """That cures everyone. Choosing at random cures 68%, and no policy of the row alone does better."""
    policy = titra.FittedQ(trees=10).fit(data)
    assert policy.needs_history
    assert cures(policy) > 0.95
    found = titra.evaluate(policy, titra.read(one_cure(seed=5)))
    assert found.verdict == "better"
    assert found.value.low < 1 <= found.value.high + 0.02
    assert "(earlier rows)" in [driver.column for driver in found.diagnostics.drivers[:2]]
    assert not titra.FittedQ(trees=10, history="none").fit(data).needs_history


def test_a_network_remembers_too(data):
    assert cures(titra.BatchConstrainedQ(steps=1_500).fit(data)) > 0.9


def test_nothing_is_remembered_where_it_does_not_help(data):
    assert not titra.FittedQ(trees=5).fit(titra.read(sign_task(1_500))).needs_history
    assert not titra.Cloning(trees=5).fit(data).needs_history


def test_a_learned_summary_is_kept_where_the_fixed_ones_miss_something(monkeypatch):
    """Action b pays if the reading of two rows ago was far from zero, which no mean shows."""
    monkeypatch.setattr(learner, "_ROWS_TO_LEARN_A_SUMMARY", 0)

    def log(seed):
        frame = steps([5] * 1_200, seed)
        past = frame.groupby("episode").x
        far = past.shift(2).abs().fillna(0.7) - 0.7
        return frame.assign(reward=far * np.where(frame.action == "b", 1, -1) + past.transform("first") / 3), far

    policy, (new, far) = titra.FittedQ(trees=10).fit(titra.read(log(0)[0])), log(1)
    assert policy.memory.network
    advice = policy.recommend(new)
    assert ((advice.action == "b") == (far > 0))[far.abs() > 0.2].mean() > 0.9


def test_the_gated_step_by_hand():
    """The reset gate is 1/2, the update gate 3/4, and the proposal tanh(1 + 2 * 0.4 / 2)."""
    layers = [(np.zeros((2, 2)), np.array([0, np.log(3)])), (np.array([[1.0, 2.0]]), np.zeros(1))]
    assert gated_step(layers, np.array([[0.4]]), np.ones((1, 1))).item() == pytest.approx(0.1 + 0.75 * np.tanh(1.4))


def test_row_by_row_gives_what_whole_episodes_give():
    rng, kinds = np.random.default_rng(0), sorted(history.RUNNING)
    memory, step = Memory(tuple(Summary(kind, 1) for kind in kinds)), np.tile(np.arange(6), 5)
    x = np.where(rng.random((30, 2)) < 0.3, np.nan, rng.normal(size=(30, 2)))
    previous, kept = np.where(step > 0, rng.integers(2, size=30), -1), memory.blank(5)
    whole = memory.recall(x, previous, step)
    for at in range(6):
        np.testing.assert_array_equal(memory.advance(kept, x[at::6], previous[at::6]), whole[at::6])


def test_a_table_one_patient_and_a_ward_get_the_same_advice(stored):
    frame, expected = pd.read_csv(STORED / "simulated-cures.csv"), pd.read_csv(STORED / "format-4-memory.csv")
    advice, recalled, ward = stored.recommend(frame), stored.history(frame), Ward(stored, stored.actions)
    np.testing.assert_allclose(advice.filter(like="p_"), expected.filter(like="p_"), atol=1e-9)
    for _, rows in frame.groupby("episode"):
        episode, previous = stored.start_episode(), None
        for at, row in rows.iterrows():
            own = episode.advise(row, previous=previous)
            x = stored.encoder.encode(rows.loc[[at]], np.array([row.time]), "")
            (many,) = ward.advise(np.array([2]), x, np.ones((1, 4), bool), stored.places([previous]))
            np.testing.assert_allclose(list(own.probabilities.values()), advice.filter(like="p_").loc[at], atol=1e-12)
            np.testing.assert_allclose(many, advice.filter(like="p_").loc[at] * (not own.defer), atol=1e-12)
            np.testing.assert_allclose(episode.history, recalled[at], rtol=1e-6)
            previous = row.action


def test_a_policy_that_lacks_earlier_rows_says_so(stored):
    frame = pd.read_csv(STORED / "simulated-cures.csv")
    assert stored.advise(frame.iloc[0], step=0) == stored.start_episode().advise(frame.iloc[0])
    for ask in lambda: stored.advise(frame.iloc[1], step=1, previous="a"), lambda: stored.predict(frame[["x"]]):
        with pytest.raises(titra.SettingError, match="start_episode"):
            ask()
    with pytest.raises(titra.TableError, match="earlier rows"):
        stored.recommend(frame.drop(columns="action"))
    with pytest.raises(titra.TableError, match="began at time 0"):
        stored.recommend(frame[frame.time > 0])
    episode = stored.start_episode()
    episode.advise(frame.iloc[0])
    with pytest.raises(titra.SettingError, match="`previous`"):
        episode.advise(frame.iloc[1])
    assert episode.step == 1


@pytest.mark.parametrize("summary", [Summary(history.MEAN, 7), Summary(history.TWO_AGO), Summary(history.TOTAL, -1)])
def test_a_memory_that_points_outside_the_row_is_refused(stored, summary, tmp_path):
    memory = replace(stored.memory, summaries=(summary, *stored.memory.summaries[1:]))
    replace(stored, memory=memory).save(tmp_path / "p")
    with pytest.raises(titra.PolicyFileError, match="damaged"):
        titra.load(tmp_path / "p")
