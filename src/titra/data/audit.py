"""What titra understood of a table, and what is wrong with it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from titra.data.actions import positions
from titra.data.copies import copied_episodes
from titra.data.disclosure import FEWEST_PATIENTS, median_and_quartiles
from titra.data.encoding import MAX_LEVELS, common_levels, merged_spellings
from titra.data.events import LOST
from titra.data.leaks import is_fixed, leaks
from titra.data.names import MONTHS, listing, name_key
from titra.data.timing import gaps_follow_the_action
from titra.data.trajectories import Finding, Trajectories
from titra.parallel import parallel_map

_SEVERITY = ["stop", "warning", "note"]
_HARM = r"(?!no_|not_|non)(\w+_)?(died|dead|deaths?|mortality|expired?(_flag)?)(_?\d+\w?|_in_\w+|_by_\w+)?"
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
# A titre such as 1:40 is no time of day, and a code such as 1.2.10 is no date.
_MOMENT = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}|-?\d+ days? \+?\d\d:\d\d:\d\d)(?:[ t,.:].*)?"
    r"|[0-2]\d:[0-5]\d|\d\d?:\d\d(?::\d\d\S*|(?::\d\d)? ?[ap]m)"
)


def audit(
    data: Trajectories, vouched: Sequence[str], coded: Sequence[str] = (), known: Sequence[Finding] = ()
) -> tuple[Finding, ...]:
    """The user listed the columns `vouched` as state and `coded` as categories. Reading found what is `known`."""
    columns = parallel_map(lambda name: _column_findings(data, name, name in vouched, name in coded), data.state)
    findings = [*known, *_table_findings(data), *(finding for column in columns for finding in column)]
    return tuple(sorted(findings, key=lambda finding: _SEVERITY.index(finding.level)))


def _table_findings(data: Trajectories) -> list[Finding]:
    found = []
    counts = np.bincount(data.action)
    if len(counts) == 1:
        found.append(Finding("warning", "Only one action was logged, so there is nothing to choose between."))
    elif not data.regimen and (rare := [str(it) for it, count in zip(data.actions, counts, strict=True) if count < 10]):
        message = f"Actions logged fewer than 10 times: {listing(rare)}. Merge them, or cut a dose with --bins."
        found.append(Finding("warning", message))
    if np.ptp(data.reward) == 0:
        message = "Every episode fares alike by the horizon. Check it, and the event's column."
        found.append(
            Finding("warning", message if data.events else "Every reward is the same. Check the reward column.")
        )
    if data.state.shape[1] == 0:
        found.append(Finding("warning", "There are no state columns, so every patient gets the same advice."))
    unmatched = np.array(list(data.allowed_columns))[positions(data.allowed_columns, data.actions) < 0]
    if len(unmatched):
        names = listing([f"allowed_{label}" for label in unmatched])
        found.append(Finding("warning", f"No logged action matches {names}. Check the spelling."))
    if copies := copied_episodes(data):
        named = "; ".join(" and ".join(map(repr, it[:4])) for it in copies[:3]) + "; and so on" * (len(copies) > 3)
        message = (
            f"{sum(map(len, copies)) - len(copies):,} episodes repeat another patient's, beyond what chance would: "
            f"{named}. Copies flatter estimates. Delete them, or name a column that they share with --patient."
        )
        found.append(Finding("stop", message))
    if data.patients < FEWEST_PATIENTS:
        message = f"With under {FEWEST_PATIENTS} patients there is no estimate, and a policy describes those few."
        found.append(Finding("note", message))
    found += _timing_findings(data) + _outcome_findings(data)
    if data.events and data.events.late_rows:
        found.append(Finding("note", f"{data.events.late_rows:,} rows at or past the horizon were left out."))
    if censored := _censored(data):
        message = f"{censored:,} of {data.episodes:,} episodes are censored. Similar patients stand in for them."
        found.append(Finding("note", message))
    if data.staged and not data.events:
        message = f"Episodes run to a fixed {data.lengths.max()} steps, so the step number joins the state."
        found.append(Finding("note", message))
    later = np.flatnonzero(data.step > 0)
    if len(later) and len(counts) > 1 and (repeats := np.mean(data.action[later] == data.action[later - 1])) > 0.9:
        message = f"{repeats:.0%} of actions repeat the one before, so the table holds few real decisions."
        found.append(Finding("note", message))
    return found


def _outcome_findings(data: Trajectories) -> list[Finding]:
    found, reward = [], data.roles.get("reward", "")
    if re.fullmatch(_HARM, name_key(reward)) and data.reward.min() == 0 < data.reward.max():
        message = (
            f"The reward {reward!r} is named like a harm, but titra takes a higher reward to be better. Pass --event "
            f"{reward!r} with a --horizon, or give minus that column. If more of it is better, rename it."
        )
        found.append(Finding("stop", message))
    for name, column in data.outcomes.items():
        if data.lengths.max() > 1 and np.ptp(column) and is_fixed(data, column):
            message = f"The outcome {name!r} repeats on all of an episode's rows, and is summed over them."
            found.append(Finding("warning", f"{message} If it happens once, put it on one row and 0 on the others."))
    if data.outcomes and data.events and data.events.follow_up and _censored(data):
        message = "Further outcomes are taken as they stand, also on the last row of an episode that was censored."
        found.append(Finding("warning", f"{message} One that could have come after the loss is counted too low."))
    return found


def _censored(data: Trajectories) -> int:
    return int(np.sum(data.events.exit == LOST if data.events else ~data.ended))


def _timing_findings(data: Trajectories) -> list[Finding]:
    if data.usual_gap is None:
        return []
    message = "The time between rows varies. A discount is for the median gap, and the estimate adjusts for the gaps."
    found = [Finding("note", message)]
    if data.reward[~data.terminal].any() and gaps_follow_the_action(data):
        message = (
            "Rows last longer after some actions than after others, so a reward for each row would favour the action "
            "with more rows. Check that each reward is the total for the time until the next row."
        )
        found.append(Finding("warning", message))
    return found


def _column_findings(data: Trajectories, name: str, vouched: bool, coded: bool) -> list[Finding]:
    column = data.state[name]
    if column.isna().all():
        return [Finding("note", f"Column {name!r} is empty.")]
    if (column == column.iloc[0]).all():
        return [Finding("note", f"Column {name!r} is constant.")]
    is_text, found = isinstance(column.dtype, pd.CategoricalDtype), []
    if is_text and not coded and _are_moments(column.cat.categories):
        message = (
            f"Column {name!r} holds dates or times, which would be read as unrelated categories. Turn them into a "
            f"number, such as hours since admission, or pass --ignore {name!r}, or else --categories {name!r}."
        )
        if not vouched:
            return [Finding("stop", message)]
        found.append(Finding("warning", message))
    found += leaks(data, name, vouched)
    if is_text and not any(it.level == "stop" for it in found):
        common, _ = common_levels(merged := merged_spellings(column), data)
        if respelled := len(column.cat.categories) - len(merged.cat.categories):
            message = f"Column {name!r} has levels that differ only by letter case or spaces ({respelled:,})."
            found.append(Finding("warning", f"{message} They are merged. If they mean different things, rename them."))
        if len(common) > MAX_LEVELS:
            message = (
                f"Column {name!r} has {len(common):,} different texts, and the limit is {MAX_LEVELS:,}. "
                f"Group them, or pass --ignore {name!r}."
            )
            found.append(Finding("stop", message))
        elif not common.all():
            message = f"Column {name!r} has levels that few patients share ({(~common).sum()}). They are pooled."
            found.append(Finding("note", message))
    return found


def _are_moments(levels: pd.Index) -> bool:
    return bool(np.mean(levels[:1_000].str.fullmatch(f"(?i:{_MOMENT})")) > 0.5)


def describe(data: Trajectories) -> dict[str, Any]:
    """Aggregates only: no row, identifier or category level."""
    return {
        "rows": len(data),
        "episodes": data.episodes,
        "patients": data.patients,
        "censored": _censored(data),
        "median_length": float(np.median(data.lengths)),
        "even_gaps": data.usual_gap is None,
        "default_discount": data.default_discount,
        "roles": dict(data.roles),
        "actions": [
            {"action": str(label), "rows": int(rows), "impossible": int(barred)}
            for label, rows, barred in zip(
                data.actions, np.bincount(data.action), (~data.allowed).sum(axis=0), strict=True
            )
        ],
        "treatments": [
            {"name": it.name, "dose": it.edges is not None, "levels": it.levels, "ranges": it.ranges}
            for it in (data.regimen.parts if data.regimen else ())
        ],
        "late_rows": data.events.late_rows if data.events else 0,
        "state": [_describe_column(name, column, data) for name, column in data.state.items()],
        "findings": [finding._asdict() for finding in data.findings],
        "built": data.provenance and data.provenance.describe(),
        "sha256": data.digest,
    }


def _describe_column(name: str, column: pd.Series, data: Trajectories) -> dict[str, Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        kind, summary = "categories", f"{merged_spellings(column).nunique():,} levels"
    else:
        kind, summary = "numbers", median_and_quartiles(column.to_numpy(), data.row_patient)
    return {"name": name, "kind": kind, "missing": float(column.isna().mean()), "summary": summary}
