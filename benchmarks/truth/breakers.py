"""Simulated processes written against the finished method, each aimed at something that it assumes. None was tuned."""

import numpy as np
import pandas as pd
from scipy.special import expit

from titra.arrays import Array, Floats, Integers
from titra.synthetic.simulator import Luck, Step

from .drivers import Swayed
from .histories import Binary, Product, either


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


class Triple(Product):
    """As for the product of two columns, but of three. It is aimed at the search for products, which stops at two."""

    def severity(self, state: Floats) -> Floats:
        return state[:, 3] * state[:, 8] * state[:, 10]


class Fleeting(Swayed):
    """What clinicians see and do not record is new each day, and sets that day's reward. The drug does nothing.

    It is aimed at the check for hidden drivers, which needs one to last. No method could tell this from an effect.
    """

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        day = state[:, 2]
        return Step(
            np.column_stack([luck.normal(), 0 * day, day + 1]), 0.1 * state[:, 0] + 0.3 * luck.normal(), day == 11
        )
