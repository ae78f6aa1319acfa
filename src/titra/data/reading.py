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
from titra.data.events import LOST, Events
from titra.data.files import load_table
from titra.data.names import listing
from titra.data.ordering import Order, ordering_columns, put_in_order, ranked_labels, usual_gap
from titra.data.provenance import Provenance, Roles
from titra.data.roles import (
    named,
    optional_columns,
    outcome_columns,
    require_distinct,
    spellings,
    state_columns,
    treatment_columns,
)
from titra.data.table import Table
from titra.data.timing import gaps_follow_the_action
from titra.data.trajectories import Finding, Trajectories, require_trajectories
from titra.data.treatments import Regimen
from titra.errors import SettingError, TableError
from titra.parallel import parallel_map


def read(
    source: Any,
    *,
    episode: str = "episode",
    time: str = "time",
    action: str | Sequence[str] = "action",
    reward: str = "reward",
    terminal: str | None = None,
    patient: str | None = None,
    propensity: str | None = None,
    state: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    ends: Literal["outcome", "cutoff"] | None = None,
    bins: Sequence[float] | None = None,
    doses: str | Sequence[str] = (),
    outcomes: str | Sequence[str] = (),
    event: str | None = None,
    horizon: float | None = None,
    competing: str | None = None,
    follow_up: str | None = None,
) -> Trajectories:
    """Read a table of decisions, and audit it.

    A row holds the state as it was known before the action, the action, and the reward that followed. A table from
    `build` knows its treatments, outcomes, event and discount, but an option that you give wins.

    Parameters
    ----------
    source : path, pandas or Polars frame, or titra.recipes.Built
        A path is a CSV, Parquet, Excel, SAS, Stata or SPSS file.
    episode : str
        The column that names each course of treatment, such as a stay.
    time : str
        The column of numbers or dates that orders an episode's rows.
    action : str or sequence of str
        The column of the treatment, or a column for each of several treatments.
    reward : str
        The column of the reward. Higher is better.
    terminal : str, optional
        The column that is 1 on the last row of an episode that ended in an outcome. A last row with 0 is censored.
        By default it is the column of this name, if there is one. The same goes for `patient` and `propensity`.
    patient : str, optional
        The column that says whose episode it is. Without one, each episode is another patient.
    propensity : str, optional
        The column with the known probability of the logged action, as in a trial. Without one, it is estimated.
    state : sequence of str, optional
        The state columns. By default they are all the columns that have no other role.
    ignore : sequence of str
        Columns to leave out.
    categories : sequence of str
        State columns whose numbers are only codes.
    ends : {"outcome", "cutoff"}, optional
        How all the episodes ended, for a table with no terminal column.
    bins : sequence of float, optional
        Edges that cut a dose into actions. Each action includes its upper edge.
    doses : str or sequence of str
        The treatments that are amounts and not labels.
    outcomes : str or sequence of str
        Further outcomes. Each is summed over an episode as the reward is, and is never state.
    event : str, optional
        A column that flags an event, in place of the reward. A value is then the risk of it, and lower is better.
    horizon : float, optional
        The time by which that risk is counted. It is in the units of `follow_up`, and otherwise in rows.
    competing : str, optional
        A column that flags another event, which rules the first one out.
    follow_up : str, optional
        The column with the time from an episode's start to its event or censoring.

    Returns
    -------
    Trajectories
        The table as titra understood it. Its `findings` hold the audit.

    Raises
    ------
    TableError
        If the table cannot be read without guessing. The message names the column or row, and the remedy.

    Examples
    --------
    >>> import titra
    >>> log = titra.synthetic.Dosing().log(100, seed=0).rename(columns={"episode": "stay"})
    >>> data = titra.read(log, episode="stay", ignore=["heart_rate"])
    >>> data.patients, list(data.state)
    (100, ['age', 'creatinine', 'lactate', 'severity', 'unit'])
    """
    asked, built = Roles(action, doses, outcomes, reward, event, horizon, competing, follow_up), Provenance.of(source)

    def glance(start: Table) -> None:
        ordering_columns(start, episode, time)
        names, amounts = treatment_columns(start, action, doses)
        outcome_columns(start, reward, asked.timed)
        for name in set(names).difference(amounts) if bins is None else ():
            read_actions(start, name, None)

    spelled = [episode, time, patient or "patient", terminal or "terminal", *spellings(action), *spellings(categories)]
    if built:
        source = getattr(source, "table", source) if getattr(source, "provenance", None) is built else source
        spelled += set(built.roles.action).difference(built.roles.doses)
    else:
        _require_event(asked)
    texts = set(spelled).difference(spellings(doses))
    table = load_table(source, episode, texts=texts, glance=None if built else glance)
    ignored, order = named(table, ignore, "--ignore"), put_in_order(table, episode, time)
    if built:
        _require_event(asked := built.completing(asked, table, ignored))
        built = built.checked(table, order)
    further, timed, event = named(table, asked.outcomes, "--outcomes"), asked.timed, asked.event
    treatments, amounts = treatment_columns(table, asked.action, asked.doses)
    roles = {"episode": order.episode_column, "time": order.time_column or "", "action": ", ".join(treatments)}
    roles |= outcome_columns(table, reward, timed)
    if roles["time"] in ("", roles.get("follow_up")) and len(order.rows) == len(order.episode_ids):
        del roles["time"]
        order = replace(order, time=np.zeros(len(order.rows)), time_column=None)
    roles |= optional_columns(
        table, {"terminal": terminal, "patient": patient, "propensity": propensity}, ignored, roles
    )
    require_distinct(table, treatments, further, roles)

    patients = _patients(table, roles["patient"], order) if "patient" in roles else np.arange(len(order.episode_ids))
    regimen = given = events = None
    if amounts or len(treatments) > 1:
        of_row = np.repeat(patients, np.diff(order.offsets))[np.argsort(order.rows)]
        regimen, given = Regimen.read(table, treatments, amounts, bins, of_row)
    if event:
        events, kept = Events.read(table, order, roles, asked.horizon)
        for name in further:
            _require_within_horizon(table, name, order, kept)
        order, ended = order.keeping(kept), ~events.censored
        rewards: Floats = np.zeros(len(order.rows))
        rewards[order.offsets[1:] - 1] -= events.rough_outcomes()
    else:
        rewards = _rewards(table, roles["reward"])[order.rows]
        ended = _ended(table, roles.get("terminal"), ends, order)
    if regimen and given is not None:
        codes, actions = regimen.actions(given := given[order.rows])
    else:
        codes, actions = read_actions(table, treatments[0], bins)
        used, codes = np.unique(codes[order.rows], return_inverse=True)
        actions = tuple(actions[it] for it in used)
    lengths, gap = np.diff(order.offsets), usual_gap(order.time, order.offsets)
    ongoing = np.delete(rewards, order.offsets[1:][ended] - 1)
    # With a horizon, what is still to come depends on the time that is left.
    fixed = not (asked.follow_up and gap) if events else np.mean(ended & (lengths == lengths.max())) > 0.5
    allowed_names = columns_for_actions(table, "allowed_")
    vouched = named(table, state or (), "--state")
    unknowable = [*treatments, *further, *(roles.get(it) for it in ("reward", "terminal", *timed)), table.find(reward)]
    unknowable += map(table.find, built.later if built else ())
    names = state_columns(table, vouched, ignored, unknowable, [*roles.values(), *allowed_names.values()])
    coded = [*named(table, categories, "--categories"), *table.coded]
    by_action = [it for it in (roles.get("propensity"), *allowed_names.values()) if it and it not in ignored]
    if regimen and regimen.continuous and by_action:
        raise SettingError(f"{table.source}: {by_action[0]!r} is for actions, not amounts. Leave it out with --ignore.")

    data = Trajectories(
        source=table.source,
        actions=actions,
        state=_state(table, names, coded, order.rows),
        time=order.time,
        action=codes.astype(np.int32),
        reward=rewards,
        propensity=_propensity(table, roles["propensity"])[order.rows] if "propensity" in roles else None,
        allowed_columns=read_allowed(table, order.rows, ignored),
        offsets=order.offsets,
        episode_ids=order.episode_ids,
        ended=ended,
        patient=patients,
        staged=bool(lengths.max() > 1 and fixed),
        usual_gap=gap,
        default_discount=1.0 if ended.any() and not ongoing.any() else 0.99,
        roles=roles,
        regimen=regimen,
        given=given,
        outcomes={name: _further(table, name)[order.rows] for name in further},
        events=events,
        words=_words(table, names),
        limits=(-1.0, 0.0) if events else None,
        provenance=built,
    )
    if ongoing.any() and gaps_follow_the_action(data):
        # Even a discount by time would favour one action, by whether a reward is due at its gap's start or throughout.
        data = replace(data, default_discount=1.0 if ended.mean() > 0.5 else None)
    if built and built.discount is not None and roles.get("reward") == table.find("reward") and not events:
        data = replace(data, default_discount=built.discount)
    for label, code in zip(data.allowed_columns, positions(data.allowed_columns, actions), strict=True):
        if (barred := (data.action == code) & ~data.allowed_columns[label]).any():
            problem = "marks the action that was taken in that row as impossible. Correct one of the two."
            table.fail(allowed_names[label], order.rows[barred.argmax()], problem)
    alike = [it for role in ("episode", "patient") if role in roles for it in _alike(table, roles[role], role)]
    numeric = [roles.get("reward", ""), *further, *names]
    alike += [it for name in numeric if name not in coded for it in _labels_lost(table, name)]
    alike += _ended_otherwise(table, roles["terminal"], order, events) if events and "terminal" in roles else []
    if built:
        vouched += [name for name in names if name in built.timely]
        alike += _as_built(built)
    # The audit needs memory of its own.
    del table
    pa.default_memory_pool().release_unused()
    data = replace(data, findings=audit(data, vouched, coded, alike))
    if len(data) <= MANY_ROWS:
        return data
    # Only the audit looks at more digits.
    return replace(data, state=data.state.astype(dict.fromkeys(data.state.select_dtypes(float), np.float32)))


