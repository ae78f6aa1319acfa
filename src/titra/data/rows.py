"""Single rows and bare arrays as encoded states, without the cost of a table."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats
from titra.data import cells
from titra.data.actions import positions
from titra.data.encoding import Encoder, StateColumn
from titra.data.names import Label, listing, name_key
from titra.data.table import Table
from titra.errors import TableError

_SOURCE = "the state"
_LARGEST = float(np.finfo(np.float32).max)
_NUMBERS = float, int, np.floating, np.integer


def numbered(stem: str, count: int) -> list[str]:
    """Names for the values of an array. Zeros pad the numbers, so that sorting by name keeps their order."""
    return [f"{stem}{place:0{len(str(count - 1))}}" for place in range(count)]


def named_columns(observations: Any, stem: str = "x") -> dict[str, Any]:
    """An array's columns as x0, x1 and so on. A mapping's keep their names, and a wide one's are NAME_0, NAME_1."""
    if isinstance(observations, pd.DataFrame):
        return {str(name): column.array for name, column in observations.items()}
    if isinstance(observations, Mapping):
        columns: dict[str, Any] = {}
        for name, values in observations.items():
            inner = named_columns(values, f"{name}_")
            if isinstance(values, Mapping):
                inner = {f"{name}_{key}": column for key, column in inner.items()}
            columns |= {str(name): inner[f"{name}_0"]} if list(inner) == [f"{name}_0"] else inner
        return columns
    try:
        array = np.asarray(observations)
        array = array.reshape(len(array), -1)
    except (TypeError, ValueError):
        raise TableError("The observations must be an array with at least one row, and rows of one shape.") from None
    return dict(zip(numbered(stem, array.shape[1]), array.T, strict=True))


def _table(name: str, values: Sequence[Any]) -> Table:
    # The second column keeps a row whose cell is empty.
    return Table.tidy(_SOURCE, pd.DataFrame({name: values, f"{name} given": True}), first_row=0)


def encode_cells(column: StateColumn, values: Sequence[Any]) -> Floats:
    """[values, column.width], just as if they stood in a table."""
    read = cells.state_column(_table(column.name, values), column.name, as_categories=column.levels is not None)
    return column.encode(read, _SOURCE).astype(np.float32)


@lru_cache(maxsize=4096, typed=True)
def _encode_cell(column: StateColumn, value: Any) -> list[float]:
    return encode_cells(column, [value])[0].tolist()


@lru_cache(maxsize=256, typed=True)
def _flag(name: str, value: Any) -> bool:
    return bool(cells.flags(_table(name, [value]), name)[0])


def array_names(encoder: Encoder, width: int) -> tuple[str, ...]:
    """The columns that a bare array's values stand for. Named columns have no order that could be trusted."""
    names = [column.name for column in encoder.columns]
    if len(names) == width == 1:
        return tuple(names)
    if not all(re.fullmatch(r"x\d+", name) for name in names):
        raise TableError(
            f"The policy's columns have names ({listing(names)}), so a bare array could be in the wrong order. "
            "Give the values by name, or give `columns` to a rollout."
        )
    places = {int(name[1:]): name for name in names}
    if names and width != max(places) + 1:
        raise TableError(f"The policy takes observations of {max(places) + 1:,} values, not {width:,}.")
    return tuple(places.get(place, f"unused {place}") for place in range(width))


def layout_and_values(row: Any) -> tuple[tuple[Any, ...] | int, list[Any]]:
    """A row's names, or a bare array's length, and its values."""
    if isinstance(row, Mapping):
        return tuple(row), list(row.values())
    if isinstance(row, pd.Series):
        return tuple(row.index.tolist()), row.tolist()
    if isinstance(row, pd.DataFrame):
        raise TableError("This takes one row, such as frame.iloc[0] or a dict. For a frame, use `recommend`.")
    values = np.asarray(row, object).ravel().tolist()
    return len(values), values


class RowReader:
    """Reads rows that hold the values of `names`, in that order. Cells mean what they do in a table."""

    def __init__(self, encoder: Encoder, actions: Sequence[Label], names: Sequence[Any]) -> None:
        places = {name_key(name): place for place, name in enumerate(names)}
        if len(places) < len(names):
            raise TableError(f"Two of the state's values have one name, among {listing(list(names))}. Rename one.")
        if absent := [column.name for column in encoder.columns if name_key(column.name) not in places]:
            raise TableError(f"The state lacks {listing(absent)}, which the policy needs. Give None where unknown.")
        self._encoder, self._actions = encoder, len(actions)
        self._columns = [(column, places[name_key(column.name)]) for column in encoder.columns]
        flags = [key for key in places if key.startswith("allowed_")]
        codes = positions((key.removeprefix("allowed_") for key in flags), actions).tolist()
        self.flags = {code: (key, places[key]) for code, key in zip(codes, flags, strict=True) if code >= 0}

    def read(self, values: Sequence[Any], step: int) -> tuple[Floats, Flags]:
        """The encoded state and the allowed actions, each as a matrix of one row."""
        x: list[Any] = []
        for column, place in self._columns:
            value = values[place]
            if isinstance(value, _NUMBERS):
                if column.levels is None and not abs(float(value)) > _LARGEST:
                    x.append(value)
                    continue
                # NaN equals nothing, so it would never be found in the cache.
                value = value if value == value else None
            elif not pd.api.types.is_scalar(value):
                raise TableError(f"The state's {column.name!r} must be one value, not a {type(value).__name__}.")
            x += _encode_cell(column, value)
        allowed = np.ones((1, self._actions), bool)
        for code, (name, place) in self.flags.items():
            allowed[0, code] = _flag(name, values[place])
        return np.array([x + [step] * self._encoder.step or [0]], float).astype(np.float32), allowed
