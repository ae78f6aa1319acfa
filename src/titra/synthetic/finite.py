"""Processes with finitely many states, where any policy's value is one linear solve."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.synthetic.episodes import run_episodes
from titra.synthetic.exact import moves_of, state_values


@dataclass(frozen=True)
class FiniteProcess:
    """A process with finitely many states, in which any policy's value is found exactly.

    Parameters
    ----------
    transitions, rewards : numpy.ndarray
        Indexed by state, action and next state. Next states past the last state are endings.
    start : numpy.ndarray
        The chance of starting in each state.
    usual_care : numpy.ndarray
        The clinicians' probabilities, as states by actions.
    features : numpy.ndarray
        What the table shows of each state, as states by features.
    noise : float
        The error of each feature in each row, as a share of that feature's standard deviation over the states.
    """

    transitions: Floats
    rewards: Floats
    start: Floats
    usual_care: Floats
    features: Floats
    noise: float = 0.0

    @classmethod
    def icu_sepsis(cls, path: Path) -> "FiniteProcess":
        """Load ICU-Sepsis (Choudhary, Gupta and Thomas).

        Parameters
        ----------
        path : path
            The dynamics.npz of its release.

        Returns
        -------
        FiniteProcess
        """
        with np.load(path) as file:
            names = "tx_mat", "r_mat", "d_0", "expert_policy", "state_cluster_centers"
            return cls(*(file[name][:713] for name in names))

    def observe(self, state: Integers, rng: np.random.Generator | None = None) -> pd.DataFrame:
        """Without `rng`, free of noise."""
        features = self.features[state]
        if self.noise and rng:
            features = features + self.noise * self.features.std(axis=0) * rng.standard_normal(features.shape)
        return pd.DataFrame(features, copy=False).add_prefix("x")

    def states(self, draws: int = 1, seed: int = 0) -> pd.DataFrame:
        """List every state as an episode of one row, for asking a policy what it would do.

        Parameters
        ----------
        draws : int
            How many times each state comes, with new noise.
        seed : int
            Fixes the noise.

        Returns
        -------
        pandas.DataFrame
            A table for `titra.Policy.recommend`.
        """
        rows = np.arange(draws * len(self.start))
        return self.observe(rows % len(self.start), np.random.default_rng(seed)).assign(episode=rows, time=0)

    def log(self, episodes: int, seed: int, limit: int = 10_000) -> pd.DataFrame:
        """Simulate usual care.

        Parameters
        ----------
        episodes : int
            How many to simulate.
        seed : int
            Fixes the table.
        limit : int
            An episode is censored after this many rows.

        Returns
        -------
        pandas.DataFrame
            A table for `titra.read`, whose state is x0, x1 and so on.
        """
        rng = np.random.default_rng(seed)

        def advance(state: Integers, action: Integers) -> tuple[Integers, Floats, Flags]:
            following = self._following(state, action, rng.random(len(state)))
            return following, self.rewards[state, action, following], following >= len(self.start)

        def number(state: Integers) -> pd.DataFrame:
            return pd.DataFrame({"state": state})

        start = rng.choice(len(self.start), episodes, p=self.start)
        log = run_episodes(start, number, lambda state, _: self.usual_care[state], advance, rng, limit)
        features = self.observe(log.pop("state").to_numpy(), rng)
        return pd.concat([log.iloc[:, :2], features, log.iloc[:, 2:]], axis=1)

    def moves(self, discount: float) -> Floats:
        reward = np.einsum("san,san->as", self.transitions, self.rewards)
        return moves_of(discount * self.transitions[:, :, : len(self.start)].swapaxes(0, 1), reward)

    def value(self, policy: Floats, discount: float, hold: int = 1) -> float:
        """Solve for a policy's exact expected return.

        Parameters
        ----------
        policy : numpy.ndarray
            Its probabilities, as states by actions. A row of zeros defers to usual care.
        discount : float
            The weight of the next row's rewards.
        hold : int
            The rows that a decision is kept for.

        Returns
        -------
        float
        """
        return float(self.start @ state_values(self.moves(discount), policy, hold, self.usual_care))

    @cached_property
    def _cumulative(self) -> Floats:
        return np.cumsum(self.transitions, axis=2)

    def _following(self, state: Integers, action: Integers, luck: Floats) -> Integers:
        """By bisection, because reading each row's whole distribution would be most of a log's cost."""
        target = luck * self._cumulative[state, action, -1]
        low, high = np.zeros_like(state), np.full_like(state, self.transitions.shape[2] - 1)
        while (low < high).any():
            middle = (low + high) // 2
            past = self._cumulative[state, action, middle] <= target
            low, high = np.where(past, middle + 1, low), np.where(past, high, middle)
        return low
