"""Labelled logs as one run of steps, and as the core's tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.data.reading import read
from titra.data.trajectories import Trajectories
from titra.epilepsy.control.pacing import choose
from titra.epilepsy.signals.features import NAMES
from titra.epilepsy.signals.logs import RECENT_NAMES, Log
from titra.epilepsy.signals.rewards import Rewards
from titra.epilepsy.study.periods import Periods
from titra.learn.policies.policy import Policy


@dataclass(frozen=True, eq=False)
class Steps:
    """At each frame's end: whether the slice was `seizing`, the `rate` then set, and whether a `seizure` followed."""

    slice: Integers
    time: Floats
    seizing: Flags
    rate: Floats
    seizure: Flags
    periods: Periods
    step: float

    @classmethod
    def of(cls, logs: Sequence[Log]) -> "Steps":
        time, rate, seizure, continues = (
            np.concatenate([getattr(log, name) for log in logs]) for name in ("time", "rate", "seizure", "continues")
        )
        rows, number = np.flatnonzero(continues), np.repeat(np.arange(len(logs)), [len(log.time) for log in logs])
        periods, step = Periods(rate[rows + 1], ~continues[rows - 1]), logs[0].framing.step
        return cls(number[rows], time[rows], seizure[rows], rate[rows + 1], seizure[rows + 1], periods, step)

    @cached_property
    def onsets(self) -> Floats:
        """The frames of each seizure, all charged to the step in which it began."""
        whole = Periods(self.seizure.astype(int), self.periods.first).remaining
        return (whole * (self.seizure & ~self.seizing)).astype(float)

    @cached_property
    def share(self) -> Floats:
        """Each step's share of its slice, so that every slice counts alike."""
        return 1 / np.bincount(self.slice)[self.slice]

    @cached_property
    def slices(self) -> Trajectories:
        """With a slice as the episode, whatever its gaps, because slices are the independent units."""
        columns = {"episode": self.slice, "time": np.arange(len(self.rate)), "action": self.rate > 0}
        return read(pd.DataFrame(columns | {"reward": -1.0 * self.seizure, "terminal": 0, "second": self.time}))


def table_of(logs: Sequence[Log], rewards: Rewards, *, recent: bool) -> Trajectories:
    """What a learner takes. Its episodes are numbered in the order of the logs, and its patients are the slices."""
    tables = pd.concat([log.table(rewards, recent=recent) for log in logs], ignore_index=True)
    # Numbered, because a file's name may read as missing, or as another file's episode.
    episode = pd.factorize(pd.MultiIndex.from_frame(tables[["patient", "episode"]]))[0]
    tables = tables.assign(episode=episode, patient=pd.factorize(tables["patient"])[0])
    return read(tables, state=NAMES + RECENT_NAMES * recent)


def replayed(policy: Policy, log: Log) -> Floats:
    """The rate that a policy would have in force after each frame of a log, were the signal the same."""
    return Periods(log.rate, ~np.roll(log.continues, 1)).held(choose(policy, log.state(recent=True)), policy.hold)
