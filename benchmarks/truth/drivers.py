"""Simulated processes in which something unrecorded sways every dose. They try titra's way of telling a habit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from titra.arrays import Array, Floats, Integers
from titra.synthetic.simulator import Luck, Step

from .histories import Binary, either


@dataclass
class Swayed(Binary):
    """Twelve days, on each of which a trait of unit variance adds `sway` times itself to the log odds of a dose.

    A dose earns `benefit` at once, and each unit of the trait adds `bearing` to the last reward. With a `response`,
    the trait also tells whom a dose suits, so that clinicians do better than any fixed course. It keeps the share
    `lasting` of itself from one day to the next.
    """

    benefit: float = 0.0
    bearing: float = 0.0
    response: float = 0.0
    lasting: float = 1.0
    sway: float = 0.6

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([luck.normal(), np.zeros((luck.count, 2))])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"pain": luck.normal().round(2)}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return either(expit(0.5 * seen["pain"].to_numpy() + self.sway * state[:, 0]))

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        trait, earned, day = state.T
        reward, earned = self.benefit * action + self.response * trait * (action - 0.5), earned + trait / 12
        reward += (day == 11) * self.bearing * earned + 0.3 * luck.normal()
        trait = self.lasting * trait + (1 - self.lasting**2) ** 0.5 * luck.normal()
        return Step(np.column_stack([trait, earned, day + 1]), reward, day == 11)


@dataclass
class Extremes(Binary):
    """Patients at either end of an unrecorded trait get the lowest or the highest of three doses, and fare worst.

    The drug does nothing, and over all patients the trait is uncorrelated with the outcome.
    """

    harm: float
    actions = (0, 1, 2)

    def start(self, luck: Luck) -> Floats:
        return np.column_stack([luck.normal(), np.zeros(luck.count)])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {"pain": luck.normal().round(2)}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        lean = 0.3 * seen["pain"].to_numpy() + 0.5 * state[:, 0]
        return softmax(np.column_stack([-lean, np.full(len(seen), 0.7), lean]), axis=1)

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        last = state[:, 1] == 11
        return Step(state + np.eye(2)[1], last * (luck.normal() - self.harm * state[:, 0] ** 2), last)
