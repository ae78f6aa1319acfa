"""The container of a gait model. Each kind of model says what its own format holds."""

from typing import Any

import numpy as np

from titra.arrays import Array
from titra.errors import ModelFileError
from titra.gait.walks.walk import FEWEST_STRIDES, MOST_STRIDES
from titra.sealed import FileKind

FILE = FileKind(
    name="gait model",
    entry="titra.gait",
    newest_format=2,
    origin="the model.titra of a gait study",
    error=ModelFileError,
)


def checked(arrays: dict[str, Array], name: str, shape: tuple[int, ...], dtype: type) -> Array:
    """A stored array, if it is what the format promises."""
    array = arrays[name]
    if array.dtype != dtype or array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} is not a part of the model")
    return array


def walk_length(stored: Any) -> int:
    if stored not in range(FEWEST_STRIDES, MOST_STRIDES + 1):
        raise ValueError("no walk has that length")
    return int(stored)
