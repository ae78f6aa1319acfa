"""Simulated wards for the kinds of question that `titra.compare` answers.

In each, sicker patients are treated more, treatment changes the next reading, and the first reading keeps a hold on
both treatment and outcome, so that no row is a Markov state.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import titra

STEPS = 5
# From the reading and what the clinician would have given, to what is given.
Change = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Question:
    """`change` is the `protocol` as the simulator runs it. `reading` holds the options of `titra.read`."""

    simulate: Callable[[int, np.random.Generator, Change | None], pd.DataFrame]
    protocol: Any
    change: Change
    reading: dict[str, Any] = field(default_factory=dict)

    def log(self, episodes: int, seed: int) -> pd.DataFrame:
        return self.simulate(episodes, np.random.default_rng(seed), None)

    def read(self, log: pd.DataFrame) -> titra.Trajectories:
        return titra.read(log, **self.reading)

    def truth(self, episodes: int = 1_000_000) -> tuple[float, float]:
        """The values of the protocol and of usual care. Nobody is censored under a change."""
        runs = (self.simulate(episodes, np.random.default_rng(0), it) for it in (self.change, lambda _, own: own))
        value, usual = (it[self.reading.get("event", "reward")].sum() / episodes for it in runs)
        return value, usual


def _table(steps: list[dict[str, np.ndarray]]) -> pd.DataFrame:
    parts = [pd.DataFrame(it).assign(episode=lambda it: it.index, time=at) for at, it in enumerate(steps)]
    table = pd.concat(parts, ignore_index=True)
    return table[table.pop("present")].reset_index(drop=True) if "present" in table else table


def _ward(choose: Callable[..., np.ndarray], effect: Callable[..., np.ndarray], names: list[str]) -> Callable[..., Any]:
    """Survival after five steps. `effect` gives the fall in severity and the harm that builds up."""

    def simulate(episodes: int, rng: np.random.Generator, change: Change | None) -> pd.DataFrame:
        age, first = rng.normal(size=(2, episodes))
        severity, harm, before, steps = first, 0.0, np.zeros((episodes, len(names))), []
        for _ in range(STEPS):
            given = choose(severity + 0.4 * first, age, before, rng)
            before = given = given if change is None else change(severity, given)
            steps.append(
                {"severity": severity, "age": age, "reward": 0, "terminal": 0} | dict(zip(names, given.T, strict=True))
            )
            fall, damage = effect(severity, given)
            severity, harm = 0.7 * severity + 0.1 * age - fall + rng.normal(0, 0.6, episodes), harm + damage
        alive = rng.random(episodes) < expit(1 - 0.9 * severity - 0.4 * first - 0.3 * age - harm)
        steps[-1] |= {"reward": 1 * alive, "terminal": 1}
        return _table(steps)

    return simulate


def _coin(need: np.ndarray, age: np.ndarray, before: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 1 * (rng.random(len(age)) < expit(0.9 * need - 0.2 * age + 0.5 * before[:, 0] - 0.4))[:, None]


def _dose(need: np.ndarray, age: np.ndarray, before: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (3 + 0.6 * need - 0.2 * age + 0.1 * before[:, 0] + rng.normal(size=len(age)))[:, None]


def _skewed(need: np.ndarray, age: np.ndarray, before: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Often none, and otherwise log-normal, in tens of millilitres."""
    amount = np.exp(5.8 + 0.35 * need + rng.normal(0, 0.6, len(age))).round(-1)
    return (amount * (rng.random(len(age)) < expit(0.8 + need)))[:, None]


def _both(need: np.ndarray, age: np.ndarray, before: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    fluid = _dose(need, age, before, rng)[:, 0]
    return np.column_stack([fluid, rng.random(len(age)) < expit(need - 0.3 * (fluid - 3) - 0.3)])


def _survival(exact: bool) -> Callable[..., pd.DataFrame]:
    """Sicker patients die sooner, leave later and are lost more. With `exact` times, all that happens between rows."""

    def simulate(episodes: int, rng: np.random.Generator, change: Change | None) -> pd.DataFrame:
        age, first = rng.normal(size=(2, episodes))
        severity, before, present, steps = first, np.zeros((episodes, 1)), np.ones(episodes, bool), []
        for step in range(STEPS):
            given = _coin(severity + 0.4 * first, age, before, rng)
            before = given = given if change is None else change(severity, given)
            logs = -2.5 + 0.7 * severity + 0.3 * first + 0.2 * age - 0.4 * given[:, 0], -2.3 - 0.5 * severity
            died, left, lost = (rng.exponential(np.exp(-it)) for it in (*logs, -2.5 + 0.7 * severity))
            lost = np.inf + lost if change else lost if exact else np.where(lost < 1, 1, np.inf)
            # After the last decision, exact times run on to twice its own.
            end = np.minimum.reduce([died, left, lost, np.full(episodes, 4.0 if exact and step == STEPS - 1 else 1.0)])
            row = {"severity": severity, "age": age, "action": given[:, 0], "died": died == end, "left": left == end}
            steps.append(row | {"present": present} | ({"weeks": step + end} if exact else {}))
            present = present & (np.minimum.reduce([died, left, lost]) > 1)
            severity = 0.7 * severity + 0.1 * age - 0.3 * given[:, 0] + rng.normal(0, 0.6, episodes)
        return _table(steps).astype({"died": int, "left": int})

    return simulate


def _above(severity: np.ndarray, own: np.ndarray) -> np.ndarray:
    return 1 * (severity > 0)[:, None]


def _drug(severity: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return given[:, 0] * 0.35 * (1 + np.tanh(severity)), 0.12 * given[:, 0]


def _fluid(severity: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 0.1 * (given[:, 0] - 3) * (1 + np.tanh(severity)), 0.03 * (given[:, 0] ** 2 - 10)


def _millilitres(severity: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 0.3 * np.tanh(given[:, 0] / 300), given[:, 0] / 1_500


def _two(severity: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    fall, harm = np.add(_fluid(severity, given), _drug(severity, given[:, 1:]))
    return fall + 0.05 * given[:, 1] * (given[:, 0] - 3), harm


_ABOVE, _EVENT = "CASE WHEN severity > 0 THEN 1 ELSE 0 END", {"event": "died", "competing": "left"}
QUESTIONS = {
    "threshold": Question(_ward(_coin, _drug, ["action"]), _ABOVE, _above),
    "guard": Question(
        _ward(_coin, _drug, ["action"]),
        "CASE WHEN severity > 0.5 THEN 1 ELSE action END",
        lambda severity, own: np.where(severity[:, None] > 0.5, 1, own),
    ),
    "shift": Question(_ward(_dose, _fluid, ["fluid"]), "fluid - 0.5", lambda _, own: own - 0.5, {"doses": "fluid"}),
    "skewed": Question(
        _ward(_skewed, _millilitres, ["fluid"]), "0.8 * fluid", lambda _, own: 0.8 * own, {"doses": "fluid"}
    ),
    "two-drugs": Question(
        _ward(_both, _two, ["fluid", "pressor"]),
        {"fluid": "fluid - 0.3", "pressor": "CASE WHEN severity > 0.5 THEN 1 ELSE pressor END"},
        lambda severity, own: np.column_stack([own[:, 0] - 0.3, np.where(severity > 0.5, 1, own[:, 1])]),
        {"action": "fluid,pressor", "doses": "fluid"},
    ),
    "survival": Question(_survival(False), _ABOVE, _above, _EVENT | {"horizon": STEPS}),
    "exact-times": Question(_survival(True), _ABOVE, _above, _EVENT | {"horizon": STEPS + 3, "follow_up": "weeks"}),
}
