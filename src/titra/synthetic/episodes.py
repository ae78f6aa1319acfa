"""Running many simulated episodes side by side."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from titra.arrays import Array, Flags, Floats, Integers

# From a frame of episode, time and state columns to each action's probability, as [rows, actions].
# A row of zeros leaves the decision to the process's own clinicians.
Chooser: TypeAlias = Callable[[pd.DataFrame], Floats]
# A chooser also sees this column: the code of the action before, or -1.
PREVIOUS = "previous action"


class Agent(NamedTuple):
    """A policy as a process runs it. It decides on rows 0, `hold`, 2 * `hold`, and repeats its action between.

    One that `remembers` must be shown each episode's rows in turn.
    """

    advise: Chooser
    hold: int = 1
    remembers: bool = False


def following(recommend: Callable[[pd.DataFrame], pd.DataFrame], actions: Iterable[object]) -> Chooser:
    """Turn a policy into the function that a simulated process's `value` takes.

    The process asks about one step at a time, so the policy must hold no decision. It is shown any earlier
    rows that it needs.

    Parameters
    ----------
    recommend : callable
        A policy's `recommend`.
    actions : iterable
        The process's actions, in its own order.

    Returns
    -------
    callable
        It takes a frame of states, and gives the probabilities as rows by actions. A row of zeros defers, and the
        process's own clinicians then choose.
    """
    labels, earlier = np.array(list(actions), object), list[pd.DataFrame]()
    columns, policy = [f"p_{label}" for label in labels], getattr(recommend, "__self__", None)

    def with_earlier_rows(seen: pd.DataFrame) -> pd.DataFrame:
        """The new rows keep their labels, and the earlier ones of the same episodes get negative ones."""
        if (seen[PREVIOUS] < 0).all():
            earlier.clear()
        else:
            taken = pd.Series(labels[seen[PREVIOUS]], seen["episode"])
            earlier[:] = [rows[rows["episode"].isin(taken.index)] for rows in earlier]
            earlier[-1] = earlier[-1].assign(action=taken[earlier[-1]["episode"]].to_numpy())
        earlier.append(seen.assign(action=None))
        table = pd.concat(earlier)
        return table.set_axis([*range(len(seen) - len(table), 0), *seen.index])

    def choose(seen: pd.DataFrame) -> Floats:
        asked = with_earlier_rows(seen) if getattr(policy, "needs_previous", False) else seen
        advice = recommend(asked).reindex(seen.index, columns=["defer", *columns], fill_value=0.0).to_numpy()
        return advice[:, 1:] * (1 - advice[:, :1])

    return choose


def or_usual_care(chances: Floats, usual: Floats) -> Floats:
    return np.where(chances.any(axis=-1, keepdims=True), chances, usual)


def draw(probabilities: Floats, rng: np.random.Generator) -> Integers:
    """One column for each row."""
    cumulative = np.cumsum(probabilities, axis=1)
    return (cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)


def run_episodes(
    state: Array,
    observe: Callable[[Array], pd.DataFrame],
    act: Callable[[Array, pd.DataFrame], Floats],
    advance: Callable[[Array, Integers], tuple[Array, Floats, Flags]],
    rng: np.random.Generator,
    limit: int,
) -> pd.DataFrame:
    """A table in titra's layout, with actions as codes. Episodes still running at `limit` are censored."""
    episode, previous, parts = np.arange(len(state)), np.full(len(state), -1), []
    for time in range(limit):
        seen = pd.concat([pd.DataFrame({"episode": episode, "time": time}), observe(state)], axis=1)
        probabilities = act(state, seen.assign(**{PREVIOUS: previous}))
        action = draw(probabilities, rng)
        state, reward, ended = advance(state, action)
        propensity = probabilities[np.arange(len(action)), action]
        parts.append(seen.assign(action=action, propensity=propensity, reward=reward, terminal=ended.astype(int)))
        state, episode, previous = state[~ended], episode[~ended], action[~ended]
        if not len(episode):
            break
    return pd.concat(parts).sort_values(["episode", "time"], ignore_index=True)


def mean_return(log: pd.DataFrame, discount: float) -> float:
    return float((log["reward"] * discount ** log["time"]).sum() / log["episode"].nunique())
