from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import titra
from tables import chain, observed, sign_task, steps
from titra.learn.models.neighbours import Sample
from titra.learn.networks.deep_q_step import action_values
from titra.learn.networks.replay import Replay
from titra.learn.policies.storage import to_bytes
from titra.learn.rules.network import Greedy, Scaler, forward

STORED = Path(__file__).parents[1] / "stored"
DISCOUNT = 0.9
FREE = [titra.ConservativeQ(conservatism=0), titra.BatchConstrainedQ(threshold=0)]
DEFAULT = [titra.ConservativeQ(steps=1_000), titra.BatchConstrainedQ(steps=1_000)]


def each(learners):
    return pytest.mark.parametrize("learner", learners, ids=lambda it: it.method)


def learned_q(learner, frame, states):
    """Q as [states, actions] in the rewards' units, and the unit that the learner counted in."""
    data, rng = titra.read(frame), np.random.default_rng(0)
    x = data.state.to_numpy(np.float32)
    replay = Replay.of(data, Sample.of(x, data.action, 2), DISCOUNT, x, rng)
    ((networks,),) = learner.train(replay, [learner.run])
    return replay.origin + replay.unit * forward(action_values(networks.critic), np.array([states])).T, replay.unit


def exact_q(world, eligible=True):
    values = np.zeros(3)
    for _ in range(300):
        q = np.sum(world.transitions * (world.rewards + DISCOUNT * values), axis=2)
        values[:2] = np.where(eligible, q, -np.inf).max(axis=1)
    return q


@each(FREE)
def test_without_restraint_the_chains_optimal_values_are_learned(learner):
    world = chain(slip=0.1, ending=0.05)
    q, _ = learned_q(learner, observed(world.log(3_000, 0)), [0, 1])
    assert q == pytest.approx(exact_q(world), abs=0.15)


def test_bcq_learns_the_values_of_the_best_eligible_policy():
    # Staying in state 1 is best, but clinicians do it a quarter as often as they leave.
    world = replace(chain(slip=0.1, ending=0.05), usual_care=np.array([[0.5, 0.5], [0.2, 0.8]]))
    q, _ = learned_q(titra.BatchConstrainedQ(threshold=0.5), observed(world.log(3_000, 0)), [0, 1])
    assert q == pytest.approx(exact_q(world, [[True, True], [False, True]]), abs=0.1)


def test_cql_settles_where_its_loss_has_no_slope():
    frame = steps([1] * 1000).assign(x=0.0, action=["a"] * 800 + ["b"] * 200, reward=lambda it: 3.0 * (it.action > "a"))
    (q,), unit = learned_q(titra.ConservativeQ(conservatism=0.3), frame, [0])
    # Q = r - weight * (softmax(Q) / usual care - 1), in standard deviations of the returns.
    assert q == pytest.approx([0, 3] - unit * 0.3 * (softmax(q / unit) / [0.8, 0.2] - 1), abs=0.03)


def test_a_threshold_of_0_is_double_q_learning_as_a_conservatism_of_0_is():
    data = titra.read(sign_task())
    one, other = (replace(learner, steps=200).fit(data).rule.values for learner in FREE)
    for (weights, _), (same, _) in zip(one, other, strict=True):
        np.testing.assert_allclose(weights, same, atol=1e-4)


def test_a_threshold_of_1_is_the_clinicians_likeliest_action():
    # They mostly choose the action that does not pay.
    frame = sign_task(600)
    frame["action"] = np.where((frame.x > 0) == (np.random.default_rng(1).random(len(frame)) < 0.7), "a", "b")
    data = titra.read(frame.assign(reward=((frame.x > 0) == (frame.action == "b")) * 1.0))
    query = steps([2]).assign(x=[-1, 1])
    advice = (titra.BatchConstrainedQ(threshold=it, steps=1_000).fit(data).recommend(query) for it in (1, 0.1))
    assert ["".join(it.action) for it in advice] == ["ba", "ab"]


@pytest.mark.parametrize(("free", "default"), list(zip(FREE, DEFAULT, strict=True)), ids=["cql", "bcq"])
def test_an_action_does_not_win_where_it_was_never_logged(free, default):
    # Action b is given only below 0, where it does ever better as x grows.
    frame = steps([1] * 2000)
    frame["action"] = frame.action.where(frame.x < 0, "a")
    data = titra.read(frame.assign(reward=(frame.action == "b") * (frame.x + 2)))
    query = steps([3]).assign(x=[-1, 1, 2])
    assert ["".join(it.fit(data).recommend(query).action) for it in (free, default)] == ["bbb", "baa"]


