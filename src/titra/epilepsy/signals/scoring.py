"""A detector against the labels, by events as SzCORE's library, timescoring, scores them, and by frames."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats

# SzCORE's defaults, in seconds.
MERGED_WITHIN, _LONGEST, _BEFORE, _AFTER = 90.0, 300.0, 30.0, 60.0


def as_scored(periods: Floats) -> Floats:
    """[event, (start, stop)], with near neighbours merged and long events split."""
    fresh = periods[:, 0] - np.append(-np.inf, periods[:, 1])[:-1] >= MERGED_WITHIN
    merged = zip(periods[fresh, 0], periods[np.roll(fresh, -1), 1], strict=True)
    parts = [(at, min(at + _LONGEST, stop)) for start, stop in merged for at in np.arange(start, stop, _LONGEST)]
    return np.reshape(parts, (-1, 2))


@dataclass(frozen=True)
class Agreement:
    """How a detector did against the labels.

    Attributes
    ----------
    found_seizures, missed_seizures : int
        Labelled events with and without a detection from 30 s before them to 60 s after. Seizures that are under 90 s
        apart are one event, and an event of over 5 minutes is split.
    false_alarms : int
        Detected events that touch no such span.
    hours : float
        The time that was scored.
    delays : tuple of float
        For each event that was found, the seconds from its onset to the first alarm, or 0 if that came sooner.
    found_frames, missed_frames, false_frames : int
        The same comparison frame by frame, with no tolerance.
    """

    found_seizures: int
    missed_seizures: int
    false_alarms: int
    hours: float
    delays: tuple[float, ...]
    found_frames: int
    missed_frames: int
    false_frames: int

    @classmethod
    def of(
        cls, seizures: Floats, alarms: Floats, detected: Flags, labelled: Flags, step: float, wait: int
    ) -> "Agreement":
        """From one recording's labelled and detected periods, and its frames. An alarm takes `wait` steps."""
        events, alarms = as_scored(seizures), as_scored(alarms)
        touches = (alarms[:, 0] < events[:, 1:] + _AFTER) & (alarms[:, 1] > events[:, :1] - _BEFORE)
        first = np.where(touches, alarms[:, 0] + wait * step, np.inf).min(axis=1, initial=np.inf)
        found = touches.any(axis=1)
        counts = found, ~found, ~touches.any(axis=0), detected & labelled, ~detected & labelled, detected & ~labelled
        hits, misses, false, *frames = (int(flags.sum()) for flags in counts)
        delays = tuple(np.maximum(first - events[:, 0], 0)[found].tolist())
        return cls(hits, misses, false, len(detected) * step / 3_600, delays, *frames)

    @classmethod
    def total(cls, parts: Iterable["Agreement"]) -> "Agreement":
        """Over several recordings."""
        first, *rest = parts
        names = [field.name for field in fields(cls)]
        return cls(*(sum((getattr(part, name) for part in rest), getattr(first, name)) for name in names))

    @property
    def sensitivity(self) -> float:
        """The share of the events that were found."""
        return self.found_seizures / max(1, self.found_seizures + self.missed_seizures)

    @property
    def false_alarms_an_hour(self) -> float:
        return self.false_alarms / self.hours

    @property
    def delay(self) -> float:
        """The median, in seconds."""
        return float(np.median(self.delays)) if self.delays else np.nan

    @property
    def frame_sensitivity(self) -> float:
        return self.found_frames / max(1, self.found_frames + self.missed_frames)

    def to_frame(self) -> pd.DataFrame:
        """One row, with the counts and the three scores."""
        counts = {name: count for name, count in vars(self).items() if name != "delays"}
        scores = {name: getattr(self, name) for name in ("sensitivity", "false_alarms_an_hour", "delay")}
        return pd.DataFrame([counts | scores])

    def __str__(self) -> str:
        delay = f", with a median delay of {self.delay:.1f} s," if self.delays else ""
        return (
            f"it found {self.found_seizures:,} of {self.found_seizures + self.missed_seizures:,} events{delay} and "
            f"{self.frame_sensitivity:.1%} of their frames, and raised {self.false_alarms_an_hour:.2g} false alarms "
            "an hour"
        )
