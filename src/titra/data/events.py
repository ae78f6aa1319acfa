"""Time to an event: when each episode's follow-up ends, and how."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data import cells
from titra.data.disclosure import FEWEST_PATIENTS
from titra.data.ordering import Order, steps
from titra.data.table import Table
from titra.errors import SettingError, TableError

NEITHER, EVENT, COMPETING, LOST = range(4)
_POINTS, _DAY = 8, 86_400


@dataclass(frozen=True, eq=False)
class Events:
    """Times run from an episode's first row, in the units of the column `follow_up`, or without one in rows.

    Attributes
    ----------
    start : one for each row
        The time of its decision.
    end, exit : one for each episode
        When and how its follow-up ended. It is NEITHER event at the horizon, or LOST before it.
    late_rows : int
        The rows at or past the horizon, which were left out.
    """

    event: str
    competing: str | None
    follow_up: str | None
    horizon: float
    start: Floats
    end: Floats
    exit: Integers
    late_rows: int

    @classmethod
    def read(cls, table: Table, order: Order, roles: dict[str, str], horizon: float | None) -> tuple["Events", Flags]:
        """The events, and which of the ordered rows come before the horizon."""
        follow_up, lengths = roles.get("follow_up"), np.diff(order.offsets)
        if not isinstance(horizon, Real) or not 0 < horizon < np.inf or not (follow_up or horizon == int(horizon)):
            unit = f"a time in the units of {follow_up!r}" if follow_up else "a whole number of rows, or --follow-up"
            raise SettingError(f"--event needs a --horizon above 0, not {horizon}. Give {unit}.")
        how = EVENT * _happened(table, roles["event"], order)
        if competing := roles.get("competing"):
            how += COMPETING * _happened(table, competing, order)
            if (both := how == EVENT + COMPETING).any():
                problem = f"comes with {roles['event']!r} in one episode. Mark only the one that came first."
                table.fail(competing, order.rows[order.offsets[1:] - 1][both.argmax()], problem)
        start, end = _times(table, follow_up, order) if follow_up else (steps(order.offsets) * 1.0, lengths * 1.0)
        how = np.where(end > horizon, NEITHER, np.where((how == NEITHER) & (end < horizon), LOST, how))
        if (how == LOST).any() and (reached := int(np.sum(end >= horizon))) < min(FEWEST_PATIENTS, len(end) / 2):
            raise SettingError(
                f"{table.source}: only {reached} episodes are followed as far as the horizon of {horizon:g}"
                f"{'' if follow_up else ' rows'}, so the risk by then is unknown. Choose an earlier horizon. "
                "If a recipe built the table, and such events are on record after a stay too, say for how long under "
                '[censoring], as in followed = "90 days".'
            )
        kept = start < horizon
        found = start[kept], np.minimum(end, horizon), how, int(np.sum(~kept))
        return cls(roles["event"], competing, follow_up, float(horizon), *found), kept

    @property
    def censored(self) -> Flags:
        """The episodes that end with no outcome. With follow-up times, the rewards make up for losses instead."""
        return (self.exit == LOST) & (self.follow_up is None)

    @property
    def times(self) -> Floats:
        """Those of a risk curve."""
        times = np.linspace(0, self.horizon, _POINTS + 1)[1:]
        return times if self.follow_up else np.unique(np.ceil(times))

    def rough_outcomes(self) -> Floats:
        """Whether each episode had the event. With follow-up times, a lost one gets the risk of those who stayed."""
        times, place = np.unique(self.end, return_inverse=True)
        at_risk = np.cumsum(np.bincount(place)[::-1])[::-1]
        first, other = (np.bincount(place, self.exit == it) / at_risk for it in (EVENT, COMPETING))
        free = np.cumprod(1 - first - other)
        risk = np.cumsum(first * np.append(1, free[:-1]))
        ahead = (risk[-1] - risk) / np.maximum(free, 1 / len(times))
        return np.where((self.exit == LOST) & ~self.censored, ahead[place], self.exit == EVENT)

    def select(self, episodes: Flags, rows: Flags) -> "Events":
        own = {name: getattr(self, name)[episodes] for name in ("end", "exit")}
        return replace(self, start=self.start[rows], **own)


def _happened(table: Table, name: str, order: Order) -> Flags:
    """For each episode. The mark stands on its last row, or on all of its rows."""
    marked = cells.flags(table, name)[order.rows]
    lengths, count = np.diff(order.offsets), np.add.reduceat(marked, order.offsets[:-1], dtype=int)
    happened = marked[order.offsets[1:] - 1]
    if (wrong := marked & np.repeat((count != happened) & (count != lengths), lengths)).any():
        problem = "marks an event, but later rows follow. Drop the rows after it, since follow-up ends there."
        table.fail(name, order.rows[wrong.argmax()], problem)
    return happened


def _times(table: Table, name: str, order: Order) -> tuple[Floats, Floats]:
    """Of each row, and of each episode's end. Dates are counted in days."""
    values = cells.optional_numbers(table, name, "Give the follow-up time as a number alone.")[order.rows]
    lengths, last = np.diff(order.offsets), order.offsets[1:] - 1
    start, end = order.time - np.repeat(order.time[order.offsets[:-1]], lengths), values[last]
    if order.time_column and cells.are_dates(table, order.time_column):
        start = start / _DAY
    if (wrong := ~(end >= 0)).any():
        problem = "is no follow-up time. Give the time from the episode's start to its event or censoring."
        table.fail(name, order.rows[last[wrong.argmax()]], problem)
    units = f"Give {order.time_column!r} and {name!r} in one unit, both from the episode's first row."
    if (early := end < start[last] * (1 - 1e-9)).any():
        table.fail(name, order.rows[last[early.argmax()]], f"is before the episode's last row. {units}")
    short, counted = lengths < lengths.max(), start[last] > 0
    # Rows that stop early because follow-up does, and yet never come near its end.
    apart = short.sum() >= FEWEST_PATIENTS and (2 * start[last] < end)[counted].all()
    if apart and np.quantile(end[short], 0.9) < np.quantile(end[~short], 0.1):
        raise TableError(f"{table.source}: rows go on for as long as follow-up does, but on another scale. {units}")
    return start, end
