"""A policy given as a table of probabilities, in the layout that `recommend` writes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats
from titra.data import cells
from titra.data.actions import MAX_ACTIONS, allowed_matrix, columns_for_actions, positions
from titra.data.files import load_table
from titra.data.names import Label
from titra.data.ordering import put_in_order
from titra.data.trajectories import Trajectories
from titra.errors import TableError


class Chances(NamedTuple):
    """For each of the data's rows: the `probabilities` of the `labels`, and the table's two flags."""

    labels: tuple[Label, ...]
    probabilities: Floats
    defers: Flags
    decided: Flags


def read_chances(source: Any, data: Trajectories) -> Chances:
    """From a path or a frame, which may cover more rows than the data."""
    table = load_table(source, "episode", texts=("episode", "time"))
    order = put_in_order(table, "episode", "time")
    columns = columns_for_actions(table, "p_")
    labels = tuple(columns)
    if not 0 < len(labels) <= MAX_ACTIONS or (positions(labels, labels) != np.arange(len(labels))).any():
        raise TableError(f"{table.source} needs one column for each action, such as p_{data.actions[0]}.")
    given = np.column_stack([cells.numbers(table, name, "Give a probability.") for name in columns.values()])
    for name, column in zip(columns.values(), given.T, strict=True):
        table.check(name, (column < 0) | (column > 1 + 1e-6), "is not a probability from 0 to 1.")
    totals = given.sum(axis=1)
    if (wrong := np.abs(totals - 1) > 0.02).any():
        raise TableError(
            f"{table.source}, row {table.row_numbers[wrong.argmax()]}: the p_ columns add up to "
            f"{totals[wrong.argmax()]:.4g}. Give every action's probability, so that they add up to 1."
        )

    theirs = pd.MultiIndex.from_arrays([np.repeat(order.episode_ids, np.diff(order.offsets)), order.time])
    found = theirs.get_indexer(pd.MultiIndex.from_arrays([data.episode_ids[data.episode], data.time]))
    if (found < 0).any():
        raise TableError(
            f"{table.source} has no row for {data.place(found < 0)} of {data.source}. "
            "Give probabilities for every episode and time, written as they are there."
        )
    rows = order.rows[found]
    barred = (given[rows] > 1e-9) & ~allowed_matrix(data.allowed_columns, labels, len(data))
    if barred.any():
        row, column = np.argwhere(barred)[0]
        table.fail(columns[labels[column]], rows[row], f"is for an action that {data.source} rules out. Put 0.")
    decided = cells.flags(table, marked)[rows] if (marked := table.find("decided")) else np.ones(len(data), bool)
    defers = cells.flags(table, marked)[rows] if (marked := table.find("defer")) else np.zeros(len(data), bool)
    if data.regimen and data.regimen.continuous and (positions(labels, data.regimen.labels) < 0).any():
        raise TableError(f"{table.source} is for other levels of the doses than {data.source} has. Give --policy.")
    return Chances(labels, (given / totals[:, None])[rows], defers, decided)
