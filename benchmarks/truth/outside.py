"""Other people's simulators, each imported from its file and given titra's plain table, with no column of history."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from titra.arrays import Array, Floats, Integers
from titra.synthetic.episodes import PREVIOUS, Agent, draw, or_usual_care

from .processes import LEARNED, Process, Truth, UsualCare

Row = dict[str, Array]
_ROLES = ["episode", "time", "action", "reward", "terminal"]


@cache
def _module(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def _table(columns: Row, state: Sequence[str]) -> pd.DataFrame:
    frame = pd.DataFrame({name: columns[name] for name in [*_ROLES, *state]})
    return frame.sort_values(["episode", "time"], ignore_index=True)


class _Holder:
    """Runs an agent step by step, keeping each episode's action or deferral between its decisions."""

    def __init__(self, agent: Agent, episodes: int, actions: int) -> None:
        self._agent, self._actions, self._deferred = agent, actions, np.zeros(episodes, bool)

    def chances(self, row: Row, episode: Integers, time: int, previous: Integers) -> Floats:
        if time % self._agent.hold:
            return np.eye(self._actions)[previous] * ~self._deferred[episode, None]
        chances = self._agent.advise(pd.DataFrame(row | {"episode": episode, "time": time, PREVIOUS: previous}))
        self._deferred[episode] = ~chances.any(axis=1)
        return chances


@dataclass(kw_only=True)
class Oberst(Process):
    """The sepsis model of Oberst and Sontag, whose clinicians are nearly deterministic. `view` hides some columns."""

    view: str
    actions: Sequence[int] = range(8)
    fixed: Sequence[str] = ("favourite", LEARNED)

    def __post_init__(self) -> None:
        self.rules = {"favourite": self._favourite}

    @cached_property
    def _model(self) -> Any:
        return _module(self.path).Sepsis()

    @cached_property
    def _states(self) -> pd.DataFrame:
        module = _module(self.path)
        return pd.DataFrame(module.STATES, columns=module.NAMES)[module.VIEWS[self.view]]

    @cached_property
    def _counts(self) -> pd.DataFrame:
        log = self.log(20_000, 2**40)
        return pd.crosstab([log[name] for name in self._states], log["action"])

    def _favourite(self, seen: pd.DataFrame) -> Floats:
        """The action that clinicians most often take in rows that look like this one."""
        counts = self._counts.reindex(pd.MultiIndex.from_frame(seen[list(self._states)]), fill_value=0)
        return np.eye(len(self.actions))[counts.to_numpy().argmax(axis=1)]

    def log(self, size: int, seed: int) -> pd.DataFrame:
        return _table(self._model.log(size, seed), list(self._states))

    def usual_care(self) -> UsualCare:
        spread = self.log(20_000, 2**40).groupby("episode")["reward"].sum().std()
        return UsualCare(self._model.value(self._model.usual), 0.0, float(spread), self._model.value(self._model.best))

    def gain(self, agent: Agent, seed: int, effort: float = 1) -> Truth:
        """Exact. The last three columns of a state spell the previous action, which on the first row is no action."""
        model, steps = self._model, _module(self.path).STEPS
        if agent.remembers:
            return self._simulated_gain(agent, seed, round(20_000 * effort))
        previous = self._states.iloc[:, -3:].to_numpy() @ [4, 2, 1]
        first, later = (agent.advise(self._states.assign(time=0, **{PREVIOUS: it})) for it in (-1, previous))
        # The values of keeping the previous action, and of staying deferred, until the next decision.
        held = deferred = np.zeros(len(previous))
        for time in reversed(range(steps)):
            own, theirs = model.backup(held), (model.backup(deferred) * model.usual).sum(axis=1)
            held, deferred = own[np.arange(len(own)), previous], theirs
            if time % agent.hold == 0:
                chances = later if time else first
                held = deferred = (own * chances).sum(axis=1) + (1 - chances.sum(axis=1)) * theirs
        return Truth(float(model.start @ held) - model.value(model.usual), 0.0)

    def _simulated_gain(self, agent: Agent, seed: int, episodes: int) -> Truth:
        """The sum of each action's exact advantage over usual care along simulated episodes, which has little noise."""
        model, rng, values, advantages = self._model, np.random.default_rng(seed), np.zeros(len(self._states)), []
        for _ in range(_module(self.path).STEPS):
            values = ((q := model.backup(values)) * model.usual).sum(axis=1)
            advantages.insert(0, q - values[:, None])
        state, running = rng.choice(len(values), episodes, p=model.start), np.arange(episodes)
        holder, action, gain = _Holder(agent, episodes, len(self.actions)), np.full(episodes, -1), np.zeros(episodes)
        for time, advantage in enumerate(advantages):
            row = {name: column.to_numpy()[state] for name, column in self._states.items()}
            action = draw(or_usual_care(holder.chances(row, running, time, action), model.usual[state]), rng)
            gain[running] += advantage[state, action]
            live = model.live[state := draw(model.move[action, state], rng)]
            state, running, action = state[live], running[live], action[live]
        return Truth.mean_of(gain)


