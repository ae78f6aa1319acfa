"""A policy at work in titra's simulators, which run many episodes side by side."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import positions
from titra.data.names import Label
from titra.learn.policies.policy import Policy
from titra.learn.rules.deferring import Decisions
from titra.synthetic.episodes import PREVIOUS, Agent
from titra.synthetic.simulator import allowed_in


class Ward:
    """Many simulated episodes under one policy, each at its own bed. An episode begins where `previous` is -1."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._kept = policy, policy.memory.blank(0) if policy.memory else np.empty((0, 0))

    def decisions(self, beds: Integers, x: Floats, allowed: Flags, previous: Integers) -> Decisions:
        """Fresh decisions for the next encoded row at each of these beds."""
        if not (memory := self._policy.memory):
            return self._policy.decisions(x, allowed, previous)
        if (lacking := beds.max() + 1 - len(self._kept)) > 0:
            self._kept = np.vstack([self._kept, memory.blank(lacking)])
        recalled = memory.advance(kept := self._kept[beds] * (previous >= 0)[:, None], x, previous)
        self._kept[beds] = kept
        return self._policy.decisions(x, allowed, previous, recalled)


def agent_of(policy: Policy, actions: Sequence[Label]) -> Agent:
    """For a process with these `actions`."""
    ward, layout = Ward(policy), np.eye(len(actions))[positions(policy.actions, actions)]
    places = policy.places([*actions, None])

    def advise(seen: pd.DataFrame) -> Floats:
        x = policy.encoder.encode(seen, seen["time"].to_numpy(), "the simulator")
        previous = places[seen[PREVIOUS]] if policy.needs_previous else np.full(len(seen), -1)
        beds = seen["episode"].to_numpy() if policy.memory else previous
        chances, defers = ward.decisions(beds, x, allowed_in(seen, policy.actions), previous)
        return (chances * ~defers[:, None]) @ layout

    return Agent(advise, policy.hold, policy.needs_history)
