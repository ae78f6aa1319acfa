"""NumPy files, and other arrays that lie in a file as they do in memory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from titra.arrays import Array
from titra.epilepsy.signals.formats.recording import CHUNK, Recording, Stretch, choose_channel
from titra.errors import RecordingError


def read_column(path: Path, offset: int, kind: np.dtype[Any], shape: tuple[int, ...], column: int) -> Iterator[Array]:
    """One column of an array that is stored row by row."""
    rows, columns = shape
    for first in range(0, rows, most := max(1, CHUNK // columns)):
        count = min(most, rows - first)
        raw = np.fromfile(path, kind, count * columns, offset=offset + first * columns * kind.itemsize)
        if len(raw) < count * columns:
            raise ValueError(f"it ends at sample {first + len(raw) // columns:,} of {rows:,}")
        yield raw[column::columns].astype(float)


def read(path: Path, channel: str | None, sampling_rate: float) -> Recording:
    """The longer axis is time."""
    array = np.lib.format.open_memmap(path, "r")
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
        raise RecordingError(f"{path} holds {array.dtype} in shape {array.shape}. Save numbers with one or two axes.")
    samples = array.reshape(-1, 1) if array.ndim == 1 else array.T if array.shape[0] < array.shape[1] else array
    rows, columns = samples.shape
    column = choose_channel(path, [str(at + 1) for at in range(columns)], channel)
    if samples.flags.c_contiguous:
        chunks = partial(read_column, path, array.offset, array.dtype, (rows, columns), column)
    else:
        chunks = partial(read_column, path, array.offset + column * rows * array.itemsize, array.dtype, (rows, 1), 0)
    return Recording(path, str(column + 1), sampling_rate, [Stretch(0.0, chunks)])
