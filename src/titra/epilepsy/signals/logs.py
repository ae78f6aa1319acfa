"""A recording as labelled frames, and as the core's table of decisions."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.epilepsy.signals.events import Events, read_events, vocabulary
from titra.epilepsy.signals.features import NAMES, Fault, FeatureStream, Framing
from titra.epilepsy.signals.formats.recording import Recording
from titra.epilepsy.signals.recordings import Channels, chunks, events_file, open_channels, require_rate
from titra.epilepsy.signals.rewards import Rewards
from titra.errors import DataWarning, RecordingError
from titra.parallel import distribute, parallel_map

# Beyond this many slices, several are left out at once.
MOST_FOLDS = 10
# The mean pacing rate over this many frames.
RECENT = 1, 8, 32
RECENT_NAMES = tuple(f"recent_rate_{frames}" for frames in RECENT)
# Amplifiers clip in large seizures, so in a file a saturated frame is kept.
_LOST = Fault.MISSING, Fault.FLAT


def recent_stimulation(rates: Floats) -> Floats:
    """[frame, RECENT], from the rate during each frame's step. Before the first, its rate is taken to have held."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(rates, (RECENT[-1] - 1, 0), "edge"), RECENT[-1])
    return np.column_stack([windows[:, -frames:].mean(axis=1) for frames in RECENT]).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a lab's files.

    Attributes
    ----------
    channel : str, int or sequence of them, optional
        By name or by number from 1. The detector reads all of them, and a policy the first.
    sampling_rate : float, optional
        In Hz, for text and NumPy files.
    labels : mapping, optional
        The lab's words for titra's, as in {"SLE": "seizure", "LFS": 0.5}.
    framing : Framing
    """

    channel: Channels = None
    sampling_rate: float | None = None
    labels: Mapping[str, str | float] | None = None
    framing: Framing = field(default_factory=Framing)


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """A recording's frames. Frame i ends at `time[i]`, and its labels describe the step that ends with it.

    Attributes
    ----------
    recording : Recording
        The file's `path`, and its first `channel` and `sampling_rate`.
    framing : Framing
    step, duration : float
        The seconds between frames, and those of the whole recording.
    time, episode : ndarray
        Each frame's end in seconds, and the number of its stretch without a gap.
    channels : ndarray
        [channel, frame, feature]. NaN where a channel after the first was flat or missing.
    events : Events or None
        The `seizures` and the `stimulation`, if it has labels.
    """

    recording: Recording
    framing: Framing
    step: float
    duration: float
    time: Floats
    episode: Integers
    channels: Floats
    events: Events | None

    def __repr__(self) -> str:
        return f"<Log: {self.name}, {len(self.time):,} frames{'' if self.events else ', unlabelled'}>"

    @property
    def name(self) -> str:
        return self.recording.path.stem

    @property
    def features(self) -> Floats:
        """[frame, feature] of the first channel."""
        return self.channels[0]

    @property
    def labels(self) -> Events:
        if self.events is None:
            heard = sorted({annotation.text for annotation in self.recording.annotations})
            raise RecordingError(
                f"{self.recording.path} has no labels. Put {self.name}_events.tsv beside it, or propose one with "
                "`titra epilepsy label`."
                + f" Or say with --label what its annotations mean: {heard[:12]}."
                * bool(heard)
            )
        return self.events

    @cached_property
    def seizure(self) -> Flags:
        """Whether a seizure filled half of the step."""
        seconds = self.labels.seizure_seconds
        return seconds(self.time) - seconds(self.time - self.step) >= self.step / 2

    @cached_property
    def rate(self) -> Floats:
        return self.labels.rate_at(self.time - self.step / 2)

    @cached_property
    def continues(self) -> Flags:
        """Whether the next frame follows without a gap, so that this one's action and reward are known."""
        return np.append(np.diff(self.episode) == 0, False)

    def periods_of(self, frames: Flags) -> Floats:
        """[period, (start, stop)] in seconds, of the runs of flagged frames."""
        starts = frames & ~np.roll(frames & self.continues, 1)
        stops = frames & ~(np.roll(frames, -1) & self.continues)
        return np.column_stack([self.time[starts] - self.step, self.time[stops]])

    def require_like(self, other: "Log", *, portable: bool = True) -> None:
        """Raise unless the `portable` features, or else all of them, mean the same in both."""
        mine, theirs, least = self.recording, other.recording, self.framing.least_rate if portable else np.inf
        require_rate(mine.path, mine.sampling_rate, theirs.sampling_rate, theirs.path, least)

    def state(self, recent: bool) -> Floats:
        if not recent:
            return self.features
        episodes = np.split(self.rate, np.flatnonzero(np.diff(self.episode)) + 1)
        return np.hstack([self.features, np.vstack([recent_stimulation(rates) for rates in episodes])])

    def _places(self) -> pd.DataFrame:
        count = self.episode[-1] + 1
        names = [f"{self.name}-{number:0{len(str(count))}}" for number in range(1, count + 1)]
        return pd.DataFrame({"episode": np.array(names if count > 1 else [self.name])[self.episode], "time": self.time})

    def unlabelled_table(self) -> pd.DataFrame:
        """Every frame's episode, time and features."""
        return pd.concat([self._places(), pd.DataFrame(self.features, columns=NAMES, copy=False)], axis=1)

    def table(self, rewards: Rewards | None = None, *, recent: bool = True) -> pd.DataFrame:
        """Give the table of decisions, as `titra.read` takes it.

        Parameters
        ----------
        rewards : Rewards, optional
            What a seizure and a pulse cost.
        recent : bool
            Whether the state also holds the recent pacing rates.

        Returns
        -------
        pandas.DataFrame
            A row for each frame whose next step was recorded.
        """
        action = np.roll(self.rate, -1)
        decisions = {
            "action": action,
            "reward": (rewards or Rewards())
            .at(self.framing)
            .of(np.roll(self.seizure, -1), action * self.step)
            .round(10),
            "terminal": 0,
            "patient": self.name,
            "label": np.where(self.seizure, "seizure", np.where(self.rate > 0, "stimulation", "normal")),
        }
        head = self._places().assign(**decisions)[self.continues].reset_index(drop=True)
        state = pd.DataFrame(self.state(recent)[self.continues], columns=NAMES + RECENT_NAMES * recent, copy=False)
        return pd.concat([head, state], axis=1)


