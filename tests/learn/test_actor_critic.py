import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import titra
from tables import chain, observed, sign_task, steps
from titra.learn.models.neighbours import Sample
from titra.learn.networks.actor_critic_step import advantage_push
from titra.learn.networks.replay import Replay
from titra.learn.networks.training import product
from titra.learn.rules.network import Actor, Critic, Scaler, new_layers
from titra.synthetic import FiniteProcess, following

DISCOUNT = 0.9


def process(seed):
    """Five states and three actions, with clinicians who act at random in their own way in each."""
    rng = np.random.default_rng(seed)
    moves = np.concatenate([0.95 * rng.dirichlet(np.full(5, 0.4), (5, 3)), np.full((5, 3, 1), 0.05)], axis=2)
    rewards = np.repeat(rng.normal(size=(5, 3, 1)), 6, axis=2)
    return FiniteProcess(moves, rewards, np.full(5, 0.2), rng.dirichlet(np.full(3, 3.0), 5), np.eye(5))


def learned(world, supervision, **settings):
    learner = titra.SupervisedActorCritic(supervision=supervision, discount=DISCOUNT, **settings)
    return following(learner.fit(titra.read(observed(world.log(3_000, 0)))).recommend, range(3))(world.states())


def replay_of(frame, discount):
    data, rng = titra.read(frame), np.random.default_rng(0)
    x = data.state.to_numpy(np.float32)
    return Replay.of(data, Sample.of(x, data.action, 2), discount, x, rng)


@pytest.mark.parametrize("seed", range(3))
def test_a_weight_of_1_clones_and_a_weight_of_0_reaches_the_optimum(seed):
    world, values = process(seed), np.zeros(6)
    for _ in range(300):
        values[:5] = np.sum(world.transitions * (world.rewards + DISCOUNT * values), axis=2).max(axis=1)
    best, usual = values[:5].mean(), world.value(world.usual_care, DISCOUNT)
    errors = np.abs(learned(world, 1) - world.usual_care)
    assert errors.mean() < 0.02
    assert errors.max() < 0.06
    assert world.value(learned(world, 0), DISCOUNT) == pytest.approx(best, abs=0.03 * (best - usual))
    assert usual < world.value(learned(world, 0.5), DISCOUNT) < best


def test_the_papers_update_improves_on_the_clinicians():
    world = process(0)
    clone, plain = (learned(world, weight, optimizer="sgd", signal="td") for weight in (1, 0))
    assert clone == pytest.approx(world.usual_care, abs=0.1)
    assert world.value(plain, DISCOUNT) > world.value(world.usual_care, DISCOUNT) + 1


def test_the_critic_learns_the_exact_values_of_its_actor():
    world = chain(slip=0.1, ending=0.05)
    replay = replay_of(observed(world.log(1_000, 0)), DISCOUNT)
    ((networks,),) = titra.SupervisedActorCritic().train(replay, [(0, 1.0)])
    q = replay.origin + replay.unit * networks.critic.values(networks.critic.trunk(np.array([[0.0, 1]])))
    exact = [replace(world, start=start).value(world.usual_care, DISCOUNT) for start in np.eye(2)]
    assert (
        pytest.approx(np.sum(world.transitions * (world.rewards + DISCOUNT * np.append(exact, 0)), 2), abs=0.1) == q.T
    )


def test_a_censored_episode_is_no_ending():
    replay = replay_of(steps([10] * 50, ended=False).assign(reward=1.0), DISCOUNT)
    ((networks,),) = titra.SupervisedActorCritic(steps=2_000).train(replay, [(0, 0.5)])
    q = replay.origin + replay.unit * networks.critic.values(networks.critic.trunk(replay.inputs.T))
    assert q == pytest.approx(10, abs=0.1)


def test_runs_trained_together_are_those_trained_alone():
    replay, learner = replay_of(sign_task(), DISCOUNT), titra.SupervisedActorCritic(steps=50)
    *_, together = learner.train(replay, [(0, 0.2), (1, 0.7)], checkpoints=[3, 10])
    ((alone,),) = learner.train(replay, [(1, 0.7)])
    np.testing.assert_allclose(together[1].actor[0][0], alone.actor[0][0], atol=1e-3)
    assert np.abs(together[0].actor[0][0] - alone.actor[0][0]).max() > 0.1


