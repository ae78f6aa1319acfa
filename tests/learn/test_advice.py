"""One row at a time, bare arrays, and rollouts."""

from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import titra
from tables import sign_task
from titra import SettingError, TableError
from titra.data.encoding import Encoder, StateColumn
from titra.epilepsy.recent_rates import WithRecentRates

STORED = Path(__file__).parents[1] / "stored"
TABLE_POLICIES = [
    path for path in sorted(STORED.glob("format-*.titra")) if "pacing" not in path.name and "-4-" not in path.name
]


@pytest.mark.filterwarnings("ignore::titra.DataWarning")
@pytest.mark.parametrize("path", TABLE_POLICIES, ids=lambda path: path.stem)
def test_one_row_gets_the_advice_that_it_gets_in_a_table(path):
    policy, frame = replace(titra.load(path), hold=2), pd.read_csv(STORED / "simulated.csv")
    frame = frame.astype({"x": object})
    frame.loc[:5, "ward"] = ["NA", f" {frame.ward.dropna().iloc[0]} ", "never seen", None, "", "n/a"]
    frame.loc[6:9, "x"] = ["0.25", None, pd.NA, True]
    expected, previous = policy.recommend(frame), None
    for index, row in frame.rename(columns=str.upper).iterrows():
        advice = policy.advise(row if index % 2 else row.to_dict(), step=row.TIME, previous=previous)
        assert (advice.action, advice.decided) == tuple(expected.loc[index, ["action", "decided"]])
        assert list(advice.probabilities.values()) == pytest.approx(expected.iloc[index, 6:].tolist(), abs=1e-6)
        previous = advice.action
    assert not expected.decided.all()


ROW = {"x": 0.5, "ward": None, "allowed_b": 1}


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"x": 1}, {"step": 0}, "lacks 'ward'"),
        (ROW | {"x": np.inf}, {"step": 0}, "not a finite number"),
        (ROW | {"x": "high"}, {"step": 0}, "learned numbers here"),
        (ROW | {"x": [1, 2]}, {"step": 0}, "one value"),
        (ROW | {"X": 2}, {"step": 0}, "one name"),
        (ROW | {"allowed_b": None}, {"step": 0}, "neither 0 nor 1"),
        (ROW | {"allowed_a": 0, "allowed_b": False}, {"step": 0}, "No action"),
        (ROW, {"step": 0, "allowed": [0, 1]}, "True or False"),
        (ROW, {}, "Give `step`"),
        (ROW, {"step": -1}, "whole number"),
        (ROW, {"step": 1}, "`previous`"),
        ([0.5, 1], {"step": 0}, "wrong order"),
        (pd.DataFrame([ROW]), {"step": 0}, "one row"),
    ],
)
def test_a_bad_row_gets_a_clear_error(row, options, message):
    with pytest.raises(titra.TitraError, match=message):
        replace(titra.load(STORED / "format-1-fqi.titra"), hold=2).advise(row, **options)


def test_a_row_that_does_not_say_what_is_allowed_gets_a_warning():
    with pytest.warns(titra.DataWarning, match="allowed_b") as caught:
        titra.load(STORED / "format-1-fqi.titra").advise({"x": 1, "ward": None}, step=0)
    assert caught[0].filename == __file__


class Signs(gymnasium.Env):
    """Action 1 pays where value 2 of 12 is positive, and action 0 elsewhere. Sorted as text, x10 precedes x2."""

    def __init__(self, length=5, start=0, view=lambda values: values, masks=None):
        self.length, self.view, self.masks = length, view, masks
        self.action_space = spaces.Discrete(2, start=start)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taken = []
        return self._observe()

    def _observe(self):
        self.values = self.np_random.normal(size=12)
        return self.view(self.values), {"action_mask": self.masks[len(self.taken)]} if self.masks else {}

    def step(self, action):
        self.taken.append(action)
        reward = float((self.values[2] > 0) == action - self.action_space.start)
        observation, info = self._observe()
        return observation, reward, len(self.taken) == self.length, False, info


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    observations, actions = rng.normal(size=(1500, 12)).astype(np.float32), rng.integers(2, size=(1500, 1))
    return {
        "observations": observations,
        "actions": actions,
        "rewards": ((observations[:, [2]] > 0) == actions).astype(np.float32),
        "terminals": (np.arange(1500) % 20 == 3).astype(np.float32),
        "timeouts": np.arange(1500) % 20 == 9,
    }


@pytest.fixture(scope="module")
def policy(arrays):
    return titra.FittedQ(trees=10, iterations=1, discount=0.5).fit(titra.from_arrays(**arrays))


def test_episodes_end_at_terminals_and_are_censored_at_timeouts_and_at_the_end():
    data = titra.from_arrays(np.arange(7.0), [0, 1] * 3 + [0], np.ones(7), [0, 1, 0, 0, 1, 0, 0], [0, 0, 0, 1, 1, 0, 0])
    assert (data.lengths.tolist(), data.ended.tolist()) == ([2, 2, 1, 2], [True, False, True, False])
    assert data.state.x0.tolist() == list(range(7))


