"""The actions of the earlier rows in a table that asks for advice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from titra.arrays import Integers
from titra.data.actions import positions, read_actions
from titra.data.names import Label, listing
from titra.data.table import Table
from titra.data.treatments import Regimen
from titra.errors import TableError


def earlier_actions(
    table: Table,
    name: str,
    levels: Regimen | Sequence[float] | None,
    rows: Integers,
    step: Integers,
    actions: Sequence[Label],
) -> Integers:
    """For each of the ordered `rows`, where the action of the row before stands in `actions`.

    That is -1 on an episode's first row, and len(actions) for another action. A last row's own action is not read.
    `levels` are a regimen, or the edges to cut the column `name` at.
    """
    later, previous = np.flatnonzero(step > 0), np.full(len(step), -1)
    if len(later):
        before = rows[later - 1]
        own = replace(
            table, cells=table.cells.iloc[before].reset_index(drop=True), row_numbers=table.row_numbers[before]
        )
        codes, labels = levels.actions_in(own) if isinstance(levels, Regimen) else read_actions(own, name, levels)
        places = positions(labels, actions)
        if np.mean(places[codes] < 0) > 0.5:
            raise TableError(
                f"{table.source}, column {name!r}: most of these actions are not among the policy's, which are "
                f"{listing([str(it) for it in actions])}. Spell them alike, or give the --bins that it learned with."
            )
        previous[later] = np.where(places < 0, len(actions), places)[codes]
    return previous
