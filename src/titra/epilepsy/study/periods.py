"""Logs hold each rate for a period. What they say about a decision lies in those periods and their switches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers

# After this long at one rate, a slice is taken to have forgotten the one before.
SETTLED_SECONDS = 60.0


@dataclass(frozen=True, eq=False)
class Periods:
    """For rows of decisions in order: each row's action, and whether it begins an episode."""

    action: Integers | Floats
    first: Flags

    @cached_property
    def switch(self) -> Flags:
        return ~self.first & (self.action != np.roll(self.action, 1))

    @cached_property
    def _starts(self) -> Integers:
        return np.flatnonzero(self.first | self.switch)

    @cached_property
    def period(self) -> Integers:
        return np.cumsum(self.first | self.switch) - 1

    @cached_property
    def elapsed(self) -> Integers:
        """The rows of its period that come before each row."""
        return np.arange(len(self.action)) - self._starts[self.period]

    @cached_property
    def remaining(self) -> Integers:
        """The rows of its period from each row on."""
        return self.lengths - self.elapsed

    @cached_property
    def lengths(self) -> Integers:
        """The rows of each row's period."""
        return np.bincount(self.period)[self.period]

    @cached_property
    def rose(self) -> Flags:
        """Whether each row's period began with a step up."""
        return (self.switch & (self.action > np.roll(self.action, 1)))[self._starts[self.period]]

    def fresh(self, rows: float) -> Flags:
        """Whether each row is among the first so many after a switch."""
        return self.switch[self._starts[self.period]] & (self.elapsed < rows)

    def held(self, chosen: Floats, hold: int) -> Floats:
        """The choice in force at each row, when one is made on rows 0, `hold`, 2 * `hold` of an episode."""
        rows = np.arange(len(chosen))
        return chosen[rows - (rows - np.maximum.accumulate(rows * self.first)) % hold]

    def settled(self, step: float) -> Flags:
        """The rows after a period's first minute, for the actions that have enough of them."""
        rows = self.elapsed >= SETTLED_SECONDS / step
        actions, counts = np.unique(self.action[rows], return_counts=True)
        return rows & np.isin(self.action, actions[counts * step >= SETTLED_SECONDS / 2])

    def means(self, values: Floats | Flags, rows: Flags) -> dict[float, float]:
        return pd.Series(values[rows]).groupby(self.action[rows]).mean().to_dict()

    def steady(self, step: float) -> Flags:
        """The rows that show best what each fixed rate does: settled ones, or else its periods' second halves.

        A short period is flattered by any faster pacing before it, so it counts only for rates above those that
        did settle, and a very short one only for the fastest.
        """
        settled = self.settled(step)
        unsettled = self.action > self.action[settled].max(initial=-1)
        fair = (self.lengths * step >= 0.75 * SETTLED_SECONDS) | (self.action == self.action.max())
        return settled | (unsettled & fair & (self.elapsed >= self.remaining - 1))

    def best(self, reward: Floats, step: float) -> float:
        means = self.means(reward, self.steady(step))
        return max(means, key=means.__getitem__)
