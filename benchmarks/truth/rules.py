"""Fixed policies that a clinician might propose. None was chosen by how well titra evaluates it."""

import numpy as np
import pandas as pd

from titra.arrays import Floats
from titra.synthetic import Dosing
from titra.synthetic.episodes import Chooser

_CHOICE = np.eye(3)


def constant(action: int, actions: int = 2) -> Chooser:
    return lambda seen: np.eye(actions)[np.full(len(seen), action)]


def dosing_by_kidneys(seen: pd.DataFrame) -> Floats:
    severity, creatinine = seen["severity"], seen["creatinine"]
    return _CHOICE[np.select([(creatinine > 2) & (severity < 6), (creatinine < 1.4) & (severity > 5)], [0, 2], 1)]


def high_dose_when_mild(seen: pd.DataFrame) -> Floats:
    """Clinicians never do this."""
    return np.where(seen[["severity"]] <= 3, _CHOICE[2], Dosing.usual_care(seen))


def medication_then_both(seen: pd.DataFrame) -> Floats:
    """One of the trial's embedded regimes: medication, with therapy added for those who do not respond."""
    first = seen["first_treatment"]
    return _CHOICE[np.select([first == "none", seen["responded"] == 0, first == "therapy"], [0, 2, 1], 0)]


def pressure_by_age(seen: pd.DataFrame) -> Floats:
    """Step up to a target of 135 under the age of 75. Give the older at most one drug, with a target of 150."""
    old = seen["age_at_entry"] >= 75
    above = seen["systolic"] - np.where(old, 150, 135)
    return _CHOICE[np.clip(seen["drugs"] + (above > 0) - (above < -15), 0, np.where(old, 1, 2)).to_numpy(int)]


def opioids_by_age(seen: pd.DataFrame) -> Floats:
    """An infusion for the young in pain, and one step less for age and for tolerance."""
    level = 1 + (seen["pain"] > 4) * 1 - (seen["age"] > 45) - (seen["tolerant"] > 0) * 1
    return _CHOICE[level.clip(0, 2).to_numpy(int)]
