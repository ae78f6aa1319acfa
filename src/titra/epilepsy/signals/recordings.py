"""Finding signal files, and opening them by their ending."""

import json
import os
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from math import inf, isclose
from pathlib import Path
from typing import TypeVar

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.signals.formats import arrays, text
from titra.epilepsy.signals.formats.recording import Recording, unreadable
from titra.errors import RecordingError, SettingError, TitraError

# Imported when needed: Neo, wfdb and PyNWB each take a second.
_READERS = {".edf": "edf", ".bdf": "edf", ".abf": "axon", ".hea": "physionet", ".nwb": "nwb"}
_TEXT = ".txt", ".csv", ".tsv"
_SIDECAR = re.compile(
    r"(?:^|[_-])(?:events|decisions|schedule|channels|electrodes|participants|scans|readme|summary)$", re.IGNORECASE
)

Found = TypeVar("Found")
Channels = str | int | Sequence[str | int] | None


def same_rate(one: float, other: float) -> bool:
    """ABF stores an interval in single precision, so 3,000 Hz comes back as 2,999.9998."""
    return isclose(one, other, rel_tol=1e-5)


def require_rate(
    source: object, rate: float, expected: float, of: object = "the policy's recordings", least: float = inf
) -> None:
    """Another rate will do only if both are at `least` this."""
    if not same_rate(rate, expected) and min(rate, expected) < least * (1 - 1e-5):
        other = f" Any two rates of {least:g} Hz or more would do." * (least < inf)
        raise RecordingError(
            f"{source} is sampled at {rate:g} Hz, and {of} at {expected:g} Hz. Their features would differ: "
            f"resample it, or learn from recordings at its rate.{other}"
        )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except TitraError:
        raise
    except FileNotFoundError as error:
        raise RecordingError(f"{error.filename or path} does not exist. Check the path.") from None
    except (OSError, ValueError, LookupError, ArithmeticError, EOFError, TypeError, struct.error) as error:
        raise unreadable(path, error) from error


def open_recording(
    path: str | os.PathLike[str], *, channel: str | int | None = None, sampling_rate: float | None = None
) -> Recording:
    """One channel of an EDF, BDF, ABF, NWB, WFDB, NumPy or text file. The last two need their `sampling_rate`."""
    path, channel = Path(path).expanduser(), None if channel is None else str(channel)
    if path.suffix.lower() in ("", ".dat") and path.with_suffix(".hea").is_file():
        path = path.with_suffix(".hea")
    if not path.is_file():
        raise RecordingError(f"{path} is not a file. Check the path.")
    if sampling_rate is not None and not 0 < sampling_rate < inf:
        raise SettingError(f"The sampling rate must be above 0 Hz, not {sampling_rate}.")
    ending = path.suffix.lower()
    with _reading(path):
        if ending in _READERS:
            recording: Recording = import_module(f"titra.epilepsy.signals.formats.{_READERS[ending]}").read(
                path, channel
            )
        elif ending not in (".npy", *_TEXT):
            raise RecordingError(f"{path} is not a recording. Give {', '.join([*_READERS, '.npy', *_TEXT])}.")
        elif (rate := stated(path, "SamplingFrequency") or sampling_rate) is None:
            raise RecordingError(f"{path} does not say its sampling rate. Give it with --sampling-rate.")
        else:
            recording = (arrays if ending == ".npy" else text).read(path, channel, rate)
    if sampling_rate is not None and not same_rate(sampling_rate, recording.sampling_rate):
        raise RecordingError(
            f"{path} was sampled at {recording.sampling_rate:g} Hz, not {sampling_rate:g}. Leave out --sampling-rate."
        )
    return recording


def stated(signal: Path, name: str) -> float | None:
    """A positive number from NAME.json beside the signal, as in BIDS. Another program's file there says nothing."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if 0 < (number := json.loads(signal.with_suffix(".json").read_bytes())[name]) < inf:
            return number
    return None


def each_channel(channels: Channels, find: Callable[[str | None], Found]) -> list[Found]:
    """`find` of each one. Text with commas lists several, unless it is one channel's name."""
    if isinstance(channels, Sequence) and not isinstance(channels, str):
        return [find(str(channel)) for channel in channels] or [find(None)]
    try:
        return [find(None if channels is None else str(channels))]
    except RecordingError:
        if "," not in str(channels):
            raise
    return [find(name.strip()) for name in str(channels).split(",")]


def open_channels(path: str | os.PathLike[str], channels: Channels, sampling_rate: float | None) -> list[Recording]:
    """Some channels of one file, which were sampled together."""
    found = each_channel(channels, lambda name: open_recording(path, channel=name, sampling_rate=sampling_rate))
    clocks = [(one.sampling_rate, [stretch.start for stretch in one.stretches]) for one in found]
    if apart := [one.channel for one, clock in zip(found, clocks, strict=True) if clock != clocks[0]]:
        raise RecordingError(f"{path}: {found[0].channel!r} and {apart[0]!r} were not sampled together. Leave one out.")
    return found


def chunks(channels: Sequence[Recording], stretch: int) -> Iterator[Floats]:
    """[channel, sample] of the stretch with this number."""
    with _reading(channels[0].path):
        for parts in zip(*(channel.stretches[stretch].chunks() for channel in channels), strict=True):
            yield parts[0][None] if len(parts) == 1 else np.stack(parts)


def events_file(signal: Path) -> Path | None:
    """NAME_events.tsv, also where BIDS calls the signal NAME_eeg or NAME_ieeg, or CHB-MIT's NAME.edf.seizures."""
    stems = signal.stem, re.sub(r"_i?eeg$", "", signal.stem)
    names = [f"{stem}_events{ending}" for stem in stems for ending in (".tsv", ".csv", ".xlsx")]
    beside = {path.name.casefold(): path for path in signal.parent.iterdir()}
    return next(
        (beside[key] for name in (*names, f"{signal.name}.seizures") if (key := name.casefold()) in beside), None
    )


def find_recordings(folder: str | os.PathLike[str]) -> list[Path]:
    """The signal files in a folder. Beside other formats, a text file is one only if it has an events file."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise RecordingError(f"{folder} is not a folder. Give one that holds a signal file for each slice.")
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    found = [path for path in files if path.suffix.lower() in (*_READERS, ".npy")]
    texts = [path for path in files if path.suffix.lower() in _TEXT and not _SIDECAR.search(path.stem)]
    found = sorted(found + [path for path in texts if not found or events_file(path)])
    if not found:
        raise RecordingError(
            f"{folder} holds no recording. Give a folder of EDF, BDF, ABF, NWB, WFDB, NumPy or text files."
        )
    stems = [path.stem for path in found]
    if twice := [stem for stem in stems if stems.count(stem) > 1]:
        raise RecordingError(f"{folder} holds two recordings called {twice[0]!r}. Keep one file for each slice.")
    return found
