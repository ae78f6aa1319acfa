"""A simulated ward where sicker patients get more of a drug that can help or harm."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.synthetic.episodes import Chooser, mean_return, or_usual_care, run_episodes

DISCHARGE, DEATH, NOISE = 1, 9, 1.0
# The least and the most of each part of the true state.
ADMITTED = (2, 0, 40, -1), (8, 1, 90, 1)


@dataclass(frozen=True)
class Dosing:
    """A simulated ward where sicker patients get more of a drug that can help or harm.

    Severity drifts until the patient is discharged (reward 1) or dies (reward 0). The drug helps in proportion to
    severity, and harms in proportion to the square of its dose and to kidney damage. Clinicians dose by severity alone,
    and never give the high dose to mild cases.

    Parameters
    ----------
    effect : float
        Multiplies the drug's effects. At 0 every policy has the same value, although the treated die more often.
    toxicity : float
        The harm that kidney damage adds. At its default, the low dose for everyone is nearly the best policy.

    Attributes
    ----------
    actions : tuple of str
        "none", "low" and "high".

    Examples
    --------
    >>> import titra
    >>> from titra.synthetic import Dosing, following
    >>> ward = Dosing()
    >>> policy = titra.Cloning(trees=5).fit(titra.read(ward.log(100, seed=0)))
    >>> 0 < ward.value(following(policy.recommend, ward.actions), episodes=50) < 1
    True
    """

    effect: float = 1.0
    toxicity: float = 0.9

    actions = ("none", "low", "high")
    discount = 1.0

    def log(self, episodes: int, seed: int, limit: int = 30) -> pd.DataFrame:
        """Simulate usual care.

        Parameters
        ----------
        episodes : int
            How many stays to simulate.
        seed : int
            Fixes the table.
        limit : int
            A stay is censored after this many rows.

        Returns
        -------
        pandas.DataFrame
            A table for `titra.read`, with the true `propensity`. Drop that column to have titra estimate it.
        """
        log = self._run(episodes, self.usual_care, seed, limit)
        return log.assign(action=np.array(self.actions)[log["action"]])

    def value(self, policy: Chooser, episodes: int = 100_000) -> float:
        """Find the true survival under a policy, by simulation.

        Parameters
        ----------
        policy : callable
            From `following`.
        episodes : int
            How many stays to simulate.

        Returns
        -------
        float
        """
        return mean_return(self._run(episodes, policy, seed=2**32, limit=1_000), self.discount)

    @staticmethod
    def usual_care(seen: pd.DataFrame) -> Floats:
        severity = seen["severity"].to_numpy()[:, None]
        liking = np.exp(-0.5 * (np.arange(3) - (severity - 2) / 3) ** 2 / 0.7**2)
        liking[:, 2:] *= severity > 3
        return liking / liking.sum(axis=1, keepdims=True)

    @staticmethod
    def observe(state: Floats, rng: np.random.Generator) -> pd.DataFrame:
        """The chart, from rows of true severity, kidney damage, age and a number that is positive after surgery."""
        severity, kidney, age, surgical = state.T
        noise = rng.normal(size=(3, len(state)))
        return pd.DataFrame(
            {
                "severity": severity.round(2),
                "creatinine": (0.6 + 2.4 * kidney + 0.1 * noise[0]).round(2),
                "lactate": np.where(
                    rng.random(len(state)) < 0.4, np.nan, np.exp(0.2 * severity + 0.3 * noise[1]).round(1)
                ),
                "heart_rate": (70 + 4 * severity + 10 * noise[2]).round(),
                "age": age.round(),
                "unit": np.where(surgical > 0, "surgical", "medical"),
            }
        )

    def drift(self, severity: Floats, kidney: Floats, age: Floats, dose: Integers) -> Floats:
        """The expected change of severity in one row."""
        drug = -0.16 * dose * severity + dose**2 * (0.05 + self.toxicity * kidney**2)
        return -0.15 + 0.05 * (severity - 5) + 0.006 * (age - 65) + self.effect * drug

    def _run(self, episodes: int, policy: Chooser, seed: int, limit: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)

        def advance(state: Floats, dose: Integers) -> tuple[Floats, Floats, Flags]:
            severity, kidney, age, surgical = state.T
            severity = severity + self.drift(severity, kidney, age, dose) + rng.normal(0, NOISE, len(state))
            ended = (severity < DISCHARGE) | (severity > DEATH)
            return np.column_stack([severity, kidney, age, surgical]), (severity < DISCHARGE) * 1.0, ended

        def act(_: Floats, seen: pd.DataFrame) -> Floats:
            return or_usual_care(policy(seen), self.usual_care(seen))

        start = rng.uniform(*ADMITTED, (episodes, 4))
        return run_episodes(start, lambda it: self.observe(it, rng), act, advance, rng, limit)
