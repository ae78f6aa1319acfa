"""Car on the hill (Ernst, Geurts and Wehenkel 2005), the standard test of fitted Q iteration."""

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.synthetic.episodes import Chooser, mean_return, or_usual_care, run_episodes

_EVEN = np.full(2, 0.5)


class CarOnTheHill:
    """Car on the hill (Ernst, Geurts and Wehenkel 2005), the standard test of fitted Q iteration.

    Action 0 pushes left and action 1 right. The car must reach the top on the right, and not too fast.

    Attributes
    ----------
    discount : float
        The paper's 0.95.
    """

    discount = 0.95

    def log(self, episodes: int, seed: int) -> pd.DataFrame:
        """Simulate random actions, from rest at the bottom of the valley.

        Parameters
        ----------
        episodes : int
            How many to simulate.
        seed : int
            Fixes the table.

        Returns
        -------
        pandas.DataFrame
            A table for `titra.read`, whose state is `position` and `speed`.
        """
        start = np.tile([-0.5, 0.0], (episodes, 1))
        return self._run(start, lambda seen: np.full((len(seen), 2), 0.5), seed, limit=10_000)

    def value(self, policy: Chooser, repeats: int = 20) -> float:
        """Give the paper's score, which is the mean return from a 17 by 17 grid of starts.

        Parameters
        ----------
        policy : callable
            From `following`.
        repeats : int
            The episodes from each start.

        Returns
        -------
        float
        """
        grid = np.stack(np.meshgrid(np.linspace(-1, 1, 17), np.linspace(-3, 3, 17)), axis=-1).reshape(-1, 2)
        return mean_return(self._run(np.tile(grid, (repeats, 1)), policy, seed=0, limit=200), self.discount)

    def _run(self, start: Floats, policy: Chooser, seed: int, limit: int) -> pd.DataFrame:
        def observe(state: Floats) -> pd.DataFrame:
            return pd.DataFrame(state, columns=["position", "speed"])

        rng = np.random.default_rng(seed)
        return run_episodes(
            start, observe, lambda _, seen: or_usual_care(policy(seen), _EVEN), self._advance, rng, limit
        )

    @staticmethod
    def _advance(state: Floats, action: Integers) -> tuple[Floats, Floats, Flags]:
        position, speed = state.T
        for _ in range(100):
            flattening = 1 + 5 * position**2
            slope = np.where(position < 0, 2 * position + 1, flattening**-1.5)
            bend = np.where(position < 0, 2.0, -15 * position * flattening**-2.5)
            acceleration = (8 * action - 4 - 9.81 * slope - speed**2 * slope * bend) / (1 + slope**2)
            position, speed = position + 0.001 * speed, speed + 0.001 * acceleration
        reward = np.where((position < -1) | (np.abs(speed) > 3), -1.0, (position > 1) * 1.0)
        return np.column_stack([position, speed]), reward, reward != 0
