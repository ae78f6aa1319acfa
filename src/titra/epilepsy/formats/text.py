"""Samples as text, a column for each channel."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from titra.arrays import Floats
from titra.data import cells
from titra.data.delimited import Layout
from titra.data.headless import CLOCK
from titra.data.numerals import plain_numbers
from titra.data.table import Table
from titra.epilepsy.formats.recording import CHUNK, Recording, Stretch, choose_channel
from titra.errors import RecordingError, TableError


def read(path: Path, channel: str | None, sampling_rate: float) -> Recording:
    """Lines above the first numbers are a header. A column of times is checked, and shows where the gaps are."""
    with _as_recording():
        layout = Layout.of(path, None)
    names = [name.strip() for name in layout.names]
    clock = next((at for at, name in enumerate(names) if CLOCK.match(name)), None)
    column = choose_channel(path, ["-" if at == clock and not channel else it for at, it in enumerate(names)], channel)

    def chunks() -> Iterator[Floats]:
        timeline, first_row = _Timeline(path, sampling_rate), layout.first_row
        with _as_recording():
            for block in layout.blocks(lenient=True):
                if (samples := _numbers(block.column(column))) is None:
                    text = pd.DataFrame({names[column]: block.column(column).to_pandas()})
                    table = Table(str(path), text, first_row + np.arange(len(block)))
                    samples = cells.optional_numbers(table, names[column], "Correct it, or leave it empty.")
                yield from [samples] if clock is None else timeline.with_gaps(_times(block.column(clock)), samples)
                first_row += len(block)

    return Recording(path, names[column], sampling_rate, [Stretch(0.0, chunks)])


@contextmanager
def _as_recording() -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise RecordingError(str(error)) from error


def _numbers(text: pa.ChunkedArray) -> Floats | None:
    """Instruments write no thousands separators, so a comma is a decimal one."""
    numbers = plain_numbers(text, decimal_commas=False)
    return plain_numbers(text, decimal_commas=True) if numbers is None else numbers


def _times(text: pa.ChunkedArray) -> Floats:
    if (numbers := _numbers(text)) is not None:
        return numbers
    stamps = pd.to_datetime(text.to_pandas(), format="mixed", utc=True)
    return (stamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


class _Timeline:
    def __init__(self, path: Path, sampling_rate: float) -> None:
        self._path, self._rate, self._interval, self._last = path, sampling_rate, 0.0, np.nan

    def with_gaps(self, times: Floats, samples: Floats) -> Iterator[Floats]:
        """The samples, with NaN for the time that the stamps skip."""
        self._interval = self._interval or self._unit(times) / self._rate
        steps, self._last = np.diff(times, prepend=self._last) / self._interval, times[-1]
        # Stamps are often rounded, so a few samples' worth is no gap.
        breaks = np.flatnonzero(np.abs(steps - 1) > max(3, 0.02 * self._rate))
        for missing, part in zip(
            [0, *np.maximum(steps[breaks].round() - 1, 1)], np.split(samples, breaks), strict=True
        ):
            yield from (np.full(int(min(CHUNK, missing - at)), np.nan) for at in range(0, int(missing), CHUNK))
            yield part

    def _unit(self, times: Floats) -> float:
        """The stamps' count for a second: they are in seconds, milliseconds, microseconds or samples."""
        reach = min(200, len(times) // 2) or 1
        seen = np.nanmedian(times[reach:] - times[:-reach]) / reach if len(times) > 1 else 1 / self._rate
        for unit in (1, 1e3, 1e6, self._rate):
            if abs(seen * self._rate / unit - 1) < 0.03:
                return unit
        raise RecordingError(
            f"{self._path}: its times are {seen:.4g} apart, which does not fit {self._rate:g} Hz. "
            "Check --sampling-rate."
        )