@dataclass(kw_only=True)
class Care(Process):
    """An environment of EpiCare, logged under its SMART policy and seen through the symptoms alone."""

    environment: int = 1
    actions: Sequence[int] = range(16)
    fixed: Sequence[str] = (LEARNED,)

    @cached_property
    def _model(self) -> Any:
        return _module(self.path).EpiCare(self.environment)

    def log(self, size: int, seed: int) -> pd.DataFrame:
        return _table(self._model.run(self._model.smart, size, seed), [f"symptom{at}" for at in range(8)])

    def _returns(self, policy: Any, episodes: int, seed: int) -> Floats:
        log = self._model.run(policy, episodes, seed + 2**40)
        return np.bincount(log["episode"], log["reward"])

    @cached_property
    def _usual(self) -> Floats:
        return self._returns(self._model.smart, 400_000, 0)

    def usual_care(self) -> UsualCare:
        return UsualCare(*Truth.mean_of(self._usual), float(self._usual.std()))

    def gain(self, agent: Agent, seed: int, effort: float = 1) -> Truth:
        value, error = self.value(agent, round(20_000 * effort), seed)
        return Truth(value - float(self._usual.mean()), error)

    def value(self, agent: Agent, episodes: int, seed: int) -> Truth:
        holder = _Holder(agent, episodes, len(self.actions))

        def policy(row: Row) -> Floats:
            seen = {name: column for name, column in row.items() if name.startswith("symptom")}
            chances = holder.chances(seen, row["episode"], int(row["time"][0]), row["previous"])
            return or_usual_care(chances, self._model.smart(row))

        return Truth.mean_of(self._returns(policy, episodes, seed))


@dataclass(kw_only=True)
class Longitudinal(Process):
    """The vignettes of ltmle, a toxic variant, and the tumour model of Geng and others. `fixed` names their cases."""

    actions: Sequence[int] = range(2)

    @property
    def _cases(self) -> dict[str, tuple[Any, Any]]:
        return _module(self.path).CASES

    def _run(self, episodes: int, seed: int, rule: Any = None) -> Row:
        return self._cases[self.fixed[0]][0](episodes, np.random.default_rng(seed), rule)

    def _returns(self, episodes: int, seed: int, rule: Any = None) -> Floats:
        log = self._run(episodes, seed + 2**40, rule)
        return np.bincount(log["episode"], log["reward"])

    def log(self, size: int, seed: int) -> pd.DataFrame:
        log = self._run(size, seed)
        return _table(log, [name for name in log if name not in _ROLES and not name.startswith("h_")])

    @cached_property
    def _usual(self) -> Floats:
        return self._returns(600_000 // len(self.actions) * 2, 0)

    def usual_care(self) -> UsualCare:
        return UsualCare(*Truth.mean_of(self._usual), float(self._usual.std()))

    def probabilities(self, name: str, log: pd.DataFrame) -> Floats:
        # The constant rules only read their number of rows from that column.
        row = {column: log[column].to_numpy() for column in log} | {"h_previous": np.empty(len(log))}
        return np.eye(len(self.actions))[self._cases[name][1](row) * 1]

    def _gain_of(self, rule: Any, episodes: int, seed: int) -> Truth:
        value, error = Truth.mean_of(self._returns(episodes, seed, rule))
        return Truth(value - float(self._usual.mean()), error)

    def fixed_gain(self, name: str, seed: int) -> Truth:
        return self._gain_of(self._cases[name][1], 400_000, seed)

    def gain(self, agent: Agent, seed: int, effort: float = 1) -> Truth:
        episodes, rng = round(effort * 320_000 / len(self.actions) ** 2), np.random.default_rng([seed, 1])
        holder, taken = _Holder(agent, episodes, len(self.actions)), [np.full(episodes, -1)]

        def rule(row: Row) -> Integers:
            time, seen = len(taken) - 1, {name: it for name, it in row.items() if not name.startswith("h_")}
            chances = holder.chances(seen, np.arange(episodes), time, taken[-1])
            taken.append(draw(or_usual_care(chances, self._clinicians(row, time)), rng))
            return taken[-1]

        return self._gain_of(rule, episodes, seed)

    def _clinicians(self, row: Row, time: int) -> Floats:
        """These simulators cannot hand a decision back, so their clinicians' chances are stated here too."""
        if "size" in row:
            chance = 1 / (1 + np.exp(-5 / 13 * (row["h_mean"] - 6.5)))
            return np.column_stack([(1 - chance) ** 2, chance * (1 - chance), chance * (1 - chance), chance**2])
        chance = 1 / (1 + np.exp(-row["L"] - (row["W"] + row["h_previous"] if "W" in row else 0)))
        return np.column_stack([1 - chance, chance])