def test_the_units_of_rewards_and_states_change_nothing():
    frame = sign_task()
    scaled = frame.assign(reward=1e4 * frame.reward, x=300 + 50 * frame.x)
    learner = titra.SupervisedActorCritic(steps=2_000)
    one, other = (learner.fit(titra.read(it)).recommend(it).p_b for it in (frame, scaled))
    assert np.abs(one - other).mean() < 0.01


def test_deeper_networks_learn_from_what_is_missing():
    frame = sign_task().assign(x=lambda it: it.x.where(it.x < 0), empty=np.nan, constant=3)
    policy = titra.ActorCritic(hidden=(16, 16), steps=2_000).fit(titra.read(frame))
    query = pd.DataFrame({"episode": [0, 1], "time": 0, "x": [-1, np.nan], "empty": 5, "constant": 1e6})
    assert policy.recommend(query).action.tolist() == ["a", "b"]


def test_the_gradients_by_hand():
    import jax

    # The slope of the expected gain in each logit.
    logits, gains = np.array([[0.0], [1], [-1]]), np.array([[3.0], [0], [5]])
    slope = jax.grad(lambda it: (jax.nn.softmax(it, axis=0) * gains).sum())(logits)
    np.testing.assert_allclose(advantage_push(jax.nn.softmax(logits, axis=0), gains), slope, rtol=1e-5)
    weights, x = np.array([[1.0, 2], [3, 4], [5, 6]]), np.array([[1.0], [-1]])
    by_weights, by_x = jax.grad(lambda *it: (product(*it) * gains).sum(), (0, 1))(weights, x)
    assert (by_weights.tolist(), by_x.tolist()) == ([[3, -3], [0, 0], [5, -5]], [[28], [36]])


def test_the_critic_is_one_network_over_the_state_and_the_one_hot_action():
    rng = np.random.default_rng(0)
    critic, x = Critic(new_layers((3, 20, 1), rng), rng.normal(size=(2, 20))), rng.normal(size=(3, 1))
    (weights, bias), (last, offset) = critic.layers
    for action, one_hot in enumerate(np.eye(2)[:, :, None]):
        hidden = np.maximum(np.hstack([weights, critic.action.T]) @ np.vstack([x, one_hot]) + bias[:, None], 0)
        assert critic.values(critic.trunk(x))[action] == pytest.approx((last @ hidden + offset)[0])
        assert critic.value(critic.trunk(x), one_hot) == pytest.approx((last @ hidden + offset)[0])


def test_two_actors_multiply_their_probabilities():
    first = [(np.zeros((2, 1)), np.log([0.2, 0.8]))]
    second = [(np.array([[0, 0], [0, np.log(3)]]), np.zeros(2))]
    actor = Actor(Scaler.fit(np.zeros((1, 1)), np.zeros(1, int)), first, np.arange(4), second)
    allowed = np.array([[True] * 4, [True, False, True, False]])
    assert actor.probabilities(np.zeros((2, 1)), allowed) == pytest.approx(
        np.array([[0.1, 0.1, 0.2, 0.6], [1 / 3, 0, 2 / 3, 0]])
    )


def test_advice_does_not_import_jax(tmp_path):
    titra.ActorCritic(steps=1).fit(titra.read(sign_task(20))).save(tmp_path / "p")
    sign_task(2).to_csv(tmp_path / "t.csv")
    command = [sys.executable, "-X", "importtime", "-m", "titra", "recommend", "p", "t.csv", "--out", "a.csv"]
    imported = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    assert "titra.learn.rules.network" in imported
    assert " jax" not in imported


@pytest.mark.parametrize(
    "setting",
    [{"supervision": 2}, {"hidden": ()}, {"hidden": 10**6}, {"steps": 0}, {"optimizer": "x"}, {"learning_rate": 0}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(titra.SettingError, match=next(iter(setting))):
        titra.SupervisedActorCritic(**setting)
