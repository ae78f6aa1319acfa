"""Axon ABF files. Each sweep is a stretch of its own.

Neo gives the header and the channels' scales. The sweeps and ABF 1's tags are found here, because Neo 0.14 seeks those
tags at the wrong place, joins sweeps that have no synch array, and counts time as if there were one channel.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from neo.rawio.axonrawio import AxonRawIO, parse_axon_soup

from titra.arrays import Array, Floats, Integers
from titra.epilepsy.signals.formats.arrays import read_column
from titra.epilepsy.signals.formats.recording import Annotation, Recording, Stretch, choose_channel, decoded

_BLOCK, _GAP_FREE = 512, 3
# Where ABF 1 keeps fEpisodeStartToStart, which Neo does not read.
_SWEEP_INTERVAL_AT = 178
_SYNCH = np.dtype([("start", "<u4"), ("length", "<u4")])
_TAG = np.dtype([("time", "<u4"), ("comment", "S56"), ("kind", "V4")])


class _File:
    """Lengths and places count the samples of all the channels, which come `interval` seconds apart."""

    def __init__(self, path: Path, header: dict[str, Any], interval: float) -> None:
        self._path, self._interval, self._sweeps = path, interval, max(1, header["lActualEpisodes"])
        if sections := header.get("sections"):
            protocol, self._total = header["protocol"], sections["DataSection"]["llNumEntries"]
            places = [sections[name] for name in ("SynchArraySection", "TagSection")]
            synch, tags = ((it["uBlockIndex"], it["llNumEntries"]) for it in places)
            self._sweep_interval = protocol["fEpisodeStartToStart"]
        else:
            protocol, self._total = header, header["lActualAcqLength"]
            synch = header["lSynchArrayPtr"], header["lSynchArraySize"]
            tags = header["lTagSectionPtr"], header["lNumTagEntries"]
            self._sweep_interval = float(np.fromfile(path, "<f4", 1, offset=_SWEEP_INTERVAL_AT)[0])
        self._synch, self._tags = self._section(_SYNCH, *synch), self._section(_TAG, *tags)
        self._gap_free = protocol["nOperationMode"] == _GAP_FREE
        # Times count in this many microseconds, or in samples where that is 0.
        self._tick = protocol["fSynchTimeUnit"] / 1e6 or interval

    def _section(self, kind: np.dtype[Any], block: int, count: int) -> Array:
        if count <= 0:
            return np.empty(0, kind)
        if block * _BLOCK + count * kind.itemsize > self._path.stat().st_size:
            raise ValueError("it ends before its tags or its list of sweeps")
        return np.fromfile(self._path, kind, count, offset=block * _BLOCK)

    def sweeps(self) -> tuple[Floats, Integers]:
        """Each one's start in seconds, and the places at which they begin and end."""
        if not len(self._synch):
            count = 1 if self._gap_free else self._sweeps
            if not (length := self._total // count):
                raise ValueError("it holds no samples")
            apart = max(length * self._interval, self._sweep_interval)
            return apart * np.arange(count), length * np.arange(count + 1)
        starts, lengths = self._synch["start"] * self._tick, self._synch["length"].astype(np.int64)
        # A gap-free recording may be listed in pieces, and only a pause parts them.
        pauses = np.diff(starts) - lengths[:-1] * self._interval > max(1e-3, 2 * self._interval)
        fresh = np.append(True, pauses | (not self._gap_free))
        return starts[fresh], np.append(0, lengths.cumsum())[np.append(fresh, True)]

    def tags(self, first: float) -> list[Annotation]:
        return [
            Annotation(float(time * self._tick - first), 0.0, decoded(comment.partition(b"\0")[0]))
            for time, comment, _ in self._tags.tolist()
        ]


def read(path: Path, channel: str | None) -> Recording:
    if (header := parse_axon_soup(path)) is None:
        raise ValueError("it has no ABF header")
    neo = AxonRawIO(str(path))
    neo.parse_header()
    channels = neo.header["signal_channels"]
    column = choose_channel(path, channels["name"].tolist(), channel)
    chosen, width = channels[column], len(channels)
    layout = neo.get_analogsignal_buffer_description(0, 0, chosen["buffer_id"])
    kind, rate = np.dtype(layout["dtype"]), float(chosen["sampling_rate"])

    def chunks(first: int, last: int) -> Iterator[Floats]:
        # Neo's own reader maps the file, and so keeps all that it has read in memory.
        offset = int(layout["file_offset"]) + first * kind.itemsize
        for raw in read_column(path, offset, kind, ((last - first) // width, width), column):
            yield raw * chosen["gain"] + chosen["offset"]

    file = _File(path, header, 1 / rate / width)
    starts, bounds = file.sweeps()
    stretches = [
        Stretch(float(start - starts[0]), partial(chunks, int(first), int(last)))
        for start, first, last in zip(starts, bounds[:-1], bounds[1:], strict=True)
    ]
    return Recording(path, str(chosen["name"]), rate, stretches, file.tags(starts[0]))
