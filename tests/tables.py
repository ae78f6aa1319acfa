"""Small simulated tables whose right answers can be worked out."""

import numpy as np
import pandas as pd

from titra.synthetic import FiniteProcess


def steps(lengths, seed=0, ended=True, actions=("a", "b")):
    """Episodes of the given lengths with one noise column, random actions and no reward yet."""
    rng = np.random.default_rng(seed)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    frame = pd.DataFrame({"episode": episode, "time": np.concatenate([np.arange(n) for n in lengths])})
    last = np.append(np.diff(episode) != 0, True)
    return frame.assign(
        x=rng.normal(size=len(frame)),
        action=rng.choice(actions, len(frame)),
        reward=0.0,
        terminal=(last & np.broadcast_to(ended, len(lengths))[episode]).astype(int),
    )


def sign_task(episodes=300, seed=0, length=3):
    """Action b pays where x is positive, and action a elsewhere."""
    frame = steps([length] * episodes, seed)
    noise = np.random.default_rng(seed + 1).normal(0, 0.3, len(frame))
    return frame.assign(reward=((frame.x > 0) == (frame.action == "b")) + noise)


def sticky(episodes=400, seed=0, length=8):
    """Clinicians keep the last action nine times in ten, and no column shows it. Action b pays where x is positive."""
    frame, rng = steps([length] * episodes, seed), np.random.default_rng(seed + 1)
    changes = (rng.random(len(frame)) < np.where(frame.time == 0, 0.5, 0.1)).reshape(-1, length)
    frame["action"] = np.where(changes.cumsum(axis=1).ravel() % 2, "b", "a")
    return frame.assign(reward=((frame.x > 0) == (frame.action == "b")) + rng.normal(0, 0.3, len(frame)))


def chain(slip=0.0, ending=0.0):
    """Two states. Action 1 changes state and action 0 stays. Staying in state 1 pays 1, and leaving it 0.2."""
    transitions, rewards = np.zeros((2, 2, 3)), np.zeros((2, 2, 3))
    for state in (0, 1):
        for action in (0, 1):
            transitions[state, action, [state ^ action, 1 - (state ^ action)]] = 1 - slip, slip
    transitions *= 1 - ending
    transitions[:, :, 2] = ending
    rewards[1, 0], rewards[1, 1] = 1, 0.2
    return FiniteProcess(transitions, rewards, np.array([1.0, 0]), np.full((2, 2), 0.5), np.array([[0.0], [1]]))


def observed(log):
    return log.drop(columns="propensity")


def probabilities(frame, **columns):
    """A table for `--probabilities`, with one keyword for each action."""
    return frame[["episode", "time"]].assign(**{f"p_{name.lstrip('_')}": it for name, it in columns.items()})


def probabilities_in(frame, policy):
    """The same for a chain's [state, action] policy."""
    return probabilities(frame, _0=policy[frame.x0.astype(int), 0], _1=policy[frame.x0.astype(int), 1])


def infusions(episodes=4_000, seed=0):
    """The reward is x - (fluid - 5 - x)^2 / 2 + pressor / 2. Clinicians give 4 + x on average."""
    rng = np.random.default_rng(seed)
    x, pressor = rng.normal(size=episodes), rng.integers(2, size=episodes)
    fluid = (4 + x + rng.normal(size=episodes)).round(1)
    reward = x - (fluid - 5 - x) ** 2 / 2 + pressor / 2 + rng.normal(0, 0.5, episodes)
    return pd.DataFrame({"episode": range(episodes), "x": x, "fluid": fluid, "pressor": pressor, "reward": reward})


def one_cure(episodes=1_500, seed=0, length=4):
    """One of four drugs cures each patient, and nothing shows which. A drug that has failed never works later."""
    frame = steps([length] * episodes, seed, actions=tuple("abcd"))
    cures = frame.action == np.random.default_rng(seed + 1).choice(list("abcd"), episodes)[frame.episode]
    ends = cures | (frame.terminal == 1)
    kept = (ends.groupby(frame.episode).cumsum() - ends) == 0
    return frame.assign(reward=cures * 1.0, terminal=ends * 1)[kept].reset_index(drop=True)


def with_a_driver(episodes, seed, harm, length=20):
    """A `trait` of each patient sways treatment, and costs `harm` at the end. The drug adds 0.02 a row."""
    frame, rng = steps([length] * episodes, seed), np.random.default_rng(seed + 1)
    trait = rng.normal(size=episodes)[frame.episode]
    given = rng.random(len(frame)) < 1 / (1 + np.exp(-0.6 * trait))
    outcome = rng.normal(size=len(frame)) - harm * trait
    return frame.assign(action=np.where(given, "b", "a"), reward=0.02 * given + frame.terminal * outcome, trait=trait)
