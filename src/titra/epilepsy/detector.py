"""A seizure detector learned from labelled frames, and the events that it proposes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from titra.arrays import Flags, Floats
from titra.epilepsy.events import Events
from titra.epilepsy.logs import MOST_FOLDS, Log
from titra.forest.growing import Rules
from titra.forest.trees import Trees, grow
from titra.parallel import distribute

_TREES = 50
_MOST_FRAMES = 200_000


class Agreement(NamedTuple):
    """A detector's frames and seizures against the labels. They add up over recordings."""

    found_frames: int
    missed_frames: int
    false_frames: int
    found_seizures: int
    missed_seizures: int

    @classmethod
    def of(cls, detected: Flags, labelled: Flags) -> "Agreement":
        seizure = np.cumsum(labelled & ~np.append(False, labelled[:-1]))
        found = len(np.unique(seizure[labelled & detected]))
        frames = (int(np.sum(it)) for it in (detected & labelled, ~detected & labelled, detected & ~labelled))
        return cls._make([*frames, found, int(seizure[-1]) - found])

    @property
    def sensitivity(self) -> float:
        return self.found_frames / max(1, self.found_frames + self.missed_frames)

    def __str__(self) -> str:
        seizures, detected = self.found_seizures + self.missed_seizures, self.found_frames + self.false_frames
        return (
            f"it found {self.found_seizures:,} of {seizures:,} seizures and {self.sensitivity:.1%} of their frames, "
            f"and {self.false_frames:,} of its {detected:,} detected frames were false"
        )


@dataclass(frozen=True, eq=False)
class Detector:
    """Extra-trees on the 114 features. `shares[leaf]` is the share of its frames that were in seizure."""

    trees: Trees
    shares: Floats

    @classmethod
    def fit(cls, logs: Sequence[Log], seed: int = 0) -> "Detector":
        rng = np.random.default_rng(seed)
        seizure = np.concatenate([log.seizure for log in logs])
        # Seizures are rare in long recordings, so every one of their frames is kept.
        weight = np.where(seizure, 1.0, max(1.0, len(seizure) / _MOST_FRAMES))
        rows = rng.random(len(seizure)) * weight < 1
        x, weight = np.concatenate([log.features for log in logs])[rows], weight[rows]
        rules = Rules(x.shape[1] // 3, 5, 0.0, 1, len(x), stop_when_pure=True, classify=False)
        grown = grow(x, seizure[rows].astype(float), weight, _TREES, rules, rng)
        return cls(grown.trees, grown.leaf_means.astype(np.float32))

    def detect(self, features: Floats) -> Flags:
        """Whether the step that ends with each frame was in seizure."""
        return self.trees.predict(features, self.shares)[:, 0] > 0.5

    def propose(self, log: Log) -> Events:
        """Model-labelled seizures, with any stimulation that the recording's labels give."""
        detected = self.detect(log.features)
        joined = np.roll(log.continues, 1)
        # One doubtful frame does not split a seizure.
        detected |= np.roll(detected, 1) & np.roll(detected, -1) & joined & log.continues
        starts = detected & ~(np.roll(detected, 1) & joined)
        stops = detected & ~(np.roll(detected, -1) & log.continues)
        seizures = np.column_stack([log.time[starts] - log.step, log.time[stops]])
        paced = np.minimum(log.events.stimulation, [np.inf, log.duration, np.inf]) if log.events else np.empty((0, 3))
        return Events("the detector", seizures, paced, model_labelled=True)


def teachers(logs: Sequence[Log]) -> list[Log]:
    """The logs that a detector should learn from, which people labelled, or none if they show only one class.

    One with no seizure marked may simply not have been read yet, so it counts only if the others are all seizure.
    """
    by_people = [log for log in logs if log.events and not log.events.model_labelled]
    for chosen in ([log for log in by_people if log.seizure.any()], by_people):
        if any(log.seizure.any() for log in chosen) and not all(log.seizure.all() for log in chosen):
            return chosen
    return []


def held_out_agreement(logs: Sequence[Log], seed: int) -> Agreement | None:
    """How detectors do on slices that they were not learned from, if there are two or more."""
    if (count := min(len(logs), MOST_FOLDS)) < 2:
        return None
    folds = [range(fold, len(logs), count) for fold in range(count)]
    memory = 3 * sum(log.features.nbytes for log in logs)
    parts = distribute(partial(_held_out, seed), logs, folds, label="Testing the detector", memory=memory)
    return Agreement._make(np.concatenate(parts).sum(axis=0).tolist())


def _held_out(seed: int, logs: Sequence[Log], left_out: range) -> list[Agreement]:
    detector = Detector.fit([log for at, log in enumerate(logs) if at not in left_out], seed)
    return [Agreement.of(detector.detect(logs[at].features), logs[at].seizure) for at in left_out]
