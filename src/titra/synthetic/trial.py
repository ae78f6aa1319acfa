"""A simulated sequential multiple-assignment trial in depression."""

import numpy as np
import pandas as pd

from titra.arrays import Array, Floats, Integers
from titra.synthetic.simulator import Luck, Simulator, Step, allowed_in

_MEDICATION, _THERAPY, _BOTH, _NOT_YET = range(4)
_RESPONSE = 6


class TwoStageTrial(Simulator):
    """A simulated trial in depression, in which each patient is randomised twice.

    The first treatment is medication or therapy, and the second is the same, the other or both. The reward is the final
    fall in a symptom score. Each choice is randomised evenly, and responders are never switched.

    Medication suits severe cases, and therapy anxious ones. Responders do best to continue. Of the others, those on
    medication gain most from adding therapy, and those in therapy from switching.

    Attributes
    ----------
    actions : tuple of str
        "medication", "therapy" and "both".
    """

    actions = ("medication", "therapy", "both")
    discount = 1.0

    def start(self, luck: Luck) -> Floats:
        baseline, age, anxious = (24 + 4 * luck.normal()).round(), (20 + 50 * luck.uniform()).round(), luck.uniform()
        return np.column_stack([baseline, age, anxious < 0.4, np.zeros(luck.count), np.full(luck.count, _NOT_YET)])

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        baseline, age, anxious, fall, first = state.T
        responded = fall >= _RESPONSE
        return {
            "baseline": baseline,
            "age": age,
            "anxious": anxious,
            "improvement": fall,
            "responded": responded * 1,
            "first_treatment": np.array([*self.actions, "none"])[first.astype(int)],
            "allowed_medication": 1 - (responded & (first == _THERAPY)),
            "allowed_therapy": 1 - (responded & (first == _MEDICATION)),
            "allowed_both": 1 - (first == _NOT_YET),
        }

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        allowed = allowed_in(seen, self.actions)
        return allowed / allowed.sum(axis=1, keepdims=True)

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        baseline, age, anxious, fall, first = state.T
        begun = first != _NOT_YET
        opening = 5 - 0.03 * (age - 45) + np.where(action == _MEDICATION, 0.25 * (baseline - 24), 2 * anxious - 1)
        rescue = np.where(first == _MEDICATION, np.array([0, 1, 3])[action], np.array([2.5, 0, 1.5])[action])
        closing = 2 - 0.2 * fall + np.where(fall >= _RESPONSE, 1.5 * (action == first), rescue)
        fall = (fall + np.where(begun, closing, opening) + 3.5 * luck.normal()).round(1)
        return Step(np.column_stack([baseline, age, anxious, fall, action]), fall * begun, begun)
