"""Putting a table's rows in order of episode and time."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from titra.arrays import Array, Flags, Floats, Integers
from titra.data.cells import labels, moments, whole
from titra.data.table import Table

# Gaps between rows are even within this ratio, as months are, and days when the clocks change.
EVEN = 1.25


@dataclass(frozen=True)
class Order:
    """`rows[i]` is the table's row that comes i-th. Episode e is `rows[offsets[e]:offsets[e + 1]]`.

    A table with one row for each episode needs no `time_column`.
    """

    rows: Integers
    offsets: Integers
    episode_ids: Array
    time: Floats
    episode_column: str
    time_column: str | None

    def keeping(self, rows: Flags) -> "Order":
        """These of the ordered rows, among which is each episode's first."""
        offsets = np.append(0, np.cumsum(rows))[self.offsets]
        return replace(self, rows=self.rows[rows], offsets=offsets, time=self.time[rows])


def ranked_labels(table: Table, name: str, what: str) -> tuple[Integers, Array]:
    """Identifiers as codes that follow their own order, by value if all are numbers, and never the rows'."""
    codes, texts = labels(table, name, what, as_codes=True)
    ids = whole(pd.Series(texts, dtype="str"))
    order = ids.argsort().to_numpy()
    values = pd.to_numeric(ids, errors="coerce")
    if values.notna().all():
        order = order[np.argsort(values.to_numpy()[order], kind="stable")]
    return np.argsort(order)[codes], ids.to_numpy()[order]


def ordering_columns(table: Table, episode: str, time: str) -> tuple[str, str | None]:
    episode = table.require(episode, "Name the column that identifies a course of treatment with --episode.")
    if time == "time" and not table.find(time) and table.cells[episode].is_unique:
        return episode, None
    return episode, table.require(time, "Name the column that orders an episode's rows with --time.")


def put_in_order(table: Table, episode: str, time: str) -> Order:
    episode, timed = ordering_columns(table, episode, time)
    codes, ids = ranked_labels(table, episode, "episode")
    time = timed or episode
    moment, *other = moments(table, time) if timed else [np.zeros(len(codes))]
    rows = np.lexsort((moment, codes))
    offsets, doubt = np.append(0, np.cumsum(np.bincount(codes))), "could be day first or month first, and the"
    if other and (differs := rows != np.lexsort((other[0], codes))).any():
        problem = f"{doubt} order of the rows depends on it."
        table.fail(time, rows[differs.argmax()], f"{problem} Write the dates as 2024-03-31.")
    if other and usual_gap(moment[rows], offsets) is not None:
        if usual_gap(other[0][rows], offsets) is not None:
            problem = f"{doubt} time between rows depends on it."
            table.fail(time, int(np.argmax(moment != other[0])), f"{problem} Write the dates as 2024-03-31.")
        moment = other[0]
    repeated = np.flatnonzero((np.diff(codes[rows]) == 0) & (np.diff(moment[rows]) == 0))
    if len(repeated):
        first, second = rows[repeated[0] : repeated[0] + 2]
        table.fail(
            time,
            second,
            f"repeats the time of row {table.row_numbers[first]} in episode {ids[codes[first]]!r}. "
            "Keep one row for each episode and time.",
        )
    return Order(rows, offsets, ids, moment[rows], episode, timed)


def usual_gap(time: Floats, offsets: Integers) -> float | None:
    """The median time from a row to the next one of its episode, or None if rows are evenly spaced."""
    gaps = np.delete(np.diff(time), offsets[1:-1] - 1)
    if not len(gaps) or gaps.max() <= EVEN * gaps.min():
        return None
    return float(np.quantile(gaps, 0.5, method="lower"))


def steps(offsets: Integers) -> Integers:
    """Each row's position in its episode, from 0."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
