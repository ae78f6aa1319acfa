"""A seizure detector learned from labelled frames, and the events that it proposes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from titra.arrays import Flags, Floats
from titra.epilepsy.signals.events import Events
from titra.epilepsy.signals.features import NAMES, PORTABLE
from titra.epilepsy.signals.logs import MOST_FOLDS, Log
from titra.epilepsy.signals.scoring import Agreement
from titra.forest.growing import Rules
from titra.forest.trees import Trees, grow
from titra.parallel import distribute

_TREES = 50
_MOST_FRAMES = 200_000
_LOUDNESS = NAMES.index("energy_4")


def _examples(log: Log) -> tuple[Floats, Flags]:
    """Every sound channel of a calm frame, and the loudest of a frame in seizure, since others may not show it."""
    channels = log.channels
    loudest = np.nanargmax(channels[..., _LOUDNESS], axis=0) == np.arange(len(channels))[:, None]
    kept = ~np.isnan(channels[..., 0]) & (loudest | ~log.seizure)
    return channels[kept][:, : len(PORTABLE)], np.broadcast_to(log.seizure, kept.shape)[kept]


@dataclass(frozen=True, eq=False)
class Detector:
    """Extra-trees on one channel's features. `shares[leaf]` is the share of its frames that were in seizure.

    It raises the alarm after so many `frames` in a row, because one alone may hold only a burst that a pulse evoked.
    """

    trees: Trees
    shares: Floats
    frames: int = 2

    @classmethod
    def fit(cls, logs: Sequence[Log], seed: int = 0) -> "Detector":
        rng = np.random.default_rng(seed)
        x, seizure = map(np.concatenate, zip(*map(_examples, logs), strict=True))
        # Seizures are rare in long recordings, so every one of their frames is kept.
        weight = np.where(seizure, 1.0, max(1.0, len(seizure) / _MOST_FRAMES))
        rows = rng.random(len(seizure)) * weight < 1
        rules = Rules(x.shape[1] // 3, 5, 0.0, 1, int(rows.sum()), stop_when_pure=True, classify=False)
        grown = grow(x[rows], seizure[rows].astype(float), weight[rows], _TREES, rules, rng)
        return cls(grown.trees, grown.leaf_means.astype(np.float32))

    def suspects(self, channels: Floats) -> Flags:
        """For [channel, frame, feature]: whether any sound channel looks like a seizure in the frame's last step."""
        features = channels.reshape(-1, channels.shape[-1])
        seen = (self.trees.predict(features, self.shares)[:, 0] > 0.5) & ~np.isnan(features[:, 0])
        return seen.reshape(channels.shape[:-1]).max(axis=0)

    def detect(self, log: Log) -> Flags:
        """The runs of suspect frames that are long enough for an alarm."""
        suspect = self.suspects(log.channels)
        run = np.cumsum(~(suspect & np.roll(suspect & log.continues, 1)))
        return suspect & (np.bincount(run)[run] >= self.frames)

    def propose(self, log: Log) -> Events:
        """Model-labelled seizures, with any stimulation that the recording's labels give."""
        detected = self.detect(log)
        # One doubtful frame does not split a seizure.
        detected |= np.roll(detected, 1) & np.roll(detected, -1) & np.roll(log.continues, 1) & log.continues
        paced = np.minimum(log.events.stimulation, [np.inf, log.duration, np.inf]) if log.events else np.empty((0, 3))
        return Events("the detector", log.periods_of(detected), paced, model_labelled=True)

    def agreement(self, log: Log) -> Agreement:
        """With the labels, over the time that has frames."""
        detected, seizures, watched = self.detect(log), log.labels.seizures, log.periods_of(log.time >= 0)
        starts, stops = np.maximum(seizures[:, :1], watched[:, 0]), np.minimum(seizures[:, 1:], watched[:, 1])
        visible = np.column_stack([starts[starts < stops], stops[starts < stops]])
        return Agreement.of(visible, log.periods_of(detected), detected, log.seizure, log.step, self.frames)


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
    memory = 3 * sum(log.channels.nbytes for log in logs)
    return Agreement.total(
        distribute(partial(_held_out, seed), logs, folds, label="Testing the detector", memory=memory)
    )


def _held_out(seed: int, logs: Sequence[Log], left_out: range) -> Agreement:
    detector = Detector.fit([log for at, log in enumerate(logs) if at not in left_out], seed)
    return Agreement.total(detector.agreement(logs[at]) for at in left_out)
