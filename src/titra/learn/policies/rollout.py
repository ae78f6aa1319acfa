"""A policy at work in a Gymnasium environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from titra.arrays import Integers
from titra.data.actions import positions
from titra.data.names import Label, listing
from titra.data.rows import named_columns
from titra.errors import SettingError, require_whole
from titra.learn.policies.policy import Policy, require_policy


def roll_out(
    policy: Policy,
    environment: Any,
    episodes: int = 10,
    *,
    columns: Sequence[str] | None = None,
    actions: Sequence[Label] | None = None,
    max_steps: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Follow a policy in a Gymnasium environment, drawing each action from its probabilities and keeping to its hold.

    An environment has no clinician, so where the policy defers, the action is drawn from its model of usual care.

    Parameters
    ----------
    policy : Policy
        The policy to follow.
    environment : gymnasium.Env
        Its actions must be discrete. An ``action_mask`` in its info rules actions out.
    episodes : int
        How many to run.
    columns : sequence of str, optional
        Names for the values of an array observation. The default is x0, x1 and so on.
    actions : sequence, optional
        The policy's label for each of the environment's actions. The default is their numbers.
    max_steps : int
        An episode is truncated after this many steps.
    seed : int
        For one seed, every policy meets the same starts.

    Returns
    -------
    pandas.DataFrame
        A row for each episode, with its `total` reward, its `discounted` return at the policy's discount, its `steps`,
        whether it `terminated`, and the `seed` of its reset. A truncated return lacks what would have followed.
    """
    require_policy(policy)
    for name, value, least in (("episodes", episodes, 1), ("max_steps", max_steps, 1), ("seed", seed, 0)):
        require_whole(name, value, least)
    places = _places(policy, environment, actions)
    start, rows = int(environment.action_space.start), []
    for sequence in np.random.SeedSequence(seed).spawn(episodes):
        # Apart, so that for one seed every policy meets the same starts.
        reset, draws = sequence.generate_state(2).tolist()
        rng, (observation, info) = np.random.default_rng(draws), environment.reset(seed=reset)
        rewards: list[float] = []
        episode, taken, terminated, truncated = policy.start_episode(), None, False, False
        while not (terminated or truncated or len(rewards) == max_steps):
            allowed = np.asarray(info["action_mask"], bool)[places] if "action_mask" in info else None
            advice = episode.advise(_row(observation, columns), previous=taken, allowed=allowed)
            code = rng.choice(len(places), p=list(advice.probabilities.values()))
            observation, reward, terminated, truncated, info = environment.step(start + int(places[code]))
            taken = policy.actions[code]
            rewards.append(float(reward))
        discounted = float(policy.discount ** np.arange(len(rewards)) @ rewards)
        rows.append((sum(rewards), discounted, len(rewards), bool(terminated), reset))
    return pd.DataFrame(rows, columns=["total", "discounted", "steps", "terminated", "seed"])


def _places(policy: Policy, environment: Any, labels: Sequence[Label] | None) -> Integers:
    """Where each of the policy's actions stands among the environment's."""
    from gymnasium.spaces import Discrete

    space = getattr(environment, "action_space", None)
    if not isinstance(space, Discrete):
        found = f"the action space {space}" if space is not None else f"a {type(environment).__name__}"
        raise SettingError(f"A rollout needs one Gymnasium environment with Discrete actions, but got {found}.")
    labels = list(range(space.start, space.start + space.n) if labels is None else labels)
    if len(labels) != space.n:
        raise SettingError(f"actions must label each of the environment's {space.n} actions, not {len(labels)}.")
    places = positions(policy.actions, labels)
    if unknown := [str(label) for label, place in zip(policy.actions, places, strict=True) if place < 0]:
        raise SettingError(
            f"The policy takes {listing(unknown)}, and the environment's actions are "
            f"{listing(list(map(str, labels)))}. Give `actions`: the policy's label for each of those, in order."
        )
    return places


def _row(observation: Any, columns: Sequence[str] | None) -> Any:
    if isinstance(observation, Mapping):
        if columns is not None:
            raise SettingError("These observations have names of their own. Leave `columns` out.")
        return {name: column[0] for name, column in named_columns(_as_batch(observation)).items()}
    parts = observation if isinstance(observation, tuple) else (observation,)
    values = [value for part in parts for value in np.ravel(part).tolist()]
    if columns is not None and not len(set(columns)) == len(columns) == len(values):
        raise SettingError(f"columns must give each of an observation's {len(values):,} values its own name.")
    return values if columns is None else dict(zip(columns, values, strict=True))


def _as_batch(observation: Any) -> Any:
    if isinstance(observation, Mapping):
        return {name: _as_batch(value) for name, value in observation.items()}
    return [observation]