def read_log(
    path: str | os.PathLike[str], reading: Reading | None = None, *, events: str | os.PathLike[str] | None = None
) -> Log:
    """Read a recording in chunks, with its labels.

    Parameters
    ----------
    path : path
        A signal file.
    reading : Reading, optional
    events : path, optional
        Replaces the events file beside it.

    Returns
    -------
    Log
    """
    reading = reading or Reading()
    words, framing = vocabulary(reading.labels), reading.framing
    recording = (channels := open_channels(path, reading.channel, reading.sampling_rate))[0]
    path, rate = recording.path, recording.sampling_rate
    labels = read_events(path, recording.annotations, Path(events) if events else events_file(path), words)

    times, fresh, features, faults, longest, end = [], [], [], [], 0.0, 0.0
    for number, stretch in enumerate(recording.stretches):
        streams, samples = [FeatureStream(rate, framing) for _ in channels], 0
        for chunk in chunks(channels, number):
            each, samples = (
                [stream.push(row) for stream, row in zip(streams, chunk, strict=True)],
                samples + len(chunk.T),
            )
            frames = each[0]
            times.append(stretch.start + frames.end / rate)
            fresh.append(frames.end == streams[0].lengths[0])
            features.append(np.stack([one.features[~np.isin(frames.fault, _LOST)] for one in each]))
            faults.append(frames.fault)
        longest, end = max(longest, samples / rate), stretch.start + samples / rate
    if longest < framing.window + framing.step:
        raise RecordingError(
            f"{path}: its longest stretch lasts {longest:.3g} s, and two frames need "
            f"{framing.window + framing.step:g} s. Record for longer, or shorten --window and --step."
        )
    if labels:
        labels = labels.within(recording, end, framing.step)

    lost = np.isin(np.concatenate(faults), _LOST)
    starts = (np.concatenate(fresh) | np.roll(lost, 1))[~lost]
    if starts.all():
        raise RecordingError(f"{path}: channel {recording.channel!r} is flat or missing throughout. Choose another.")
    if lost.any():
        message = f"{path}: {lost.sum():,} of {len(lost):,} frames hold a flat or missing signal, and are left out."
        warnings.warn(message, DataWarning, stacklevel=2)
    time, kept = np.concatenate(times)[~lost].round(6), np.concatenate(features, axis=1)
    return Log(recording, framing, streams[0].step / rate, end, time, np.cumsum(starts) - 1, kept, labels)


def read_logs(paths: Sequence[Path], reading: Reading | None = None) -> list[Log]:
    """A cluster's workers read the recordings that they can see, and this machine reads the rest."""
    files = [(path, _stamps(path)) for path in paths]
    seen = distribute(_read_if_same, (Path.cwd(), reading), files, label=f"Reading {len(paths)} recordings")
    logs = parallel_map(lambda at: seen[at] or read_log(paths[at], reading), range(len(paths)))
    for log in logs:
        log.require_like(logs[0])
    return logs


def _read_if_same(caller: tuple[Path, Reading | None], file: tuple[Path, object]) -> Log | None:
    (folder, reading), (path, stamps) = caller, file
    path = path if folder == Path.cwd() else folder / path
    return read_log(path, reading) if stamps and stamps == _stamps(path) else None


def _stamps(path: Path) -> list[tuple[int, int]]:
    """The size and time of a recording and its labels. Another machine may have other files under the same names."""
    try:
        return [(it.st_size, it.st_mtime_ns) for it in map(Path.stat, filter(None, (path, events_file(path))))]
    except OSError:
        return []
