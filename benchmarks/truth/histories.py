"""Simulated processes whose row is not a Markov state, or whose log hides what matters. Each breaks one assumption."""

import numpy as np
import pandas as pd
from scipy.special import expit

from titra.arrays import Array, Floats, Integers
from titra.synthetic.simulator import Luck, Simulator, Step


def either(chance: Floats) -> Floats:
    """The probabilities of action 0 and action 1."""
    return np.column_stack([1 - chance, chance])


class Binary(Simulator):
    actions = (0, 1)
    discount = 1.0


class Chemotherapy(Binary):
    """Forty cycles, dosed by the toss of a coin. The tumour grows slowly, and each scan of it is very noisy.

    A dose costs at once, and pays by a little in every later cycle. The next row alone makes it look wasted.
    """

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([1 + 0.3 * luck.normal(), np.zeros(luck.count)])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"scan": (state[:, 0] + 0.8 * luck.normal()).round(2)}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(np.full(len(seen), 0.5))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        size, cycle = state.T
        size = np.maximum(size * (1.03 - 0.06 * action) + 0.03 * luck.normal(), 0)
        return Step(np.column_stack([size, cycle + 1]), -size - 0.3 * action, cycle == 39)


class FirstReading(Binary):
    """The reading on admission guides all six doses and sets the outcome. Nothing else matters."""

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([luck.normal(), np.zeros(luck.count)])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"reading": np.where(state[:, 1] == 0, state[:, 0], luck.normal()).round(2)}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(0.1 + 0.8 * expit(1.5 * state[:, 0]))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        last = state[:, 1] == 5
        return Step(state + np.array([0, 1]), last * 1.0 * (luck.uniform() < expit(1 - state[:, 0])), last)


class RareDeaths(Binary):
    """One decision. One patient in fifty dies, and one in ten gets a drug that does nothing."""

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([luck.normal(), luck.normal()])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"age": (60 + 12 * state[:, 0]).round(), "weight": (75 + 14 * state[:, 1]).round()}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(np.full(len(seen), 0.1))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        return Step(state, 1.0 * (luck.uniform() > 0.02), True)


class Arms(Simulator):
    """A trial of four arms, each kept for ten periods, as survival by periods. The third arm is the worst."""

    actions = (0, 1, 2, 3)
    discount = 1.0

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([luck.normal(), np.full(luck.count, -1), np.zeros(luck.count)])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"marker": (350 + 100 * state[:, 0]).round()}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return np.where(state[:, 1:2] < 0, 0.25, state[:, 1:2] == self.actions)

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        marker, _, period = state.T
        event = luck.uniform() < np.array([0.022, 0.022, 0.04, 0.026])[action] * np.exp(-0.5 * marker)
        return Step(
            np.column_stack([marker, action, period + 1]), 1.0 * (~event & (period == 9)), event | (period == 9)
        )


class Dropout(Binary):
    """Eight visits, and a drug that does nothing. Those who were ill at the visit before often leave if it is given."""

    def followed(self, patients: int, seed: int) -> pd.DataFrame:
        log = self.log(patients, seed)
        ill = log.groupby("episode")["symptoms"].shift(fill_value=0.0)
        leaves = np.random.default_rng([seed, 1]).random(len(log)) < 0.02 + 0.4 * log["action"] * expit(2 * ill - 1.5)
        return log[leaves.groupby(log["episode"]).cumsum() - leaves == 0].reset_index(drop=True)

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([luck.normal(), np.zeros(luck.count)])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"symptoms": (state[:, 0] + 0.7 * luck.normal()).round(2)}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(expit(0.5 + 0.4 * seen["symptoms"].to_numpy()))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        illness, visit = state.T
        well = (visit == 7) * 1.0 * (luck.uniform() < expit(0.5 - 1.5 * illness))
        return Step(np.column_stack([illness + 0.2 * luck.normal(), visit + 1]), well, visit == 7)


class Bedside(Binary):
    """Clinicians see a frailty that no column records, and spare the frail a drug that does nothing."""

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([luck.normal(), np.zeros(luck.count)])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"pulse": (80 + 10 * luck.normal()).round()}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(expit((seen["pulse"].to_numpy() - 80) / 20 - state[:, 0]))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        last = state[:, 1] == 7
        return Step(state + np.array([0, 1]), last * 1.0 * (luck.uniform() < expit(1 - state[:, 0])), last)


class Lagged(Binary):
    """Clinicians act on the reading of three rows ago, which also sets this row's reward. The drug does nothing."""

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([luck.normal(), np.zeros((luck.count, 4))])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"culture": state[:, 0].round(2)}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(expit(state[:, 3]))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        reward = luck.normal() - 0.5 * state[:, 3]
        return Step(np.column_stack([luck.normal(), state[:, :3], state[:, 4] + 1]), reward, state[:, 4] == 7)


class Weekly(Binary):
    """Over twelve days, clinicians act on the reading of a week ago, which also sets the reward. The drug does nothing.

    No running summary of the history holds that one reading.
    """

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([luck.normal(), np.zeros((luck.count, 8))])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"culture": state[:, 0].round(2)}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(expit(state[:, 7]))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        reward = luck.normal() - 0.5 * state[:, 7]
        return Step(np.column_stack([luck.normal(), state[:, :7], state[:, 8] + 1]), reward, state[:, 8] == 11)


class Product(Binary):
    """Two of twelve columns guide treatment and set the outcome, by their product alone. The drug does nothing.

    Neither column shows in a linear fit, or in a tree's first cut.
    """

    def severity(self, state: Floats) -> Floats:
        return state[:, 3] * state[:, 8]

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([*(luck.normal() for _ in range(12)), np.zeros(luck.count)])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {f"lab{at}": state[:, at].round(2) for at in range(12)}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(0.15 + 0.7 * expit(2 * self.severity(state)))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        last, well = state[:, 12] == 1, luck.uniform() < expit(1 - 1.5 * self.severity(state))
        return Step(state + np.eye(13)[12], 1.0 * (last & well), last)
