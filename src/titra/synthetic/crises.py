"""Simulated admissions for pain crises, several for each patient."""

import numpy as np
import pandas as pd

from titra.arrays import Array, Floats, Integers
from titra.synthetic.simulator import Luck, Simulator, Step, leaning


class Crises(Simulator):
    """Each day costs its pain and the opioid's side effects, until the pain is below 2.

    Some patients recover slowly and suffer more in all of their admissions, and no column shows it. Opioids help
    less with tolerance, and harm more with age. Clinicians go by the pain alone.
    """

    actions = ("oral", "intravenous", "infusion")
    discount = 0.99
    admissions = 4

    def start(self, luck: Luck) -> Floats:
        patient = np.cumsum(luck.uniform() < 1 / self.admissions).clip(max=luck.count - 1)
        traits = np.column_stack([luck.normal(), (18 + 50 * luck.uniform()).round(), luck.uniform() < 0.35])
        return np.column_stack([5 + 4 * luck.uniform(), traits[patient], patient])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        pain, _, age, tolerant, patient = state.T
        pulse = (75 + 3 * pain + 8 * luck.normal()).round()
        return {"patient": patient.astype(int), "pain": pain.round(1), "pulse": pulse, "age": age, "tolerant": tolerant}

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        return leaning((seen["pain"].to_numpy() - 3) / 3.5, len(self.actions), 0.9)

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        pain, frailty, age, tolerant, _ = state.T
        relief = 0.9 * np.exp(-0.35 * frailty) + 0.08 * action * pain * (1 - 0.6 * tolerant)
        pain = np.clip(pain - relief + luck.normal(), 0, 10)
        cost = (0.3 + pain / 10) * np.exp(0.2 * frailty) + 0.08 * action**2 * (age / 45) ** 2
        return Step(np.column_stack([pain, state[:, 1:]]), -cost, pain < 2)
