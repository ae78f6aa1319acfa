"""What a table's times say beyond the order of its rows: how long each row lasts, and which stage it is."""

from typing import NamedTuple

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.disclosure import FEWEST_PATIENTS, are_enough, patients_by
from titra.data.ordering import EVEN, steps
from titra.data.trajectories import Trajectories
from titra.errors import TableError

_NEARLY_ALL = 0.9


def gaps_follow_the_action(data: Trajectories) -> bool:
    """Whether rows last clearly longer after one action than after another, by a quarter of the usual gap or more."""
    if data.usual_gap is None:
        return False
    rows = np.delete(np.arange(len(data)), data.last)
    action, lasts = data.action[rows], data.durations[rows]
    common = patients_by(action, data.row_patient[rows]) >= min(FEWEST_PATIENTS, data.patients)
    count = np.maximum(np.bincount(action), 1)
    mean = np.bincount(action, lasts) / count
    error = np.sqrt(np.bincount(action, (lasts - mean[action]) ** 2)) / count
    shortest, longest = (mean + 3 * error)[common].min(initial=np.inf), (mean - 3 * error)[common].max(initial=0)
    return bool(longest - shortest > EVEN - 1)


class Schedule(NamedTuple):
    """The `times` of the steps that nearly all episodes share, from their first. Few episodes outlast `end`."""

    times: tuple[float, ...]
    end: float

    @classmethod
    def of(cls, data: Trajectories) -> "Schedule | None":
        """Of a staged table every step's time, and otherwise the first. None if episodes keep no common clock."""
        times = []
        for step in range(data.lengths.max() if data.staged else 1):
            rows = data.first[data.lengths > step] + step
            shared = data.time[rows] == (time := np.median(data.time[rows]))
            if shared.mean() < _NEARLY_ALL or not are_enough(data.row_patient[rows[shared]]):
                return None
            times.append(float(time))
        return cls(tuple(times), times[0] + float(f"{4 * np.median(data.time[data.last] - times[0]):.1g}"))

    def steps(self, time: Floats, offsets: Integers, source: str, *, staged: bool, whole: bool) -> Integers:
        """Each row's step in another table. Raises if that is unclear, or if episodes must be `whole` and are not."""
        counted, starts, start = steps(offsets), time[offsets[:-1]], self.times[0]
        place = np.minimum(np.searchsorted(self.times, time), len(self.times) - 1)
        if staged and np.array_equal(np.take(self.times, place), time):
            if not whole or not place[offsets[:-1]].any():
                return counted if whole else place
        elif staged:
            if np.mean((starts == start) | (np.diff(offsets) >= len(self.times))) > 0.5:
                return counted
        elif not whole or np.mean((start < starts) & (starts <= self.end)) <= 0.5:
            return counted
        raise TableError(
            f"{source}: the policy's episodes began at time {start:g}, and these do not. Give each episode's rows from "
            "its start, timed in the same way. If each one's first row here is its start, pass --allow-shift time."
        )
