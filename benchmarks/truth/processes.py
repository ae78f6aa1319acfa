"""The processes of the benchmark, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from titra import Policy
from titra.arrays import Floats
from titra.learn.policies.ward import agent_of
from titra.synthetic import Dosing, FiniteProcess
from titra.synthetic.dosing_grid import DosingGrid
from titra.synthetic.episodes import Agent, Chooser
from titra.synthetic.exact import best_policy, state_values
from titra.synthetic.simulator import Simulator

LEARNED = "learned"
# A truth that many runs share is worth this many times the work of one run's.
SHARED_EFFORT = 8


class Truth(NamedTuple):
    """`error` is the standard error that simulation leaves."""

    value: float
    error: float

    @classmethod
    def mean_of(cls, draws: Sequence[float] | Floats) -> "Truth":
        return cls(float(np.mean(draws)), float(np.std(draws, ddof=1) / len(draws) ** 0.5))


class UsualCare(NamedTuple):
    """`spread` is the SD of its returns. `optimum` is the best policy's value, where that is known."""

    value: float
    error: float
    spread: float
    optimum: float | None = None

    @classmethod
    def surviving(cls, survival: Truth, optimum: float | None) -> "UsualCare":
        return cls(*survival, (survival.value * (1 - survival.value)) ** 0.5, optimum)


@dataclass(kw_only=True)
class Process(ABC):
    """`fixed` names the policies that take turns in the fixed runs. `untried` is one that no log can judge.

    A `markov` process has rows that hold all that matters, or nearly. In a `confounded` one, clinicians saw more than
    the log holds. A `breaker` was written to defeat the finished method. `path` is a file that it needs, and
    `study_sizes` are further sizes for its studies alone.
    """

    sizes: tuple[int, ...]
    actions: Sequence[Any]
    discount: float = 1.0
    studies: int = 20
    markov: bool = False
    confounded: bool = False
    breaker: bool = False
    study_sizes: tuple[int, ...] = ()
    path: Path | None = None
    fixed: Sequence[str] = ("rule",)
    rules: Mapping[str, Chooser] = field(default_factory=dict)

    @abstractmethod
    def log(self, size: int, seed: int) -> pd.DataFrame: ...

    @abstractmethod
    def usual_care(self) -> UsualCare: ...

    @abstractmethod
    def gain(self, agent: Agent, seed: int, effort: float = 1) -> Truth:
        """The true value less usual care's. The work is in proportion to `effort`."""

    def agent(self, policy: Policy) -> Agent:
        return agent_of(policy, self.actions)

    def probabilities(self, name: str, log: pd.DataFrame) -> Floats:
        """Of a fixed policy, on a log's rows."""
        return self.rules[name](log)

    def fixed_gain(self, name: str, seed: int) -> Truth:
        return self.gain(Agent(self.rules[name]), seed, SHARED_EFFORT)

    def mean_gain(self, policies: Sequence[Policy], seed: int) -> Truth:
        """The policies share one policy's work, because their errors average out."""
        gains, errors = np.transpose(
            [
                (0.0, 0.0) if policy.always_defers else self.gain(self.agent(policy), seed + at, 1 / len(policies))
                for at, policy in enumerate(policies)
            ]
        )
        return Truth(float(gains.mean()), float(np.linalg.norm(errors) / len(policies)))


@cache
def _icu_sepsis(path: Path) -> tuple[FiniteProcess, Floats]:
    process = FiniteProcess.icu_sepsis(path)
    return process, process.moves(1)


