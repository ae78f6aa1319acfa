"""When a slice may have less than the safe rate: the calm that it must show, its budget, and the length of a hold."""

from typing import NamedTuple

import numpy as np

from titra.epilepsy.control.experience import CALM_SECONDS, LAG_SECONDS, Ledger
from titra.epilepsy.control.timing import LONGEST_WAIT, just_after_a_pulse
from titra.epilepsy.control.titration import Titration
from titra.epilepsy.signals.scoring import MERGED_WITHIN

HOLD_SECONDS = 90.0
# The chance that a hold is given to the safe rate, so that a study can compare with it, and the length of that hold.
CHECK_CHANCE, _CHECK_SECONDS = 0.02, 2 * LAG_SECONDS


class Step(NamedTuple):
    """A rate, why it is not the policy's own, and the chance that it had of being chosen."""

    hertz: float
    reason: str | None
    probability: float = 1.0


class Guard:
    """Stands between a policy and one slice. Where the policy asks for its `best` rate, the slice gets `level`.

    That level is fixed, or a `titration` chooses it anew for each hold.
    """

    def __init__(self, best: float, level: float, budget: int, titration: Titration | None, ledger: Ledger) -> None:
        self._best, self._level, self._budget, self._titration, self._ledger = best, level, budget, titration, ledger
        self.spent, self._checking = 0, False
        self._calm_since, self._due, self._changed, self._hertz = 0.0, 0.0, 0.0, np.nan
        self._last_seizure = self._last_below = -np.inf
        # Whether the slice has been let off the safe rate since its last seizure or fault.
        self._released = False

    @property
    def safe(self) -> float:
        return self._titration.safe if self._titration else self._best

    def note(self, time: float, hertz: float) -> None:
        """`hertz` is in force from `time` on."""
        if hertz != self._hertz:
            self._hertz, self._changed = hertz, time

    def interrupt(self, time: float) -> None:
        """The slice went unwatched, so it must be calm again first."""
        self._calm_since, self._released = time, False

    def _is_good_moment(self, time: float) -> bool:
        waited = time >= self._due + LONGEST_WAIT
        return waited or not self._hertz or bool(just_after_a_pulse(self._hertz, time - self._changed))

    def step(self, time: float, wanted: float, seizing: bool, rng: np.random.Generator) -> Step:
        """The rate from `time` on, where the policy has `wanted` one."""
        if self._released and self._hertz < self.safe:
            self._last_below = time
        if seizing:
            self.spent += time - self._last_seizure >= MERGED_WITHIN and time - self._last_below <= LAG_SECONDS
            self._last_seizure = time
            self.interrupt(time)
            if self._titration:
                self._titration.review(self._ledger)
        if not self._released:
            self._due = self._calm_since + CALM_SECONDS
        if self.spent < self._budget and time >= self._due and self._is_good_moment(time):
            self._released, self._due = True, time + HOLD_SECONDS
            if self._titration:
                self._level = self._titration.choose(self._ledger, self._budget - self.spent)
                self._checking = rng.random() < CHECK_CHANCE
                self._due = time + (_CHECK_SECONDS if self._checking else HOLD_SECONDS)

        if not self._released:
            hertz = wanted if wanted > max(self._best, self.safe) else self.safe
            return Step(hertz, None if hertz == wanted else "safe")
        hertz = self._level if wanted == self._best else wanted
        if not self._titration:
            return Step(hertz, None if hertz == wanted else "eased")
        if hertz < self.safe and self._checking:
            return Step(self.safe, "check", CHECK_CHANCE)
        return Step(hertz, None if hertz == wanted else "titrated", 1 - CHECK_CHANCE * (hertz < self.safe))