def test_arrays_come_back_as_they_went_in(arrays):
    back = titra.to_arrays(titra.from_arrays(**arrays))
    assert back["timeouts"][-1]
    back["timeouts"][-1] = False
    for name, given in arrays.items():
        np.testing.assert_array_equal(back[name], np.squeeze(given))
    assert titra.to_arrays(titra.read(sign_task(20)))["observations"].shape == (60, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": np.zeros((4, 2))}, "Actions are discrete"),
        ({"rewards": np.zeros(3)}, "each of the 4 rows"),
        ({"rewards": [0, np.nan, 0, 0]}, "'reward', row 1"),
        ({"timeouts": [0, 0, 2, 0]}, "timeouts, row 2"),
        ({"observations": [[0, 1], [0, np.inf], [0, 1], [0, 1]]}, "'x1', row 1"),
        ({"observations": [[0, 1], [0]]}, "one shape"),
        ({"observations": {"a": np.zeros(4), "b": np.zeros(3)}}, "each of the 4 rows"),
        ({"observations": {"Time": np.zeros(4)}}, "Rename"),
        ({"patients": [1, 2, 2, 2]}, "second patient"),
    ],
)
def test_bad_arrays_get_a_clear_error(change, message):
    good = {"observations": np.eye(4), "actions": [0, 1, 0, 1], "rewards": np.ones(4), "terminals": [0, 0, 0, 1]}
    with pytest.raises(TableError, match=message):
        titra.from_arrays(**good | change)


def test_a_policy_from_arrays_takes_bare_observations(policy):
    observations = np.random.default_rng(1).normal(size=(200, 12))
    observations[0] = np.nan
    actions = policy.predict(observations)
    assert np.mean(actions == (observations[:, 2] > 0)) > 0.9
    assert [policy.advise(row).action for row in observations] == actions.tolist()
    with pytest.raises(TableError, match="12 values, not 11"):
        policy.predict(observations[:, 1:])


def test_it_rolls_out_where_the_arrays_came_from(policy):
    episodes = titra.roll_out(policy, Signs(), 20, seed=1)
    assert episodes.total.mean() > 4.3
    assert set(episodes.discounted[episodes.total == 5]) == {1.9375}
    assert episodes.terminated.all()
    pd.testing.assert_frame_equal(episodes, titra.roll_out(policy, Signs(), 20, seed=1))
    assert not set(episodes.seed) & set(titra.roll_out(policy, Signs(), 20, seed=2).seed)


def test_every_kind_of_observation_reaches_its_column(policy):
    def renamed(*names):
        return replace(policy, encoder=Encoder(tuple(map(StateColumn, names)), step=False))

    letters, expected = list("lkjihgfedcba"), titra.roll_out(policy, Signs(), 4)
    nested = renamed("a", "b_c_0", "b_c_1", *(f"d_{place}" for place in range(9)))
    for found in (
        titra.roll_out(renamed(*letters), Signs(), 4, columns=letters),
        titra.roll_out(policy, Signs(view=lambda it: it.reshape(3, 4)), 4),
        titra.roll_out(policy, Signs(view=lambda it: (it[0], it[1:])), 4),
        titra.roll_out(nested, Signs(view=lambda it: {"d": it[3:], "b": {"c": it[1:3]}, "a": it[:1]}), 4),
        titra.roll_out(replace(policy, actions=(-1, 0)), Signs(start=-1), 4),
        titra.roll_out(replace(policy, actions=("low", "high")), Signs(), 4, actions=["low", "high"]),
    ):
        pd.testing.assert_frame_equal(found, expected)


def test_discrete_observations_and_drawn_actions():
    actions = np.random.default_rng(0).random(400) < 0.3
    data = titra.from_arrays(np.arange(400) % 2, actions * 1, actions, np.arange(400) % 7 == 0, categories=["x0"])
    environment = Signs(500, view=lambda it: int(it[0] > 0))
    titra.roll_out(titra.Cloning(trees=2).fit(data), environment, 1)
    assert np.mean(environment.taken) == pytest.approx(actions.mean(), abs=0.07)


def test_a_decision_is_held_until_it_is_due_or_impossible(policy):
    environment = Signs(60)
    titra.roll_out(replace(policy, hold=3), environment, 1)
    assert np.ptp(np.reshape(environment.taken, (20, 3)), axis=1).max() == 0 < np.ptp(environment.taken)
    environment = Signs(5, masks=[[1, 0], [1, 1], [0, 1], [1, 1], [1, 1], [1, 1]])
    titra.roll_out(replace(policy, hold=5), environment, 1)
    assert environment.taken[:3] == [0, 0, 1]


def test_a_time_limit_is_not_an_outcome(policy):
    limited = titra.roll_out(policy, gymnasium.wrappers.TimeLimit(Signs(), 3), 1)
    for found in (limited, titra.roll_out(policy, Signs(), 1, max_steps=3)):
        assert (found.steps[0], found.terminated[0]) == (3, False)


def test_an_environment_that_does_not_suit_gets_a_clear_error(policy):
    for chosen, environment, options, message in [
        (policy, gymnasium.make("Pendulum-v1"), {}, "Discrete actions"),
        (policy, "CartPole-v1", {}, "got a str"),
        (policy, Signs(start=1), {}, "Give `actions`"),
        (policy, Signs(), {"actions": [0, 1, 2]}, "2 actions, not 3"),
        (policy, Signs(), {"columns": ["a"]}, "12 values"),
        ("policy.titra", Signs(), {}, "Expected a Policy"),
    ]:
        with pytest.raises(SettingError, match=message):
            titra.roll_out(chosen, environment, **options)
    with pytest.raises(TableError, match="12 values, not 4"):
        titra.roll_out(policy, gymnasium.make("CartPole-v1"))


def test_a_pacing_policy_runs_on_the_simulated_slice():
    environment = WithRecentRates(gymnasium.make("titra.epilepsy.environment:titra/Slice-v0"))
    environment.reset(seed=0)
    assert environment.step(3)[0][-3:].tolist() == [1, 1 / 8, 1 / 32]
    policy = titra.load(STORED / "format-1-pacing.titra")
    found = titra.roll_out(policy, environment, 1, columns=environment.columns, actions=environment.rates, max_steps=20)
    assert (found.steps[0], found.total[0] < 0) == (20, True)
