"""Trajectories from and to flat arrays, in the layout of d3rlpy's and D4RL's data sets."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from titra.arrays import Array
from titra.data.encoding import Encoder
from titra.data.names import name_key
from titra.data.reading import read
from titra.data.rows import named_columns
from titra.data.trajectories import Trajectories, require_trajectories
from titra.errors import TableError


def from_arrays(
    observations: Any,
    actions: Any,
    rewards: Any,
    terminals: Any,
    timeouts: Any = None,
    *,
    patients: Any = None,
    propensities: Any = None,
    **options: Any,
) -> Trajectories:
    """Read and audit flat arrays, in the layout of d3rlpy's ``MDPDataset``.

    Each array has a row for each decision, in order of time, one episode after another.

    Parameters
    ----------
    observations : array, frame or mapping of arrays
        The state. An array's columns are named x0, x1 and so on.
    actions : array
        One label for each row.
    rewards : array
        The reward that followed each action.
    terminals : array of bool
        True where an episode ends in an outcome.
    timeouts : array of bool, optional
        True where an episode is censored. So is one that is still running where the arrays end.
    patients : array, optional
        Whose row it is. By default each episode is another patient.
    propensities : array, optional
        The known probability of each logged action.
    **options
        Further options of `read`, such as `categories` and `bins`.

    Returns
    -------
    Trajectories

    Examples
    --------
    >>> import titra
    >>> titra.from_arrays([[0.1], [0.7], [0.4], [0.2]], [0, 1, 1, 0], [0, 1, 0, 0], [False, True, False, True])
    <Trajectories: 4 rows, 2 episodes, 2 patients, 2 actions, 1 state columns>
    """
    state = named_columns(observations)
    rows = len(next(iter(state.values()), actions))
    for name, column in state.items():
        _column(f"observations[{name!r}]", column, rows)
    ended, cut = _flags("terminals", terminals, rows), timeouts is not None and _flags("timeouts", timeouts, rows)
    last = ended | cut
    table = {"episode": np.cumsum(last) - last, "time": np.arange(rows), "terminal": ended}
    table |= {"action": _column("actions", actions, rows), "reward": _column("rewards", rewards, rows)}
    for role, name, given in (("patient", "patients", patients), ("propensity", "propensities", propensities)):
        if given is not None:
            table[role] = _column(name, given, rows)
    if clashes := [name for name in state if name_key(name) in table]:
        raise TableError(f"The observations have a column {clashes[0]!r}, which is a name with a role. Rename it.")
    return replace(read(pd.DataFrame(table | state, copy=False), **options), source="the arrays")


def _column(name: str, values: Any, rows: int) -> Array:
    array = np.asarray(values)
    if array.shape not in ((rows,), (rows, 1)):
        remedy = " Actions are discrete: give each row's as one label." if name == "actions" else ""
        raise TableError(f"{name} must hold one value for each of the {rows:,} rows, not {array.shape}.{remedy}")
    return array.reshape(rows)


def _flags(name: str, values: Any, rows: int) -> Array:
    column = _column(name, values, rows)
    if (wrong := (column != 0) & (column != 1)).any():
        raise TableError(f"{name}, row {wrong.argmax()}: {column[wrong.argmax()]} is neither 0 nor 1. Correct it.")
    return column == 1


def to_arrays(data: Trajectories) -> dict[str, Array]:
    """Turn a table into flat arrays, which are the arguments of `from_arrays` and of d3rlpy's ``MDPDataset``.

    Parameters
    ----------
    data : Trajectories
        Its patients, propensities and ``allowed_`` flags are left out.

    Returns
    -------
    dict of numpy.ndarray
        The `observations`, `actions`, `rewards`, `terminals` and `timeouts`. An action is its place in
        ``data.actions``, categories become numbers as they do for titra's learners, and missing values stay NaN.
    """
    require_trajectories(data)
    timeouts = np.zeros(len(data), bool)
    timeouts[data.last[~data.ended]] = True
    return {
        "observations": replace(Encoder.fit(data), step=False).encode_all(data),
        "actions": data.action.astype(np.int64),
        "rewards": data.reward.copy(),
        "terminals": data.terminal.copy(),
        "timeouts": timeouts,
    }
