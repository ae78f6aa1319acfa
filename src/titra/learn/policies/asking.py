"""What a policy is asked about: a table or an array of observations, checked and encoded as it takes them."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.data import cells
from titra.data.actions import allowed_matrix, positions, read_allowed
from titra.data.earlier import earlier_actions
from titra.data.files import load_table
from titra.data.names import listing
from titra.data.ordering import Order, put_in_order, steps
from titra.data.rows import array_names, named_columns
from titra.data.table import Table
from titra.errors import DataWarning, SettingError, TableError
from titra.learn.policies.parts import Parts
from titra.learn.policies.scope import allowed_shifts


class Request(NamedTuple):
    """A table that asks for advice, and its ordered rows as a policy's `decisions` takes them."""

    source: Table
    order: Order
    x: Floats
    allowed: Flags
    previous: Integers | None
    recalled: Floats | None


def read_request(
    policy: Parts,
    table: Any,
    episode: str,
    time: str,
    action: str,
    bins: Sequence[float] | None,
    allow_shift: str | Sequence[str],
) -> Request:
    texts = [episode, time, *(column.name for column in policy.encoder.columns if column.levels is not None)]
    texts += [it.name for it in policy.regimen.parts if it.edges is None] if policy.regimen else []
    source = load_table(table, episode, texts=texts + [action] * (policy.needs_previous and bins is None))
    order = put_in_order(source, episode, time)
    x, allowed = _states(policy, source, order.rows, step := steps(order.offsets))
    staged = checked_steps(policy, x, order.time, order.offsets, source.source, allow_shift, whole=policy.hold > 1)
    if policy.encoder.step:
        x[:, -1] = staged
    if not policy.needs_previous:
        return Request(source, order, x, allowed, None, None)
    remedy = "This policy goes by earlier treatment. Give each episode's earlier rows, with their actions."
    name = source.require(policy.regimen.names[0] if policy.regimen else action, remedy) if step.any() else action
    previous = earlier_actions(source, name, policy.regimen or bins, order.rows, step, policy.actions)
    recalled = policy.memory.recall(x, previous, step) if policy.memory else None
    return Request(source, order, x, allowed, previous, recalled)


def read_observations(policy: Parts, observations: Any, step: Any, previous: Any) -> tuple[Floats, Flags]:
    """The encoded rows, and the actions that each allows."""
    columns = named_columns(observations)
    if not isinstance(observations, Mapping | pd.DataFrame):
        columns = dict(zip(array_names(policy.encoder, len(columns)), columns.values(), strict=True))
    # The last column keeps a row whose values are all missing.
    source = Table.tidy("the observations", pd.DataFrame(columns | {"row is given": True}), first_row=0)
    rows, step = np.arange(len(source.cells)), np.asarray(0 if step is None else step)
    if step.dtype.kind not in "iu" or step.shape not in ((), rows.shape):
        raise SettingError(f"step must be one whole number, or one for each of the {len(rows):,} observations.")
    if previous is not None and np.shape(previous) != rows.shape:
        raise SettingError(f"previous must hold an action or None for each of the {len(rows):,} observations.")
    return _states(policy, source, rows, np.broadcast_to(step, rows.shape))


def checked_steps(
    policy: Parts,
    x: Floats,
    time: Floats,
    offsets: Integers,
    source: str,
    allow_shift: str | Sequence[str],
    *,
    whole: bool,
) -> Integers:
    """Each encoded row's step. Raises if a column has shifted, or episodes that must be `whole` start late."""
    allowed = allowed_shifts(allow_shift, [*(column.name for column in policy.encoder.columns), "time"])
    schedule, staged = policy.schedule, policy.encoder.step
    if policy.scope:
        # As when a simulator asks about one step at a time.
        start, end = (schedule.times[0], schedule.end) if schedule else (0, 0)
        late = len(x) == len(offsets) - 1 and start < min(end, np.median(time))
        policy.scope.require(x, offsets, source, allowed, late=bool(late))
    if not schedule or "time" in allowed or not (staged or policy.needs_previous):
        return steps(offsets)
    return schedule.steps(time, offsets, source, staged=staged, whole=whole or policy.needs_previous)


def _states(policy: Parts, source: Table, rows: Integers, step: Integers) -> tuple[Floats, Flags]:
    state = {}
    for column in policy.encoder.columns:
        name = source.require(column.name, "The policy needs it. Leave its cells empty where unknown.")
        state[name] = cells.state_column(source, name, as_categories=column.levels is not None)
    x = policy.encoder.encode(pd.DataFrame(state, range(len(step))).take(rows), step, source.source)
    columns = read_allowed(source, rows)
    allowed = allowed_matrix(columns, policy.actions, len(x))
    if (stuck := ~allowed.any(axis=1)).any():
        row = source.row_numbers[rows[stuck.argmax()]]
        raise TableError(f"{source.source}, row {row}: no action of the policy is allowed. Allow at least one.")
    warn_of_absent_flags(policy, positions(columns, policy.actions), source.source, stacklevel=5)
    return x, allowed


def rows_outside(policy: Parts, x: Floats, source: str, stacklevel: int) -> Flags:
    """The rows that are unlike any that the policy learned from, with a warning if there are some."""
    rows = policy.scope.outside(x) if policy.scope else np.zeros(len(x), bool)
    if policy.scope and rows.any():
        names = listing(list(policy.scope.rows_outside(x[rows])))
        where = f"{source}, {rows.sum():,} of {len(x):,} rows" if len(x) > 1 else source
        message = f"{where}: the policy learned from no such value of {names}, so it defers. Check the units."
        warnings.warn(message, DataWarning, stacklevel)
    return rows


def warn_of_absent_flags(policy: Parts, flagged: Iterable[int], source: str, stacklevel: int) -> None:
    if absent := sorted(set(policy.restricted).difference(flagged)):
        names = listing([f"allowed_{policy.actions[code]}" for code in absent])
        warnings.warn(f"{source} has no {names}, so nothing is ruled out there.", DataWarning, stacklevel)
