"""The loops behind every summary. Each skips the records that were not known by a query's `cut`."""

import numpy as np

from titra.arrays import Floats, Integers
from titra.forest.compiling import kernel

COUNT, SUM, MEAN, MIN, MAX, FIRST, LAST = range(7)
BY_NAME = {"count": COUNT, "sum": SUM, "mean": MEAN, "min": MIN, "max": MAX, "first": FIRST, "last": LAST}


@kernel()
def newest(known: Integers, high: Integers, cut: Integers) -> Integers:
    """For each query, the last record before `high` that was known, or -1."""
    found = np.empty(len(high), np.int64)
    for query in range(len(high)):
        at = high[query] - 1
        while at >= 0 and known[at] > cut[query]:
            at -= 1
        found[query] = at
    return found


@kernel()
def of_points(how: int, value: Floats, known: Integers, low: Integers, high: Integers, cut: Integers) -> Floats:
    """A summary of the records from `low` to before `high`. With none, a count or a sum is 0 and the others are NaN."""
    found = np.empty(len(low))
    for query in range(len(low)):
        count, total, chosen = 0, 0.0, np.nan
        for at in range(low[query], high[query]):
            if known[at] <= cut[query]:
                better = (how == MIN and value[at] < chosen) or (how == MAX and value[at] > chosen)
                if count == 0 or better or how == LAST:
                    chosen = value[at]
                count, total = count + 1, total + value[at]
        if how == MEAN and count:
            chosen = total / count
        found[query] = count if how == COUNT else total if how == SUM else chosen
    return found


@kernel()
def of_courses(
    how: int,
    rate: Floats,
    times: Integers,
    low: Integers,
    high: Integers,
    start: Integers,
    end: Integers,
    cut: Integers,
) -> Floats:
    """The SUM over time, the MIN or the MAX of the total rate from `start` to before `end`.

    A row of `times` is a course's start and end, when each was known, and the latest that it can run unconfirmed.
    One whose end was not yet known runs through the `cut`.
    """
    found = np.empty(len(low))
    begins, ends, rates = np.empty(len(rate), np.int64), np.empty(len(rate), np.int64), np.empty(len(rate))
    for query in range(len(low)):
        count, total = 0, 0.0
        for at in range(low[query], high[query]):
            stop = times[at, 1] if times[at, 3] <= cut[query] else min(times[at, 4], cut[query] + 1)
            begins[count], ends[count], rates[count] = max(times[at, 0], start[query]), min(stop, end[query]), rate[at]
            if times[at, 2] <= cut[query] and begins[count] < ends[count]:
                total += rate[at] * (ends[count] - begins[count])
                count += 1
        if how != SUM:
            # The total changes only where a course begins or ends.
            for turn in range(-1, count):
                moment = start[query] if turn < 0 else begins[turn] if how == MAX else ends[turn]
                level = 0.0
                for at in range(count):
                    level += rates[at] * (begins[at] <= moment < ends[at])
                if turn < 0 or (moment < end[query] and (level > total if how == MAX else level < total)):
                    total = level
        found[query] = total
    return found