@each(FREE)
def test_an_impossible_action_lends_no_value_to_the_step_before(learner):
    # Action b pays 10 at the second step of half the episodes. In the rest it is impossible, which x does not show.
    frame = steps([2] * 2000).assign(x=lambda it: it.time, allowed_b=lambda it: (it.time == 0) | (it.episode % 2 == 0))
    frame["action"] = frame.action.where(frame.allowed_b, "a")
    frame["reward"] = 10.0 * (frame.time == 1) * (frame.action == "b")
    q, _ = learned_q(learner, frame, [0, 1])
    assert q == pytest.approx(np.array([[4.5, 4.5], [0, 10]]), abs=0.3)


@each(FREE)
def test_a_censored_episode_is_no_ending(learner):
    q, _ = learned_q(learner, steps([10] * 50, ended=False).assign(reward=1.0), [-1, 1])
    assert q == pytest.approx(10, abs=0.1)


@each(DEFAULT)
def test_the_units_of_rewards_and_states_change_nothing(learner):
    frame = sign_task()
    scaled = frame.assign(reward=1e4 * frame.reward, x=300 + 50 * frame.x)
    one, other = (learner.fit(titra.read(it)).recommend(it).p_b for it in (frame, scaled))
    assert set(one) == {0, 1}
    assert (one != other).mean() < 0.01


@each(DEFAULT)
def test_fits_in_threads_are_those_in_turn(learner):
    tables = [titra.read(sign_task(100 + 10 * fold, fold)) for fold in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda data: to_bytes(learner.fit(data)), tables))
    assert together == [to_bytes(learner.fit(data)) for data in tables]


def test_the_threshold_is_relative_to_the_likeliest_allowed_action():
    values, imitation = ([(np.zeros((3, 1)), np.log(it))] for it in ([1, 2, 3], [0.7, 0.25, 0.05]))
    rule = Greedy(Scaler.fit(np.zeros((1, 1)), np.zeros(1, int)), values, imitation, 0.15)
    allowed = np.array([[1, 1, 1], [0, 1, 1], [1, 0, 1], [0, 0, 1]], bool)
    assert rule.probabilities(np.zeros((4, 1)), allowed).tolist() == np.eye(3)[[1, 2, 0, 2]].tolist()


@pytest.mark.parametrize("method", ["cql", "bcq"])
def test_a_stored_file_opens_and_gives_its_advice(method):
    stored = titra.load(STORED / f"format-3-{method}.titra")
    expected = pd.read_csv(STORED / f"format-3-{method}.csv")
    pd.testing.assert_frame_equal(
        stored.recommend(STORED / "simulated.csv")[list(expected)], expected, check_dtype=False
    )
    with pytest.raises(titra.SeenPatientsError):
        titra.evaluate(stored, titra.read(STORED / "simulated.csv"))


@pytest.mark.parametrize(
    "change",
    [
        lambda it: {"values": ()},
        lambda it: {"values": it.values[:1]},
        lambda it: {"values": it.values[1:]},
        lambda it: {"values": [(np.nan * weights, bias) for weights, bias in it.values]},
        lambda it: {"imitation": it.imitation[:1]},
        lambda it: {"imitation": ()},
        lambda it: {"threshold": 1.5},
        lambda it: {"threshold": -1},
        lambda it: {"threshold": "0.3"},
        lambda it: {"scaler": replace(it.scaler, centre=it.scaler.centre[1:])},
    ],
)
def test_networks_that_do_not_fit_together_are_refused(tmp_path, change):
    stored = titra.load(STORED / "format-3-bcq.titra")
    replace(stored, rule=replace(stored.rule, **change(stored.rule))).save(tmp_path / "p")
    with pytest.raises(titra.PolicyFileError, match="damaged"):
        titra.load(tmp_path / "p")


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        (titra.ConservativeQ, {"conservatism": -1}),
        (titra.ConservativeQ, {"conservatism": np.nan}),
        (titra.ConservativeQ, {"batch_size": 0}),
        (titra.BatchConstrainedQ, {"threshold": 1.1}),
        (titra.BatchConstrainedQ, {"hidden": (8, 0)}),
    ],
)
def test_a_bad_setting_is_named(kind, setting):
    with pytest.raises(titra.SettingError, match=next(iter(setting))):
        kind(**setting)
