"""EDF, EDF+ and BDF, a few records at a time.

edfio holds a whole BDF file in memory, does not say where the records of an EDF+D file lie, and fails on
annotations from a Windows code page. The layout is small enough to read here.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from titra.arrays import Array, Floats, Integers
from titra.epilepsy.signals.formats.recording import (
    CHUNK,
    Annotation,
    Recording,
    Stretch,
    choose_channel,
    decoded,
    unreadable,
)
from titra.errors import DataWarning, RecordingError

ENDINGS = ".edf", ".bdf"

_SIGNAL_FIELDS = {"label": 16, "": 88, "low": 8, "high": 8, "least": 8, "most": 8, "filter": 80, "samples": 8}
_TIMED_LIST = re.compile(rb"([+-][\d.,]+)(?:\x15([\d.,]+))?\x14([^\x00]*)")
_PADDING = b"\0\x1a\xff \r\n"
_DAY = 86_400


def _number(field: str | bytes) -> float:
    """Some recorders write the decimal comma of their locale."""
    return float((field if isinstance(field, str) else decoded(field)).replace(",", "."))


class _Clock(NamedTuple):
    """When a file starts. `day` is None where the date was withheld."""

    day: int | None = None
    seconds: int = 0

    @classmethod
    def of(cls, head: bytes) -> "_Clock":
        day, seconds = None, 0
        with suppress(ValueError):
            time = datetime.strptime(re.sub(r"\D+", " ", decoded(head[176:184])), "%H %M %S")
            seconds = 3_600 * time.hour + 60 * time.minute + time.second
            of_month, month, year = map(int, re.findall(rb"\d+", head[168:176]))
            # Two digits stand for 1985 to 2084, and the very first day for none.
            if (of_month, month, year) != (1, 1, 85):
                day = date(1985 + (year - 85) % 100, month, of_month).toordinal()
        return cls(day, seconds)


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            head = file.read(256)
            if head[:1] not in (b"0", b"\xff") or (count := int(_number(head[252:256]))) < 1:
                raise ValueError("it has no EDF or BDF header")
            self.fields = {
                name: [decoded(file.read(width)) for _ in range(count)] for name, width in _SIGNAL_FIELDS.items()
            }
        self.width, self.start = 3 if head[0] == 255 else 2, 256 * (count + 1)
        self.seconds, self.gapped, self.clock = _number(head[244:252]), head[195:197] == b"+D", _Clock.of(head)
        self.bounds = np.cumsum([0, *map(int, self.fields["samples"])]) * self.width
        self.notes = [at for at, name in enumerate(self.fields["label"]) if name[1:] == "DF Annotations"]
        # A recorder that is still writing, or that crashed, leaves -1 or too low a count.
        self.promised, size = int(_number(head[236:244])), int(self.bounds[-1])
        self.records = (path.stat().st_size - self.start) // size
        with path.open("rb") as file:
            while self.records > max(self.promised, 0):
                file.seek(self.start + (self.records - 1) * size)
                if self._is_record(file.read(size)):
                    break
                self.records -= 1
        if self.records < max(self.promised, self.promised < 0):
            raise ValueError(f"it ends in record {self.records + 1:,}" + f" of {self.promised:,}" * (self.promised > 0))

    def _is_record(self, raw: bytes) -> bool:
        """Rather than padding. In EDF+ every record says its time."""
        return bool(_TIMED_LIST.match(raw, self.bounds[self.notes[0]]) if self.notes else raw.strip(_PADDING))

    def warn_if_unfinished(self) -> None:
        if self.records != self.promised:
            message = (
                f"{self.path} was not closed by its recorder: its header counts {self.promised:,} records. "
                f"Its {self.records:,} whole records are read."
            )
            warnings.warn(message, DataWarning, stacklevel=2)

    @property
    def first(self) -> float:
        """The seconds from the header's time to the first sample, which the first, empty annotation gives."""
        blocks = self.blocks(self.notes[0], 0, min(1, self.records)) if self.notes else ()
        found = next((_TIMED_LIST.search(block.tobytes()) for block in blocks), None)
        return _number(found[1]) if found and found[3][:1] in (b"", b"\x14") else 0.0

    def blocks(self, signal: int, first: int, last: int) -> Iterator[Array]:
        """[records, bytes] of one signal."""
        size = int(self.bounds[-1])
        for at in range(first, last, most := max(1, CHUNK * self.width // size)):
            raw = np.fromfile(self.path, np.uint8, min(most, last - at) * size, offset=self.start + at * size)
            yield raw.reshape(-1, size)[:, self.bounds[signal] : self.bounds[signal + 1]]

    def samples(self, signal: int, gain: float, offset: float, first: int, last: int) -> Iterator[Floats]:
        for block in self.blocks(signal, first, last):
            raw = block.ravel()
            digital: Integers = raw.view("<i2") if self.width == 2 else _from_24_bits(raw.reshape(-1, 3))
            yield digital * gain + offset

    def annotations(self, zero: float) -> tuple[Floats, list[Annotation]]:
        """Each record's start and the annotations, in seconds from `zero` seconds after the header's time."""
        starts, found = list[float](), []
        for signal in self.notes:
            for record in (row.tobytes() for block in self.blocks(signal, 0, self.records) for row in block):
                lists = _TIMED_LIST.findall(record)
                if signal == self.notes[0] and self.gapped:
                    starts.append(_number(lists[0][0]) - zero)
                found += [(at, length, text) for at, length, texts in lists for text in texts.split(b"\x14") if text]
        notes = [Annotation(_number(at) - zero, _number(length or "0"), decoded(text)) for at, length, text in found]
        return np.array(starts or [0.0]), notes


def _from_24_bits(triples: Array) -> Integers:
    return triples[:, 0] + triples[:, 1] * np.int32(256) + triples[:, 2].view(np.int8) * np.int32(65_536)


def read_annotations(path: Path, recording: Path | None = None) -> list[Annotation]:
    """In seconds from the first sample of the `recording` that they describe, or else of their own file."""
    try:
        file = _File(path)
        file.warn_if_unfinished()
        notes = file.annotations(file.first if recording is None else _first_sample(recording, file))[1]
    except (ValueError, IndexError, ArithmeticError) as error:
        raise unreadable(path, error) from error
    if notes and all(note.onset + note.duration < 0 for note in notes):
        raise RecordingError(
            f"{path}: all its annotations end before the recording starts, by the times in the files' headers. "
            "Check that the two belong together, or list the events in a table."
        )
    return notes


def _first_sample(recording: Path, notes: _File) -> float:
    """When the recording starts, in seconds after the time in the header of `notes`, from which its onsets count."""
    signal = _File(recording) if recording.suffix.lower() in ENDINGS else None
    theirs, own, blank = signal.clock if signal else _Clock(), notes.clock, _Clock()
    if signal and theirs == own:
        return signal.first
    if signal is None or own == blank or (theirs == blank and own.day is not None):
        if theirs != own:
            message = f"{notes.path} and {recording.name} have no clock in common, and are taken to start together."
            warnings.warn(message, DataWarning, stacklevel=2)
        return notes.first
    later = own.seconds - theirs.seconds
    if own.day is not None and theirs.day is not None:
        later += _DAY * (own.day - theirs.day)
    else:
        # With no dates, the time of day is the one during the recording, or else the nearest.
        later %= _DAY
        later -= _DAY * (later > max(_DAY / 2, signal.records * signal.seconds))
    return signal.first - later


def read(path: Path, channel: str | None) -> Recording:
    file = _File(path)
    signals = [at for at in range(len(file.bounds) - 1) if at not in file.notes]
    signal = signals[choose_channel(path, [file.fields["label"][at] for at in signals], channel)]
    low, high, least, most = (_number(file.fields[name][signal]) for name in ("low", "high", "least", "most"))
    gain, rate = (high - low) / (most - least), int(file.fields["samples"][signal]) / file.seconds
    starts, annotations = file.annotations(file.first)
    # Recorders round their time stamps, so a millisecond is no gap.
    breaks = np.flatnonzero(np.abs(np.diff(starts) - file.seconds) > max(1e-3, 0.5 / rate)) + 1
    if np.any(np.diff(starts) <= 0):
        raise ValueError("its records are not in order of time")
    stretches = [
        Stretch(float(starts[first]), partial(file.samples, signal, gain, low - least * gain, first, last))
        for first, last in pairwise([0, *breaks.tolist(), file.records])
    ]
    file.warn_if_unfinished()
    return Recording(path, file.fields["label"][signal], rate, stretches, annotations, file.records != file.promised)
