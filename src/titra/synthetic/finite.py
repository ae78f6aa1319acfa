"""Processes with finitely many states, where any policy's value is one linear solve."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.synthetic.episodes import draw, run_episodes


@dataclass(frozen=True)
class FiniteProcess:
    """`transitions` and `rewards` are [state, action, next state]. Next states past the last one are endings."""

    transitions: Floats
    rewards: Floats
    start: Floats
    usual_care: Floats
    features: Floats

    @classmethod
    def icu_sepsis(cls, path: Path) -> "FiniteProcess":
        """ICU-Sepsis (Choudhary, Gupta and Thomas), from the `dynamics.npz` of its release."""
        with np.load(path) as file:
            names = "tx_mat", "r_mat", "d_0", "expert_policy", "state_cluster_centers"
            return cls(*(file[name][:713] for name in names))

    def observe(self, state: Integers) -> pd.DataFrame:
        return pd.DataFrame(self.features[state]).add_prefix("x")

    def states(self) -> pd.DataFrame:
        """Every state as an episode of one row, for asking a policy what it would do."""
        return self.observe(np.arange(len(self.start))).assign(episode=np.arange(len(self.start)), time=0)

    def log(self, episodes: int, seed: int, limit: int = 10_000) -> pd.DataFrame:
        rng = np.random.default_rng(seed)

        def advance(state: Integers, action: Integers) -> tuple[Integers, Floats, Flags]:
            following = draw(self.transitions[state, action], rng)
            return following, self.rewards[state, action, following], following >= len(self.start)

        start = rng.choice(len(self.start), episodes, p=self.start)
        return run_episodes(start, self.observe, lambda state, _: self.usual_care[state], advance, rng, limit)

    def value(self, policy: Floats, discount: float) -> float:
        """The exact expected return of `policy`, given as [state, action] probabilities."""
        states = len(self.start)
        onward = np.einsum("sa,san->sn", policy, self.transitions[:, :, :states])
        reward = np.einsum("sa,san,san->s", policy, self.transitions, self.rewards)
        return float(self.start @ np.linalg.solve(np.eye(states) - discount * onward, reward))
