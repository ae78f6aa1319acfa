"""A policy at work in titra's simulators, which run many episodes side by side."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import positions
from titra.data.names import Label
from titra.learn.policies.policy import Policy
from titra.synthetic.episodes import PREVIOUS, Agent
from titra.synthetic.simulator import allowed_in


class Ward:
    """Many simulated episodes of a process with these `actions`, under one policy, and each at its own bed."""

    def __init__(self, policy: Policy, actions: Sequence[Label]) -> None:
        self._policy, self._kept = policy, policy.memory.blank(0) if policy.memory else np.empty((0, 0))
        self._layout = np.eye(len(actions))[positions(policy.actions, actions)]
        self._places = policy.places([*actions, None])

    def advise(self, beds: Integers, x: Floats, allowed: Flags, previous: Integers) -> Floats:
        """The chances of the process's actions for the next encoded row at each bed, or zeros to defer.

        `previous` holds places among those actions, and an episode begins where it is -1.
        """
        previous = self._places[previous]
        chances, defers = self._policy.decisions(x, allowed, previous, self._recall(beds, x, previous))
        return (chances * ~defers[:, None]) @ self._layout

    def _recall(self, beds: Integers, x: Floats, previous: Integers) -> Floats | None:
        if not (memory := self._policy.memory):
            return None
        if (lacking := beds.max() + 1 - len(self._kept)) > 0:
            self._kept = np.vstack([self._kept, memory.blank(lacking)])
        recalled = memory.advance(kept := self._kept[beds] * (previous >= 0)[:, None], x, previous)
        self._kept[beds] = kept
        return recalled


def agent_of(policy: Policy, actions: Sequence[Label]) -> Agent:
    """For a process with these `actions`."""
    ward = Ward(policy, actions)

    def advise(seen: pd.DataFrame) -> Floats:
        x = policy.encoder.encode(seen, seen["time"].to_numpy(), "the simulator")
        previous = seen[PREVIOUS].to_numpy() if policy.needs_previous else np.full(len(seen), -1)
        beds = seen["episode"].to_numpy() if policy.memory else previous
        return ward.advise(beds, x, allowed_in(seen, policy.actions), previous)

    return Agent(advise, policy.hold, policy.needs_history)
