"""What a controller's own runs say of it, against keeping the safe rate throughout."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from titra.arrays import Floats
from titra.data import cells
from titra.data.files import load_table
from titra.epilepsy.control.experience import CALM_SECONDS, LAG_SECONDS, Experience
from titra.epilepsy.control.guard import HOLD_SECONDS
from titra.epilepsy.control.pacing import Pacing
from titra.epilepsy.control.recorder import decisions_file, policy_file
from titra.epilepsy.signals.logs import Log
from titra.epilepsy.signals.recordings import stated
from titra.epilepsy.study.measures import Finding, Measures, Scale
from titra.epilepsy.study.steps import Steps
from titra.errors import RecordingError
from titra.evaluation.estimators import episode_mean
from titra.evaluation.intervals import LEVEL, Estimate, Interval

# For a seizure that has not happened yet, where the runs had none to go by.
_USUAL_SEIZURE_SECONDS = 15.0


@dataclass(frozen=True, eq=False)
class Run:
    """A recording that a controller made, the policy that it ended with, and its decisions' chances."""

    log: Log
    pacing: Pacing
    chances: Floats

    @property
    def simulated(self) -> bool:
        return bool(stated(self.log.recording.path, "Simulated"))

    @classmethod
    def of(cls, log: Log) -> "Run":
        path = log.recording.path
        if not policy_file(path).is_file():
            raise RecordingError(
                f"{path} is a controller's run, but {policy_file(path).name} is missing. Restore it, or copy there the "
                "policy that the run started from."
            )
        table, remedy = load_table(decisions_file(path), "time"), "Restore the file as the run wrote it."
        time, chance = (cells.numbers(table, table.require(name, remedy), remedy) for name in ("time", "probability"))
        table.check("probability", (chance <= 0) | (chance > 1), f"is not a probability above 0. {remedy}")
        in_force = np.maximum(np.searchsorted(time, log.time[log.continues] + log.step / 2) - 1, 0)
        return cls(log, Pacing.load(policy_file(path)), chance[in_force])


@dataclass(frozen=True, eq=False)
class Runs:
    """Each slice was paced by a controller that had learned from earlier slices alone, so its reward is held out.

    Under the safe rate r, a slice would have had the same steps until it first left r. After that its seizures are
    those at r, each over the known chance of r (Horvitz and Thompson's estimator). A seizure that a lower rate
    may have caused is never counted against r.
    """

    steps: Steps
    chances: Floats
    safe: float
    scale: Scale
    experience: Experience

    @classmethod
    def of(cls, runs: Sequence[Run], scale: Scale, experience: Experience) -> "Runs":
        chances = np.concatenate([run.chances for run in runs])
        return cls(Steps.of([run.log for run in runs]), chances, runs[0].pacing.best, scale, experience)

    def _mean(self, values: Floats) -> Estimate:
        return episode_mean(self.steps.slices, self.steps.share * values)

    def compared(self) -> tuple[Finding, Measures, Measures]:
        """The finding, and the measures of the runs and of the safe rate."""
        steps, scale, safe = self.steps, self.scale, self.steps.rate == self.safe
        left = np.cumsum(~safe) > np.cumsum(np.append(0, ~safe))[steps.slices.first][steps.slice]
        shared = self._mean(1.0 * (steps.seizure & ~left))
        drawn, held = self.chances < 1, steps.periods.elapsed * steps.step
        # A check is judged by its second half, and stands for the holds that might have been checks.
        weight = np.where(
            drawn, (held >= LAG_SECONDS) * HOLD_SECONDS / LAG_SECONDS / self.chances, held >= CALM_SECONDS
        )
        pulses = self._mean(np.full(len(safe), self.safe))
        fixed = Measures(shared + self._mean(left * safe * weight * steps.onsets), pulses)
        runs = Measures(self._mean(1.0 * steps.seizure), self._mean(steps.rate))
        if not left.any():
            return Finding(scale.value(runs), scale.value(runs), Interval(0.0, 0.0, 0.0)), runs, runs

        onsets = np.count_nonzero(steps.onsets)
        seconds = steps.onsets.sum() * steps.step / onsets if onsets else _USUAL_SEIZURE_SECONDS
        runs = runs._replace(seizure=runs.seizure.with_unseen((seconds / steps.step / len(safe)) ** 2))
        # The safe rate cannot do better than to have no further seizure. Each of the two bounds takes half the error.
        lows = [
            (scale.returns(runs) - scale.returns(rival)).interval(level=(1 + LEVEL) / 2).low
            for rival in (fixed, Measures(shared, pulses))
        ]
        # Checks are few, so they may well have missed what the safe rate has shown in all slices so far.
        _, watched, seizures, _ = self.experience.rows[self.experience.rows[:, 0] == self.safe].sum(axis=0)
        missed = seconds * (seizures + 1) / (watched + seconds) * np.mean(left & ~safe)
        fixed = fixed._replace(seizure=fixed.seizure.with_unseen(missed**2))
        gain = (scale.returns(runs) - scale.returns(fixed)).interval()
        return Finding(scale.value(runs), scale.value(fixed), gain._replace(low=max(lows))), runs, fixed
