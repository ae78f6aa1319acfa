"""From a table's columns to Trajectories."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from titra.arrays import MANY_ROWS, Flags, Floats, Integers
from titra.data import cells
from titra.data.actions import columns_for_actions, positions, read_actions, read_allowed
from titra.data.audit import audit
from titra.data.files import load_table
from titra.data.names import listing, name_key
from titra.data.ordering import Order, ordering_columns, put_in_order, ranked_labels, usual_gap
from titra.data.table import Table
from titra.data.timing import gaps_follow_the_action
from titra.data.trajectories import Finding, Trajectories
from titra.errors import SettingError, TableError
from titra.parallel import parallel_map


def read(
    source: Any,
    *,
    episode: str = "episode",
    time: str = "time",
    action: str = "action",
    reward: str = "reward",
    terminal: str | None = None,
    patient: str | None = None,
    propensity: str | None = None,
    state: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    ends: Literal["outcome", "cutoff"] | None = None,
    bins: Sequence[float] | None = None,
) -> Trajectories:
    """Read and audit a table of decisions from a path, or from a pandas or Polars frame.

    `episode` to `propensity` name the columns that play those roles. All other columns are the state, unless
    `state` lists it or `ignore` narrows it. `categories` are state columns whose numbers are only codes.
    Without a terminal column, `ends` says whether episodes ended in an `"outcome"` or at a `"cutoff"`.
    `bins` cuts a dose into actions, each of which includes its upper edge.
    """

    def required(table: Table) -> dict[str, str]:
        return {
            "action": table.require(action, "Name the column of treatments with --action."),
            "reward": table.require(reward, "Name the column of rewards with --reward."),
        }

    def glance(start: Table) -> None:
        ordering_columns(start, episode, time)
        if (name := required(start)["action"]) and bins is None:
            read_actions(start, name, None)

    listed = [categories] if isinstance(categories, str) else categories
    spelled = [episode, time, action, patient or "patient", terminal or "terminal", *listed]
    table = load_table(source, episode, texts=[*spelled, *",".join(listed).split(",")], glance=glance)
    ignored = _named(table, ignore, "--ignore")
    order = put_in_order(table, episode, time)
    roles = {"episode": order.episode_column, "time": order.time_column} | required(table)
    for role, name in {"terminal": terminal, "patient": patient, "propensity": propensity}.items():
        if name is not None:
            roles[role] = table.require(name, f"Check --{role}.")
        elif (found := table.find(role)) and found not in ignored and found not in roles.values():
            roles[role] = found

    if list(roles.values()).count(roles["action"]) > 1:
        raise SettingError(f"{table.source}: the column {roles['action']!r} cannot be the action and something else.")

    codes, actions = read_actions(table, roles["action"], bins)
    rewards = _rewards(table, roles["reward"])
    ended = _ended(table, roles.get("terminal"), ends, order)
    lengths = np.diff(order.offsets)
    ongoing = np.delete(rewards[order.rows], order.offsets[1:][ended] - 1)
    allowed_names = columns_for_actions(table, "allowed_")
    vouched = _named(table, state or (), "--state")
    reserved = {*roles.values(), *allowed_names.values()}
    names = _state_names(table, vouched, ignored, roles, reserved)
    coded = [*_named(table, categories, "--categories"), *table.coded]

    data = Trajectories(
        source=table.source,
        actions=actions,
        state=_state(table, names, coded, order.rows),
        time=order.time,
        action=codes[order.rows],
        reward=rewards[order.rows],
        propensity=_propensity(table, roles["propensity"])[order.rows] if "propensity" in roles else None,
        allowed_columns=read_allowed(table, order.rows, ignored),
        offsets=order.offsets,
        episode_ids=order.episode_ids,
        ended=ended,
        patient=_patients(table, roles["patient"], order) if "patient" in roles else np.arange(len(ended)),
        staged=bool(lengths.max() > 1 and np.mean(ended & (lengths == lengths.max())) > 0.5),
        usual_gap=usual_gap(order.time, order.offsets),
        default_discount=1.0 if ended.any() and not ongoing.any() else 0.99,
        roles=roles,
    )
    if ongoing.any() and gaps_follow_the_action(data):
        # Even a discount by time would favour one action, by whether a reward is due at its gap's start or throughout.
        data = replace(data, default_discount=1.0 if ended.mean() > 0.5 else None)
    for label, code in zip(data.allowed_columns, positions(data.allowed_columns, actions), strict=True):
        if (barred := (data.action == code) & ~data.allowed_columns[label]).any():
            problem = "marks the action that was taken in that row as impossible. Correct one of the two."
            table.fail(allowed_names[label], order.rows[barred.argmax()], problem)
    alike = [it for role in ("episode", "patient") if role in roles for it in _alike(table, roles[role], role)]
    alike += [it for name in (roles["reward"], *names) if name not in coded for it in _labels_lost(table, name)]
    # The audit needs memory of its own.
    del table
    pa.default_memory_pool().release_unused()
    data = replace(data, findings=audit(data, vouched, coded, alike))
    if len(data) <= MANY_ROWS:
        return data
    # Only the audit looks at more digits.
    return replace(data, state=data.state.astype(dict.fromkeys(data.state.select_dtypes(float), np.float32)))


def _state(table: Table, names: list[str], coded: list[str], rows: Integers) -> pd.DataFrame:
    columns = parallel_map(lambda name: cells.state_column(table, name, as_categories=name in coded).array[rows], names)
    return pd.DataFrame(dict(zip(names, columns, strict=True)), index=pd.RangeIndex(len(rows)), copy=False)


def _alike(table: Table, column: str, role: str) -> list[Finding]:
    """Identifiers are never merged, because generated ones may differ by letter case alone."""
    distinct = pd.Series(table.cells[column].unique())
    if is_numeric_dtype(distinct) or not (count := distinct.astype("str").str.lower().duplicated().sum()):
        return []
    message = f"Column {column!r} has identifiers that differ only by letter case ({count:,}). Each is another {role}."
    return [Finding("warning", f"{message} If they are the same, spell them one way.")]


def _labels_lost(table: Table, column: str) -> list[Finding]:
    """A label among plain numbers may be a scale's anchor, or a code such as 99 for unknown."""
    if column not in table.value_labels or not table.cells[column].isin(list(table.value_labels[column])).any():
        return []
    labels = listing([f"{code}: {label}" for code, label in table.value_labels[column].items()])
    message = f"Column {column!r} has labels for only some values ({labels}), so all are read as they are stored."
    return [Finding("warning", f"{message} If a code stands for an unknown value, make it missing in the file.")]


