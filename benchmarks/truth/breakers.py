"""Simulated processes written against the finished method, each aimed at something that it assumes. None was tuned."""

import numpy as np
import pandas as pd
from scipy.special import expit

from titra.arrays import Array, Floats, Integers
from titra.synthetic.simulator import Luck, Step

from .histories import Binary, either


class Cliff(Binary):
    """Each of eight doses helps a little, but from the seventh the drug is toxic. Usual care seldom gets that far.

    It is aimed at the assumption that departures from usual care interact only mildly.
    """

    def start(self, luck: Luck) -> Floats:
        return np.zeros((luck.count, 2))

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"pain": luck.normal().round(2)}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(expit(0.5 * seen["pain"].to_numpy() - 0.4))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        doses, last = state[:, 0] + action, state[:, 1] == 7
        well = luck.uniform() < expit(0.25 * doses - 0.8 - 2.0 * (doses >= 7))
        return Step(np.column_stack([doses, state[:, 1] + 1]), 1.0 * (last & well), last)


class Weekly(Binary):
    """Over twelve days, clinicians act on the reading of a week ago, which also sets the reward. The drug does nothing.

    It is aimed at the summaries of the history, none of which holds that one reading.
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

    It is aimed at the models: neither column shows in a linear fit, or in a tree's first cut.
    """

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([*(luck.normal() for _ in range(12)), np.zeros(luck.count)])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {f"lab{at}": state[:, at].round(2) for at in range(12)}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(0.15 + 0.7 * expit(2 * state[:, 3] * state[:, 8]))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        last, well = state[:, 12] == 1, luck.uniform() < expit(1 - 1.5 * state[:, 3] * state[:, 8])
        return Step(state + np.eye(13)[12], 1.0 * (last & well), last)
