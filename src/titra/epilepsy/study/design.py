"""The experiment that would answer what the logs leave open."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Floats
from titra.epilepsy.simulation.experiment import Schedule

_SLICES, _TURNS, _PERIOD = 8, 3, 240
_NEW_RATES = 3
# A best rate that leaves this share of the time in seizure has not controlled them.
_UNCONTROLLED = 0.05


class Experiment(NamedTuple):
    """A `question`, and the `schedule` on so many `slices` that would answer it."""

    question: str
    schedule: Schedule
    slices: int
    seed: int

    def to_frame(self) -> pd.DataFrame:
        """A row for each period, with an events file's columns. Each slice has its own order."""
        rng = np.random.default_rng(self.seed)
        periods = [(number + 1, *row) for number in range(self.slices) for row in self.schedule.draw(rng)]
        number, start, stop, hertz = np.transpose(periods)
        columns = {"planned_slice": number, "onset": start, "duration": stop - start}
        return pd.DataFrame(columns).astype(int).assign(trial_type="stimulation", frequency=hertz)


def next_experiment(rates: Floats, best: float, seizure_share: float | None, seed: int) -> Experiment:
    """`seizure_share` is that at the `best` of the logged `rates`, or None if the logs could not measure it."""
    if seizure_share is None:
        question, tried = "Which of the logged rates is best, once a slice has settled to it?", rates
    elif not best or (best == rates.max() and seizure_share > _UNCONTROLLED):
        question, tried = "Would a faster rate prevent the seizures?", np.append(best, rates.max() * np.arange(1, 4))
    else:
        lower = max(rates[rates < best].max(initial=0), best / 3)
        question = f"Does a rate between {lower:.3g} and {best:g} Hz protect as well, with fewer pulses?"
        # A rate that fails stays in, because a lower rate must also bring a slice out of its seizures.
        between = [float(f"{rate:.2g}") for rate in np.geomspace(lower, best, _NEW_RATES + 2)[:-1]]
        tried = np.append(between, best)
    tried = np.unique(tried.clip(max=100))
    schedule = Schedule(minutes=_TURNS * len(tried) * _PERIOD / 60, period=_PERIOD, rates=tried.tolist())
    return Experiment(question, schedule, _SLICES, seed)
