"""Neurodata Without Borders, through PyNWB. A channel is a column of an ElectricalSeries."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.signals.formats.recording import CHUNK, Annotation, Recording, Stretch, choose_channel
from titra.errors import SettingError

_TEXT_COLUMNS = "trial_type", "label", "tags"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        from pynwb import NWBHDF5IO
    except ImportError:
        raise SettingError("NWB files need PyNWB. Install titra with its extra: pip install '.[nwb]'") from None
    with NWBHDF5IO(str(path), "r") as file:
        yield file.read()


def _channels(file: Any) -> list[tuple[str, Any, int]]:
    """Each one's name, series and column. A name has its series' before it if there are several."""
    from pynwb.ecephys import ElectricalSeries, SpikeEventSeries

    every = [item for item in file.objects.values() if isinstance(item, ElectricalSeries)]
    every = sorted((item for item in every if not isinstance(item, SpikeEventSeries)), key=lambda item: item.name)
    found = []
    for series in every:
        table, rows = series.electrodes.table, series.electrodes.data[:]
        for column in range(series.data.shape[1] if series.data.ndim > 1 else 1):
            name = table["label"][rows[column]] if "label" in table.colnames else str(column + 1)
            found.append((f"{series.name}/{name}" if len(every) > 1 else name, series, column))
    return found


def _annotations(file: Any, zero: float) -> Iterator[Annotation]:
    """A row of an interval table is labelled by its text, or else by the table's name without a plural's s."""
    for name, table in (file.intervals or {}).items():
        text = next((column for column in _TEXT_COLUMNS if column in table.colnames), None)
        for row in range(len(table)):
            start, stop = table["start_time"][row], table["stop_time"][row]
            hertz = table["frequency"][row] if "frequency" in table.colnames else np.nan
            for word in np.atleast_1d(table[text][row] if text else re.sub("s$", "", name)):
                paced = f" {hertz:g} Hz" if hertz > 0 else ""
                yield Annotation(float(start - zero), float(np.nan_to_num(stop - start)), f"{word}{paced}")


def _timing(series: Any) -> tuple[float, list[int], list[float]]:
    """The sampling rate, the bounds of the stretches, and each one's start in the session's seconds."""
    if series.timestamps is None:
        return float(series.rate), [0, len(series.data)], [float(series.starting_time)]
    stamps, bounds = series.timestamps, [0]
    interval = float(np.median(np.diff(stamps[:CHUNK])))
    for first in range(0, len(stamps) - 1, CHUNK):
        # Clocks jitter, so a millisecond is no gap.
        jumps = np.abs(np.diff(stamps[first : first + CHUNK + 1]) - interval) > max(1e-3, interval / 2)
        bounds += (first + 1 + np.flatnonzero(jumps)).tolist()
    starts, bounds = [float(stamps[at]) for at in bounds], [*bounds, len(stamps)]
    if not interval > 0 or np.any(np.diff(starts) <= 0):
        raise ValueError("its timestamps are not in order")
    elapsed = sum(stamps[last - 1] - stamps[first] for first, last in pairwise(bounds))
    return round(float((len(stamps) - len(starts)) / elapsed), 6), bounds, starts


def _samples(path: Path, place: int, first: int, last: int) -> Iterator[Floats]:
    with _opened(path) as file:
        _, series, column = _channels(file)[place]
        gain = series.conversion * (1 if series.channel_conversion is None else series.channel_conversion[column])
        for at in range(first, last, CHUNK):
            rows = slice(at, min(at + CHUNK, last))
            raw = series.data[rows, column] if series.data.ndim > 1 else series.data[rows]
            yield raw.astype(float) * gain + series.offset


def read(path: Path, channel: str | None) -> Recording:
    with _opened(path) as file:
        channels = _channels(file)
        place = choose_channel(path, [name for name, _, _ in channels], channel)
        name, series, _ = channels[place]
        rate, bounds, starts = _timing(series)
        stretches = [
            Stretch(start - starts[0], partial(_samples, path, place, *span))
            for start, span in zip(starts, pairwise(bounds), strict=True)
        ]
        return Recording(path, name, rate, stretches, list(_annotations(file, starts[0])))
