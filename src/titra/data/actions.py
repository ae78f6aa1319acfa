"""Action labels, and the columns that are named after them."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import pairwise

import numpy as np
from pandas.api.types import is_bool_dtype

from titra.arrays import Flags, Floats, Integers
from titra.data import cells
from titra.data.names import Label, as_written, name_key, value_key
from titra.data.table import Table
from titra.errors import SettingError, TableError

MAX_ACTIONS = 256


def action_key(label: object) -> float | str:
    """Actions name columns, so they match as column names do, and numbers match by value."""
    return value_key(name_key(label))


def positions(labels: Iterable[object], among: Sequence[Label]) -> Integers:
    """Where each label stands in `among`, or -1."""
    index = {action_key(label): position for position, label in enumerate(among)}
    return np.array([index.get(action_key(label), -1) for label in labels], np.int32)


def action_hashes(labels: Sequence[Label]) -> Integers:
    """Stored fingerprints depend on these."""
    return np.frombuffer(
        b"".join(blake2b(str(action_key(it)).encode(), digest_size=8).digest() for it in labels), "<u8"
    )


def one_hot(codes: Integers, actions: int) -> Flags:
    """[rows, actions], true at each row's code."""
    return codes[:, None] == np.arange(actions)


def read_actions(table: Table, name: str, bins: Sequence[float] | None) -> tuple[Integers, tuple[Label, ...]]:
    """Each row's code, and the labels: numbers by value, then text."""
    if bins is not None:
        return _binned(table, name, require_edges(bins))
    codes, texts = cells.labels(table, name, "action")
    if len(texts) > MAX_ACTIONS:
        raise TableError(
            f"{table.source}, column {name!r}: more than {MAX_ACTIONS} different actions, which is the limit. "
            f"If this is a dose, pass --doses {name!r}, or cut it at edges of your choice: --bins 0,20,40."
        )
    keys = [action_key(text) for text in texts]
    for code, key in enumerate(keys):
        if (first := keys.index(key)) != code:
            problem = f"looks like another spelling of {texts[first]!r}. Spell each action one way."
            table.check(name, codes == code, problem)
    order = sorted(range(len(texts)), key=lambda code: (isinstance(keys[code], str), keys[code]))
    labels = [text == "True" for text in texts] if is_bool_dtype(table.cells[name]) else as_written(texts)
    return np.argsort(order).astype(np.int32)[codes], tuple(labels[code] for code in order)


def require_edges(edges: Sequence[float]) -> Sequence[float]:
    if not 0 < len(edges) < MAX_ACTIONS or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
        raise SettingError(f"bins must be 1 to {MAX_ACTIONS - 1} edges that rise, not {list(edges)}.")
    return edges


def level_among(edges: Sequence[float], amounts: Floats) -> Integers:
    """Each level includes its upper edge."""
    # In single precision, 0.1 + 0.2 and a stored float32 both sit on their edge and not a hair above it.
    return np.searchsorted(np.array(edges, np.float32), amounts.astype(np.float32))


def _binned(table: Table, name: str, edges: Sequence[float]) -> tuple[Integers, tuple[Label, ...]]:
    dose = cells.numbers(table, name, "With --bins, every row needs a dose.")
    codes = level_among(edges, dose)
    shown = [np.format_float_positional(float(edge), trim="-") for edge in edges]
    labels = [f"<={shown[0]}", *(f"({low}, {high}]" for low, high in pairwise(shown)), f">{shown[-1]}"]
    used, codes = np.unique(codes, return_inverse=True)
    return codes.astype(np.int32), tuple(labels[code] for code in used)


def columns_for_actions(table: Table, prefix: str) -> dict[str, str]:
    """The columns named `prefix` and then an action, by that action's text."""
    return {name[len(prefix) :]: name for name in table.cells if name_key(name).startswith(prefix)}


def read_allowed(table: Table, rows: Integers, ignored: Sequence[str] = ()) -> dict[str, Flags]:
    columns = columns_for_actions(table, "allowed_")
    return {label: cells.flags(table, name)[rows] for label, name in columns.items() if name not in ignored}


def allowed_matrix(allowed: Mapping[str, Flags], actions: Sequence[Label], rows: int) -> Flags:
    """[rows, actions]. An action without a column is possible everywhere."""
    matrix = np.ones((rows, len(actions)), bool)
    for position, column in zip(positions(allowed, actions), allowed.values(), strict=True):
        if position >= 0:
            matrix[:, position] = column
    return matrix
