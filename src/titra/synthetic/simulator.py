"""Processes whose values are found by simulation, with the same luck under every policy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Array, Flags, Floats, Integers
from titra.synthetic.episodes import PREVIOUS, Agent, or_usual_care

# Once the discount falls below this, ever fewer episodes go on, and stand for the rest.
_LEAST_WEIGHT = 0.25


@dataclass(eq=False)
class Luck:
    """Random numbers for the episodes still `running`. Each keeps its own, whichever others have ended."""

    count: int
    rng: np.random.Generator
    running: Integers

    def uniform(self) -> Floats:
        return self.rng.random(self.count)[self.running]

    def normal(self) -> Floats:
        return self.rng.standard_normal(self.count)[self.running]

    def choice(self, probabilities: Floats) -> Integers:
        cumulative = np.cumsum(probabilities, axis=1)
        return (cumulative <= self.uniform()[:, None] * cumulative[:, -1:]).sum(axis=1)


class Step(NamedTuple):
    """`risk` is the chance of an event, such as death, that ends the episode and adds the process's `event_reward`."""

    state: Any
    reward: Floats
    ended: Flags | bool = False
    risk: Floats | float = 0.0


def allowed_in(seen: pd.DataFrame, actions: Sequence[object]) -> Flags:
    return np.column_stack([seen.get(f"allowed_{action}", np.ones(len(seen))) for action in actions]) > 0


class Simulator(ABC):
    """A state is anything that a mask of episodes can index. What a method draws must not depend on the actions."""

    actions: ClassVar[tuple[Any, ...]]
    discount: ClassVar[float]
    event_reward: ClassVar[float] = 0.0

    @abstractmethod
    def start(self, luck: Luck) -> Any: ...

    @abstractmethod
    def observe(self, state: Any, luck: Luck) -> dict[str, Array]: ...

    @abstractmethod
    def usual_care(self, seen: pd.DataFrame, state: Any, luck: Luck) -> Floats: ...

    @abstractmethod
    def advance(self, state: Any, action: Integers, luck: Luck) -> Step: ...

    def log(self, episodes: int, seed: int, limit: int = 1_000) -> pd.DataFrame:
        """Simulate usual care.

        Parameters
        ----------
        episodes : int
            How many to simulate.
        seed : int
            Fixes the table.
        limit : int
            An episode is censored after this many rows.

        Returns
        -------
        pandas.DataFrame
            A table for `titra.read`, with the true `propensity`.
        """
        luck, labels, parts = _luck(episodes, seed), np.array(self.actions), []
        going = np.ones(episodes, bool)
        for time, seen, action, chance, step in self._steps(None, luck, going):
            event = luck.uniform() < step.risk
            reward, ended = step.reward + self.event_reward * event, event | step.ended
            parts.append(seen.assign(action=labels[action], propensity=chance, reward=reward, terminal=ended * 1))
            going[luck.running] = ~ended & (time + 1 < limit)
        return pd.concat(parts).sort_values(["episode", "time"], ignore_index=True)

    def returns(self, agent: Agent | None, episodes: int, seed: int) -> Floats:
        """Unbiased for the value of `agent`, or of usual care. Events are weighted by their risk and not drawn."""
        luck, total, spared = _luck(episodes, seed), np.zeros(episodes), np.ones(episodes)
        going, patience = np.ones(episodes, bool), _LEAST_WEIGHT * luck.uniform()
        for time, _, _, _, step in self._steps(agent, luck, going):
            at, weight = luck.running, max(self.discount**time, _LEAST_WEIGHT)
            total[at] += weight * spared[at] * (step.reward + self.event_reward * step.risk)
            spared[at] *= 1 - step.risk
            going[at] = ~np.asarray(step.ended) & (self.discount ** (time + 1) > patience[at])
        return total

    def _steps(
        self, agent: Agent | None, luck: Luck, going: Flags
    ) -> Iterator[tuple[int, pd.DataFrame, Integers, Floats, Step]]:
        """Row after row, for the episodes that the caller leaves `going`."""
        state, time, action = self.start(luck), 0, np.full(luck.count, -1)
        deferred = np.zeros(luck.count, bool)
        while len(luck.running):
            seen = pd.DataFrame({"episode": luck.running, "time": time} | self.observe(state, luck))
            # Asked under every policy, so that all draw the same numbers.
            chances = self.usual_care(seen, state, luck)
            if agent:
                own = np.eye(len(self.actions))[action] * ~deferred[:, None]
                deciding = (time % agent.hold == 0) | (own * ~allowed_in(seen, self.actions)).any(axis=1)
                if deciding.any():
                    asked = seen.assign(**{PREVIOUS: action})
                    own[deciding] = agent.advise(asked if deciding.all() else asked[deciding])
                chances, deferred = or_usual_care(own, chances), ~own.any(axis=1)
            action = luck.choice(chances)
            step = self.advance(state, action, luck)
            yield time, seen, action, chances[np.arange(len(action)), action], step
            kept = going[luck.running]
            state, time, action, luck.running = step.state[kept], time + 1, action[kept], luck.running[kept]
            deferred = deferred[kept]


def _luck(episodes: int, seed: int) -> Luck:
    return Luck(episodes, np.random.default_rng(seed), np.arange(episodes))


def leaning(level: Floats, levels: int, spread: float) -> Floats:
    """Probabilities for clinicians who aim at `level` of an ordered treatment, and vary around it."""
    liking = np.exp(-0.5 * ((np.arange(levels) - np.clip(level, 0, levels - 1)[:, None]) / spread) ** 2)
    return liking / liking.sum(axis=1, keepdims=True)
