"""The records of many stays on one axis of seconds, where each stay has a stretch of its own.

One search then serves all stays, and no window reaches from one into the next.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.recipes import kernels
from titra.recipes.fields import EVER

STRETCH = 1 << 32
# Later than any record of a stay, counted from its start.
NEVER = 2 * EVER


def stay_of(time: Integers) -> Integers:
    return (time + EVER) >> 32


def ranges(low: Integers, high: Integers) -> tuple[Integers, Integers]:
    """Every whole number from each `low` to before its `high`, and which range each is in."""
    counts = np.maximum(high - low, 0)
    owner = np.repeat(np.arange(len(low)), counts)
    return np.arange(len(owner)) + (low - np.cumsum(counts) + counts)[owner], owner


def ever_newest(time: Integers, known: Integers, rank: Integers) -> Integers:
    """The records that were the newest when they were stored, so both their times rise. The lower `rank` is newer."""
    order = np.lexsort((-rank, time, known))
    age = np.argsort(np.lexsort((-rank[order], time[order])))
    order = order[age == np.maximum.accumulate(age)]
    # One that was outranked at once was never seen.
    return order[(np.diff(time[order], append=-STRETCH) != 0) | (np.diff(known[order], append=-STRETCH) != 0)]


@dataclass(frozen=True, eq=False)
class Moments:
    """Times at which to look, each with the `cut` after which nothing that was stored counts."""

    time: Integers
    cut: Integers
    hindsight: bool = False
    # What has been worked out for these moments.
    memo: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.time)

    @classmethod
    def as_known(cls, time: Integers) -> "Moments":
        return cls(time, time)

    @classmethod
    def in_hindsight(cls, time: Integers) -> "Moments":
        return cls(time, stay_of(time) * STRETCH + NEVER, True)


class Window(NamedTuple):
    """Each end counts if it is `closed`."""

    start: Integers
    end: Integers
    closed_start: bool = False
    closed_end: bool = True

    def among(self, time: Integers) -> tuple[Integers, Integers]:
        low = np.searchsorted(time, self.start, "left" if self.closed_start else "right")
        return low, np.searchsorted(time, self.end, "right" if self.closed_end else "left")


class Records(NamedTuple):
    """One concept's records in order of `time`, and among those of one time with the one that counts last.

    Each could first be seen at `known`. A period also has an `until`, which was known at `known_until`. `series`
    tells apart the ways in which it was recorded.
    """

    time: Integers
    known: Integers
    until: Integers
    known_until: Integers
    value: Floats
    series: Integers

    @classmethod
    def of_points(cls, time: Integers, value: Floats) -> "Records":
        """Known at once."""
        return cls(time, time, time, time, value, np.zeros(len(time), np.int64))

    def part(self, chosen: Flags | Integers | slice) -> "Records":
        return Records._make(column[chosen] for column in self)

    def newest(self, time: Integers, cut: Integers) -> tuple[Integers, Floats]:
        """The place of the newest record that was known, and its age in seconds: NaN where the stay has none."""
        at = kernels.newest(self.known, np.searchsorted(self.time, time, "right"), cut)
        age = time - np.append(self.time, -STRETCH)[at]
        return at, np.where(age < NEVER, age, np.nan)


NOTHING = Records.of_points(np.zeros(0, np.int64), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Courses:
    """Rates that run for a while, in order of their start. `times` is as `kernels.of_courses` takes it."""

    rate: Floats
    times: Integers

    @classmethod
    def of(cls, records: Records, *, hindsight: bool, lasts: int = 0, alone: int = 0) -> "Courses":
        """A rate with no end `lasts` some seconds, or until the next of its series.

        Where none came in that time, hindsight gives it the seconds `alone`.
        """
        charted = records.until == records.time
        parts = [(records.part(~charted), stay_of(records.time[~charted]) * STRETCH + NEVER)]
        for series in np.unique(records.series[charted]):
            own = records.part(charted & (records.series == series))
            # At one time, a stop outranks a rate.
            rank = (own.value != 0).astype(np.int64)
            own = own.part(np.lexsort((own.known, -rank, own.time)) if hindsight else ever_newest(*own[:2], rank))
            following, told = (np.append(it[1:], np.iinfo(np.int64).max) for it in own[:2])
            longest = own.time + lasts
            until = np.where(following <= longest, following, own.time + alone if hindsight else longest)
            parts.append((own._replace(until=until, known_until=np.where(following <= longest, told, until)), longest))
        times = np.concatenate([np.stack([it.time, it.until, it.known, it.known_until, cap], 1) for it, cap in parts])
        order = np.argsort(times[:, 0], kind="stable")
        return cls(np.concatenate([it.value for it, _ in parts])[order], times[order])

    @cached_property
    def _reach(self) -> tuple[Integers, Integers]:
        """The latest that any course so far can seem to run, and the starts."""
        _, until, _, told, cap = self.times.T
        return np.maximum.accumulate(np.minimum(np.maximum(until, told), cap)), self.times[:, 0].copy()

    def over(self, how: int, start: Integers, end: Integers, cut: Integers) -> Floats:
        low, high = np.searchsorted(self._reach[0], start), np.searchsorted(self._reach[1], end)
        return kernels.of_courses(how, self.rate, self.times, low, high, start, end, cut)

    def at(self, time: Integers, cut: Integers) -> Floats:
        return self.over(kernels.MAX, time, time + 1, cut)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some `stays` with their `records`. Concepts that are `absent` have no table in the source."""

    stays: pd.DataFrame
    records: Mapping[str, Records]
    absent: frozenset[str]
    # Whether periods of ventilation must be found from the ventilator's settings.
    charted_ventilation: bool
    # Whether a rate with no end is charted again about every hour, as in CareVue.
    hourly_rates: bool

    @cached_property
    def start(self) -> Integers:
        return np.arange(len(self.stays)) * STRETCH

    @cached_property
    def end(self) -> Integers:
        return self.start + self.stays["length"].to_numpy(np.int64)

    def moment(self, column: str) -> Integers:
        """Of something that happens once to a stay, or NEVER."""
        return self.start + np.minimum(self.stays[column].fillna(NEVER).to_numpy(np.int64), NEVER)
