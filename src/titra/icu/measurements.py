"""From measurements at odd times to values on a grid."""

import numpy as np

from titra.arrays import Floats, Integers
from titra.icu.records import HOUR, Records


def latest_known(time: Integers, known: Integers, rule: Integers, grid: Integers) -> Integers:
    """For each moment, the newest record among those stored by then, or -1. The records are in order of `known`.

    A value that is stored late never displaces a newer one, and a correction displaces what it corrects.
    """
    by_age = np.lexsort((-rule, time))
    newest = by_age[np.maximum.accumulate(np.argsort(by_age))]
    return np.append(newest, -1)[np.searchsorted(known, grid, side="right") - 1]


def unexpired(value: Floats, age: Floats, lasts: float) -> Floats:
    """NaN once a value is older than it `lasts`, both in hours."""
    return np.where(age > lasts, np.float32("nan"), value)


def carried_forward(records: Records, grid: Integers, lasts: float) -> tuple[Floats, Floats]:
    """The newest value until it expires, and the hours since it was measured.

    The value of a period, such as an infusion's rate, holds until its end is known, and is then 0.
    """
    newest = latest_known(records.time, records.known, records.rule, grid)
    ends = np.append(np.where(records.until > records.time, records.known_until, np.inf), np.inf)[newest]
    value = np.append(records.value, np.float32("nan"))[newest]
    age = ((grid - np.append(records.time, np.nan)[newest]) / HOUR).astype(np.float32)
    return np.where(np.isfinite(ends), value * (grid < ends), unexpired(value, age, lasts)), age


def fitted(records: Records, grid: Integers) -> Floats:
    """The paper's support vector regression through the whole stay, which puts later values into earlier states."""
    from sklearn.svm import SVR

    value = records.value.astype(float)
    if len(value) == 0 or value.min() == value.max():
        return np.full(len(grid), value[0] if len(value) else np.nan, np.float32)
    gaps = np.diff(np.unique(records.time)).astype(float)
    width = 2 * max(HOUR, float(np.median(gaps)) if len(gaps) else 0)
    curve = SVR(C=1, epsilon=0.1, gamma=0.5).fit(records.time[:, None] / width, (value - value.mean()) / value.std())
    return np.clip(value.mean() + value.std() * curve.predict(grid[:, None] / width), value.min(), value.max()).astype(
        "f"
    )