@dataclass(kw_only=True)
class Sepsis(Process):
    path: Path
    noise: float = 0.0
    actions: Sequence[int] = range(25)
    fixed: Sequence[str] = (LEARNED, "commonest", LEARNED, "best common")

    def __post_init__(self) -> None:
        self.rules = {name: partial(self._by_state, name) for name in ("commonest", "best common")}

    @cached_property
    def finite(self) -> FiniteProcess:
        plain = _icu_sepsis(self.path)[0]
        return replace(plain, noise=self.noise) if self.noise else plain

    @property
    def _moves(self) -> Floats:
        return _icu_sepsis(self.path)[1]

    def log(self, size: int, seed: int) -> pd.DataFrame:
        return self.finite.log(size, seed).drop(columns="propensity")

    def usual_care(self) -> UsualCare:
        return UsualCare.surviving(Truth(self._usual, 0.0), float(self._values(best_policy(self._moves))))

    def gain(self, agent: Agent, seed: int, effort: float = 1) -> Truth:
        states = len(self.finite.start)
        if not self.noise:
            return Truth(float(self._values(agent.advise(self.finite.states()), agent.hold)) - self._usual, 0.0)
        advice = agent.advise(self.finite.states(4 * max(round(16 * effort), 1), seed))
        quarters = advice.reshape(4, -1, states, len(self.actions)).mean(axis=1)
        whole, *parts = self._values(np.stack([quarters.mean(axis=0), *quarters]), agent.hold)
        return Truth(float(whole) - self._usual, Truth.mean_of(parts).error)

    def _values(self, policies: Floats, hold: int = 1) -> Floats:
        return state_values(self._moves, policies, hold, self.finite.usual_care) @ self.finite.start

    @cached_property
    def _usual(self) -> float:
        return float(self._values(self.finite.usual_care))

    @cached_property
    def _tables(self) -> dict[str, Floats]:
        """Clinicians' commonest action in each state, and the best of those that they take a tenth of the time."""
        usual = self.finite.usual_care
        commonest = np.eye(len(self.actions))[usual.argmax(axis=1)]
        return {"commonest": commonest, "best common": best_policy(self._moves, (usual >= 0.1) | (commonest > 0))}

    def _by_state(self, name: str, seen: pd.DataFrame) -> Floats:
        from sklearn.metrics import pairwise_distances_argmin

        centres = self.finite.features
        scale = centres.std(axis=0)
        return self._tables[name][pairwise_distances_argmin(seen.filter(regex=r"^x\d").values / scale, centres / scale)]


@dataclass(kw_only=True)
class Dosed(Process):
    ward: Dosing
    markov: bool = True
    actions: Sequence[str] = Dosing.actions

    def log(self, size: int, seed: int) -> pd.DataFrame:
        return self.ward.log(size, seed).drop(columns="propensity")

    def usual_care(self) -> UsualCare:
        usual = Agent(self.ward.usual_care)
        value = self._mean(lambda grid: grid.value(usual), 0, SHARED_EFFORT)
        return UsualCare.surviving(value, self._mean(DosingGrid.optimum, 0, 1).value if self.ward.effect else None)

    def gain(self, agent: Agent, seed: int, effort: float = 1) -> Truth:
        if not self.ward.effect:
            return Truth(0.0, 0.0)
        if agent.remembers:
            episodes = round(60_000 * effort)
            value = self.ward.value(agent.advise, episodes)
            usual = self._mean(lambda grid: grid.value(Agent(self.ward.usual_care)), seed, 1)
            return Truth(value - usual.value, (value * (1 - value) / episodes) ** 0.5)
        return self._mean(lambda grid: grid.value(agent) - grid.value(Agent(self.ward.usual_care)), seed, effort)

    def _mean(self, measure: Callable[[DosingGrid], float], seed: int, effort: float) -> Truth:
        seeds = np.random.default_rng(seed).integers(2**62, size=max(round(8 * effort), 2))
        return Truth.mean_of([measure(DosingGrid(self.ward, 144, it)) for it in seeds])


@dataclass(kw_only=True)
class Simulated(Process):
    """A truth takes `episodes` simulated ones. `logger` gives the table that a user would have."""

    simulator: Simulator
    episodes: int
    logger: Callable[[int, int], pd.DataFrame]
    randomised: bool = False

    @classmethod
    def of(cls, simulator: Simulator, rule: Chooser, **settings: Any) -> "Simulated":
        given = {"actions": simulator.actions, "discount": simulator.discount, "logger": simulator.log} | settings
        return cls(simulator=simulator, rules={"rule": rule}, **given)

    def log(self, size: int, seed: int) -> pd.DataFrame:
        return self.logger(size, seed).drop(columns=[] if self.randomised else "propensity")

    def usual_care(self) -> UsualCare:
        rows = 1_000 if self.discount == 1 else round(np.log(0.02) / np.log(self.discount))
        log = self.simulator.log(self.episodes, _apart(0), rows)
        spread = (log["reward"] * self.discount ** log["time"]).groupby(log["episode"]).sum().std()
        returns = self.simulator.returns(None, 2 * SHARED_EFFORT * self.episodes, _apart(1))
        return UsualCare(*self._mean(returns), float(spread))

    def gain(self, agent: Agent, seed: int, effort: float = 1) -> Truth:
        returns = partial(self.simulator.returns, episodes=round(effort * self.episodes), seed=_apart(seed))
        return self._mean(returns(agent) - returns(None))

    @staticmethod
    def _mean(returns: Floats) -> Truth:
        """The error comes from runs of neighbouring episodes, because those may share a patient."""
        return Truth(float(returns.mean()), Truth.mean_of([it.mean() for it in np.array_split(returns, 20)]).error)


def _apart(seed: int) -> int:
    """A seed that no log uses."""
    return seed + 2**40
