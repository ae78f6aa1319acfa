"""A simulated blood pressure clinic that loses most of its patients to follow-up."""

import numpy as np
import pandas as pd

from titra.arrays import Array, Floats, Integers
from titra.synthetic.simulator import Luck, Simulator, Step, leaning


class Clinic(Simulator):
    """Each year brings none, one or two drugs, and is worth 1 less their burden. A stroke or a bad fall ends it all.

    Drugs lower the pressure, and so the risk of stroke, most of all in diabetes. In the old they cause falls.
    Clinicians go by the reading and the last prescription alone.
    """

    actions = (0, 1, 2)
    discount = 0.9

    def followed(self, patients: int, seed: int, dropout: float = 0.2) -> pd.DataFrame:
        """A log in which each patient, whatever their health, is lost after each year with the chance `dropout`."""
        years = np.random.default_rng([seed, 1]).geometric(dropout, patients)
        log = self.log(patients, seed, years.max())
        return log[log["time"] < years[log["episode"]]].reset_index(drop=True)

    def start(self, luck: Luck) -> Floats:
        untreated, age, diabetes = 155 + 14 * luck.normal(), (50 + 35 * luck.uniform()).round(), luck.uniform() < 0.3
        return np.column_stack([untreated, age, diabetes, np.zeros(luck.count)])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        untreated, age, diabetes, drugs = state.T
        systolic = (untreated - 12 * drugs + 5 * luck.normal()).round()
        return {"systolic": systolic, "age_at_entry": age, "diabetes": diabetes, "drugs": drugs}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return leaning((0.6 * seen["drugs"] + (seen["systolic"] - 138) / 25).to_numpy(), len(self.actions), 0.8)

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        untreated, age, diabetes, _ = state.T
        stroke = 0.03 * np.exp((untreated - 12 * action - 140) / 28 + (age - 67) / 25 + 0.6 * diabetes)
        fall = 0.004 * action**2 * np.exp((age - 70) / 8)
        untreated = 155 + 0.9 * (untreated - 155) + 6 * luck.normal()
        state = np.column_stack([untreated, age, diabetes, action])
        return Step(state, 1 - 0.02 * action, risk=-np.expm1(-stroke - fall))
