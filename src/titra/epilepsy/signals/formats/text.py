"""Samples as text, a column for each channel."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from titra.arrays import Floats, Integers
from titra.data import cells
from titra.data.delimited import Layout
from titra.data.headless import CLOCK
from titra.data.table import Table
from titra.epilepsy.signals.formats.recording import CHUNK, Recording, Stretch, choose_channel
from titra.errors import RecordingError, TableError


def read(path: Path, channel: str | None, sampling_rate: float) -> Recording:
    """Lines above the first numbers are a header. A column of times is checked, and shows where the gaps are."""
    with _as_recording():
        layout = Layout.of(path, None)
    names = [name.strip() for name in layout.names]
    clock = next((at for at, name in enumerate(names) if CLOCK.match(name)), None)
    column = choose_channel(path, names, channel, clock)

    def chunks() -> Iterator[Floats]:
        timeline, first_row = _Timeline(path, sampling_rate), layout.first_row
        with _as_recording():
            for block in layout.blocks(lenient=True):
                rows, first_row = first_row + np.arange(len(block)), first_row + len(block)
                samples = _numbers(_column(layout, block, column, rows))
                if clock is None:
                    yield samples
                elif (timed := ~np.isnan(times := _times(_column(layout, block, clock, rows)))).any():
                    # Here the times show the gaps, so an empty row is none.
                    kept = timed | ~np.isnan(samples)
                    yield from timeline.with_gaps(times[kept], samples[kept])
                elif not np.isnan(samples).all():
                    yield samples

    return Recording(path, names[column], sampling_rate, [Stretch(0.0, chunks)])


@contextmanager
def _as_recording() -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise RecordingError(str(error)) from error


def _column(layout: Layout, block: pa.Table, at: int, rows: Integers) -> Table:
    """Instruments write no thousands separators, so a comma within a cell is a decimal one."""
    text = block.column(at).to_pandas().str.strip()
    name, commas = layout.names[at].strip(), bool(text.str.contains(",", regex=False).any())
    return Table(str(layout.path), text.mask(text == "").to_frame(name), rows, known_decimal_commas=commas)


def _numbers(column: Table) -> Floats:
    return cells.optional_numbers(column, column.cells.columns[0], "Correct it, or leave it empty.")


def _times(column: Table) -> Floats:
    ((name, text),) = column.cells.items()
    if not text.head(10).str.contains(r"\d:\d").any():
        return _numbers(column)
    stamps = pd.to_datetime(text, format="mixed", utc=True, errors="coerce")
    column.check(name, (stamps.isna() & text.notna()).to_numpy(), "is not a time. Correct it.")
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