def understood(data: Any) -> Trajectories:
    """Trajectories as they are, and a table from `titra.build` as `read` takes it. Anything else is refused."""
    if not isinstance(data, Trajectories) and Provenance.of(data):
        data = read(data)
    require_trajectories(data)
    return data


def _require_event(asked: Roles) -> None:
    if asked.event is None and (asked.horizon, asked.competing, asked.follow_up) != (None, None, None):
        raise SettingError("--horizon, --competing and --follow-up describe an event. Name its column with --event.")


def _as_built(built: Provenance) -> list[Finding]:
    message = (
        f"The table was changed after it was built: {built.changes}. Its recipe and its cohort's flow describe it "
        "as it was. Check that what you changed or added was known before each decision."
    )
    return [Finding("warning", message)] * bool(built.changes)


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


def _ended_otherwise(table: Table, column: str, order: Order, events: Events) -> list[Finding]:
    if not (count := np.sum(cells.flags(table, column)[order.rows[order.offsets[1:] - 1]] & (events.exit == LOST))):
        return []
    message = f"{count:,} episodes that {column!r} marks as ended have no event, so they count as censored."
    return [Finding("warning", f"{message} If what ended them rules the event out, name its column with --competing.")]


def _require_within_horizon(table: Table, column: str, order: Order, kept: Flags) -> None:
    """An outcome that waits for the last row would count only for the episodes that end early."""
    given = _further(table, column)[order.rows] != 0
    if (given & ~kept).any() and not np.delete(given, order.offsets[1:] - 1).any():
        problem = "is on a last row past the horizon. Put the outcome on the row where it happened, or on the first."
        table.fail(column, order.rows[np.argmax(given & ~kept)], problem)


def _words(table: Table, names: list[str]) -> dict[str, tuple[str, str]]:
    """For each column of yes and no, how it spells the two."""
    texts = (name for name in names if isinstance(table.cells[name].dtype, pd.StringDtype))
    found = {name: {it.lower(): it for it in table.cells[name].dropna().head(10_000).unique()} for name in texts}
    return {
        name: (own[no], own[yes])
        for name, own in found.items()
        for no, yes in (("no", "yes"), ("n", "y"))
        if {no, yes} <= own.keys()
    }


def _further(table: Table, column: str) -> Floats:
    remedy = "An outcome is summed over an episode's rows, so put 0 where a row adds nothing. An unknown one is not 0."
    return cells.numbers(table, column, remedy)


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
