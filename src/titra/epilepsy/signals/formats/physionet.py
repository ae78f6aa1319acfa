"""WFDB records and annotation files."""

from collections.abc import Iterator
from pathlib import Path

import wfdb

from titra.arrays import Floats
from titra.epilepsy.signals.formats.recording import CHUNK, Annotation, Recording, Stretch, choose_channel, unreadable
from titra.errors import RecordingError

# The CHB-MIT database brackets its seizures. In other annotation files, brackets mark ventricular flutter.
_BRACKETS = {"[": "seizure start", "]": "seizure end"}


def read_annotations(path: Path) -> list[Annotation]:
    try:
        marks = wfdb.read_annotations(path.absolute())
        words = _BRACKETS if path.suffix == ".seizures" else {}
        return [
            Annotation(float(sample / marks.fs), 0.0, note.strip(" \0") or words.get(symbol, str(symbol)))
            for sample, symbol, note in zip(marks.sample_indices, marks.symbols, marks.notes, strict=True)
        ]
    except (ValueError, LookupError, TypeError) as error:
        raise unreadable(path, error) from error


def read(path: Path, channel: str | None) -> Recording:
    header = wfdb.read_header(path.absolute())
    if isinstance(header, wfdb.MultiSegmentHeader):
        raise RecordingError(f"{path} lists the segments of a record. Give a segment's own .hea file.")
    names = [signal.name or str(at + 1) for at, signal in enumerate(header.signals)]
    column = choose_channel(path, names, channel)

    def part(first: int, last: int | None) -> Floats:
        return wfdb.read_record(
            path.absolute(), layout="expanded", start=first, stop=last, channels=[column]
        ).signals.values[0]

    def chunks() -> Iterator[Floats]:
        if not header.n_frames:
            yield part(0, None)
        for first in range(
            0, header.n_frames or 0, most := CHUNK // sum(it.samples_per_frame for it in header.signals)
        ):
            yield part(first, min(first + most, header.n_frames))

    notes = path.with_suffix(".atr")
    rate = float(header.fs * header.signals[column].samples_per_frame)
    return Recording(
        path, names[column], rate, [Stretch(0.0, chunks)], read_annotations(notes) if notes.exists() else ()
    )
