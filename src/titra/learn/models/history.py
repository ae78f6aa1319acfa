"""What an episode's earlier rows say, as a fixed number of columns. One pass over the rows builds them all."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.trajectories import Trajectories
from titra.forest.compiling import as_input, kernel

OF_READINGS = FIRST, LAST, LOWEST, HIGHEST, RECENT, MEAN, TWO_AGO, THREE_AGO = range(8)
OF_TREATMENTS = PREVIOUS, LATELY, TOTAL = range(8, 11)
UNCHANGED, STEP = 11, 12
# Those that can be carried on from row to row.
RUNNING = frozenset(range(STEP + 1)) - {TWO_AGO, THREE_AGO}
# What the newest row counts for in a recent mean.
_NEWEST = 0.3


class Summary(NamedTuple):
    """One column of the history. `of` is the column of a reading, or the code of an action.

    ========= ====================================================================================
    FIRST     The earliest known reading
    LAST      The latest known reading before this row, or with none, this row's
    LOWEST    The lowest known reading, this row's included. HIGHEST likewise
    RECENT    The known readings' mean with exponential weights, this row's included
    MEAN      Their plain mean
    TWO_AGO   The reading of two rows before, or early on that of the first row. THREE_AGO likewise
    PREVIOUS  1 if the row before took the action
    LATELY    The mean of PREVIOUS with exponential weights
    TOTAL     The earlier rows that took the action
    UNCHANGED The rows for which the previous action has been in force
    STEP      The earlier rows
    ========= ====================================================================================
    """

    kind: int
    of: int = 0


def summarise(summaries: Sequence[Summary], readings: Floats, action: Integers, step: Integers) -> Floats:
    """[rows, summaries]. No row's summary depends on its own action, or on a later row.

    Rows are in order of episode and time, `step` counts them from 0 in each episode, and a missing reading is NaN.
    """
    return carry_on(summaries, readings, np.roll(action, 1), step, np.zeros((1, 2 * len(summaries))))


def carry_on(summaries: Sequence[Summary], readings: Floats, previous: Integers, step: Any, kept: Floats) -> Floats:
    """As `summarise`, from the action before each row, and two running values `kept` for each summary.

    With one row of `kept`, the rows follow one another. Otherwise each is the next of its own episode, only whether
    its `step` is 0 counts, and the summaries must be RUNNING ones.
    """
    kind, of = np.array(summaries, np.intp).reshape(-1, 2).T
    given = as_input(readings, np.float32), as_input(previous, np.intp), as_input(step, np.intp)
    return _summarise(as_input(kind), as_input(of), *given, kept)


def changing(readings: Floats, data: Trajectories) -> list[int]:
    """The columns that change within some episode. The others are their own history."""
    before, after = readings[:-1], readings[1:]
    same = (before == after) | (np.isnan(before) & np.isnan(after)) | (data.step[1:, None] == 0)
    return np.flatnonzero(~same.all(axis=0)).tolist()


@kernel(error_model="numpy")
def _summarise(
    kind: Integers, of: Integers, readings: Floats, previous: Integers, step: Integers, running: Floats
) -> Floats:
    out = np.empty((len(step), len(kind)), np.float32)
    for row in range(len(step)):
        own = running[row if len(running) > 1 else 0]
        kept, known = own[: len(kind)], own[len(kind) : 2 * len(kind)]
        if step[row] == 0:
            kept[:], known[:] = 0, 0
        for at in range(len(kind)):
            if kind[at] == TWO_AGO or kind[at] == THREE_AGO:
                out[row, at] = readings[row - min(step[row], 2 + (kind[at] == THREE_AGO)), of[at]]
                continue
            if kind[at] <= MEAN:
                value, before = readings[row, of[at]], kept[at] if known[at] else np.nan
                if value == value:
                    known[at] += 1
                    if known[at] == 1 or kind[at] == LAST:
                        kept[at] = value
                    elif kind[at] == LOWEST:
                        kept[at] = min(kept[at], value)
                    elif kind[at] == HIGHEST:
                        kept[at] = max(kept[at], value)
                    elif kind[at] != FIRST:
                        kept[at] += (value - kept[at]) * (_NEWEST if kind[at] == RECENT else 1 / known[at])
                shown = kept[at] if known[at] else np.nan
                out[row, at] = before if kind[at] == LAST and before == before else shown
                continue
            if step[row]:
                taken = previous[row] == of[at]
                if kind[at] == PREVIOUS:
                    kept[at] = taken
                elif kind[at] == LATELY:
                    kept[at] += (taken - kept[at]) * _NEWEST
                elif kind[at] == TOTAL:
                    kept[at] += taken
                elif kind[at] == UNCHANGED and previous[row] != known[at]:
                    kept[at], known[at] = 1, previous[row]
                else:
                    kept[at] += 1
            out[row, at] = kept[at]
    return out