def _named(table: Table, given: Sequence[str], option: str) -> list[str]:
    """The columns that an option lists. An item may hold several, with commas between them."""
    items = [given] if isinstance(given, str) else given
    names = [name for item in items for name in ([item] if table.find(item) else item.split(","))]
    return list(dict.fromkeys(table.require(name, f"Check {option}.") for name in names))


def _state_names(
    table: Table, listed: list[str], ignored: list[str], roles: dict[str, str], reserved: set[str]
) -> list[str]:
    for role in ("action", "reward", "terminal"):
        if roles.get(role) in listed:
            raise SettingError(
                f"--state names {roles[role]!r}, which is the {role} and is not known before the decision."
            )
    names = listed or [name for name in table.cells if name not in reserved]
    # Sorted, so that the order of a file's columns changes nothing.
    return sorted((name for name in names if name not in ignored), key=name_key)


def _rewards(table: Table, column: str) -> Floats:
    values = cells.optional_numbers(table, column, "Give the reward as a number alone.")
    problem = (
        "is a missing reward. If the episode's outcome is unknown, mark it as censored: its last row gets 0 in "
        "'terminal', and then 0 as its reward. Otherwise a reward of 0 counts as observed, so give it only to a row "
        "that earned nothing."
    )
    table.check(column, np.isnan(values), problem)
    return values


def _ended(table: Table, column: str | None, ends: str | None, order: Order) -> Flags:
    if ends not in (None, "outcome", "cutoff"):
        raise SettingError(f"ends must be 'outcome' or 'cutoff', not {ends!r}.")
    last = order.rows[order.offsets[1:] - 1]
    if column is None:
        if ends is None:
            raise TableError(
                f"{table.source} has no 'terminal' column, so it does not say how episodes ended. Pass "
                "--ends outcome if each ended in an outcome such as death or discharge, --ends cutoff if "
                "the recording only stopped, or --terminal COLUMN."
            )
        return np.full(len(last), ends == "outcome")
    terminal = cells.flags(table, column)
    ended = terminal[last]
    if ends is not None and (ended != (ends == "outcome")).any():
        raise SettingError(f"{table.source}: --ends {ends} contradicts the column {column!r}. Drop one of them.")
    terminal[last] = False
    table.check(column, terminal, "ends the episode, but later rows follow. Put 1 on its last row only.")
    return ended


def _patients(table: Table, column: str, order: Order) -> Integers:
    codes = ranked_labels(table, column, "patient")[0][order.rows]
    patient = codes[order.offsets[:-1]]
    if (differs := codes != np.repeat(patient, np.diff(order.offsets))).any():
        problem = "is a second patient in one episode. Give each patient's episodes their own identifiers."
        table.fail(column, order.rows[differs.argmax()], problem)
    return patient


def _propensity(table: Table, column: str) -> Floats:
    remedy = "Give the probability of the logged action in every row, or --ignore the column."
    values = cells.numbers(table, column, remedy)
    table.check(column, (values <= 0) | (values > 1 + 1e-6), f"is not above 0 and at most 1. {remedy}")
    return values
