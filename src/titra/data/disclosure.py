"""What may be shown of patients: only what at least ten of them share. Patients are counted here, and never rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers

FEWEST_PATIENTS = 10
# In widths of the shared range: how far beyond it a value still counts in full.
_FENCE = 3


def patients_by(group: Integers, patient: Integers, groups: int = 0) -> Integers:
    """How many patients have a row in each group. A negative group is none."""
    count = int(patient.max(initial=0)) + 1
    return np.bincount(pd.unique((group.astype(np.int64) * count + patient)[group >= 0]) // count, minlength=groups)


def are_enough(patient: Integers) -> bool:
    """Whether the rows that have these patients may be described."""
    return int(np.count_nonzero(np.bincount(patient))) >= FEWEST_PATIENTS


class Shared(NamedTuple):
    """Ten patients have a value of `low` or less, and ten one of `high` or more. With few, `low` may pass `high`.

    In the `mean` and `deviation`, a value far beyond those counts as if it were nearer, so they do not give it away.
    """

    low: float
    high: float
    mean: float
    deviation: float

    @classmethod
    def of(cls, values: Floats, patient: Integers) -> "Shared | None":
        """None if fewer than ten patients have a value."""
        starts = np.flatnonzero(np.diff(patient, prepend=-1))
        ends = np.full((2, patient.max(initial=0) + 1), np.nan)
        for extreme, own in zip((np.fmin, np.fmax), ends, strict=True):
            extreme.at(own, patient[starts], extreme.reduceat(values, starts).astype(float))
        lowest, highest = np.sort(ends[:, ~np.isnan(ends[0])])
        if len(lowest) < FEWEST_PATIENTS:
            return None
        low, high = float(lowest[FEWEST_PATIENTS - 1]), float(highest[-FEWEST_PATIENTS])
        # Where the two meet or cross, the middle ten patients say how wide the column is.
        middle = np.sort((lowest + highest) / 2)[len(lowest) // 2 - 5 :][1:9]
        least, most = min(low, middle[0]), max(high, middle[-1])
        fence = _FENCE * (most - least)
        near = np.clip(values[~np.isnan(values)].astype(float), least - fence, most + fence)
        return cls(low, high, float(near.mean()), float(near.std()) * (most > least))

    def holds(self, values: Floats) -> Flags:
        """Which of these thresholds or quantiles have ten patients on either side."""
        return (self.low <= values) & (values <= self.high)


def median_and_quartiles(values: Floats, patient: Integers) -> str:
    """As much of them as may be shown."""
    if (shared := Shared.of(values, patient)) is None:
        return ""
    shown = shared.holds(quartiles := np.nanquantile(values, [0.25, 0.5, 0.75]))
    low, median, high = (f"{it:,.0f}" if 1e3 <= abs(it) < 1e9 else f"{it:.4g}" for it in quartiles)
    return median * int(shown[1]) + f" ({low} to {high})" * int(shown.all())
