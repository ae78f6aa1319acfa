"""A policy's gain among the patients of each group that the user names."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from titra.arrays import Flags
from titra.data.disclosure import FEWEST_PATIENTS, are_enough
from titra.data.encoding import merged_spellings
from titra.data.names import listing, name_key
from titra.data.trajectories import Trajectories
from titra.errors import SettingError
from titra.evaluation.cuts import AT_MOST, rounded, written
from titra.evaluation.intervals import Interval
from titra.evaluation.scoring import Score, Scorer, Verdict, verdict
from titra.parallel import parallel_map, side_by_side
from titra.progress import stage

_MOST_GROUPS, _MOST_VALUES = 20, 5


class Group(NamedTuple):
    column: str
    label: str
    episodes: Flags


class Subgroup(TypedDict):
    """A policy's estimates within one group of patients. It is a dictionary with these keys.

    Attributes
    ----------
    column, group : str
        The state column, and the group's label.
    patients : int
        How many it holds.
    verdict, value, usual_care, gain, reason
        As for a `Result`.
    """

    column: str
    group: str
    patients: int
    usual_care: Interval | None
    value: Interval | None
    gain: Interval | None
    reason: str | None
    verdict: Verdict


def groups_of(data: Trajectories, wanted: str | Sequence[str]) -> list[Group]:
    """Each of `wanted` is a state column, or one with the edges to cut it at: `age:50:65`.

    An episode belongs where its first row does, since treatment may change what comes later.
    """
    names, groups = {name_key(name): name for name in data.state}, []

    def parsed(text: str) -> tuple[str, list[str]] | None:
        splits = (text.rsplit(":", count) for count in range(text.count(":") + 1))
        return next(((names[name_key(name)], edges) for name, *edges in splits if name_key(name) in names), None)

    def items(text: str) -> list[str]:
        """A comma parts two columns, unless it is in a column's name."""
        whole = parsed(text)
        return [text] if whole and "," not in "".join(whole[1]) else text.split(",")

    for text in chain.from_iterable(map(items, [wanted] if isinstance(wanted, str) else wanted)):
        if (found := parsed(text)) is None:
            raise SettingError(f"{data.source} has no state column {text!r}. Choose among {listing(list(data.state))}.")
        name, edges = found
        column = data.state[name].iloc[data.first]
        members = _members(column, _edges(column, edges)) | {"missing": column.isna().to_numpy()}
        if not 0 < len(members := _without_small(members, data)) <= _MOST_GROUPS:
            raise SettingError(
                f"{data.source}: {name!r} makes {len(members)} groups of {FEWEST_PATIENTS} patients or more, and "
                f"subgroups need from 1 to {_MOST_GROUPS}. Choose another column, or merge its levels."
            )
        groups += [Group(name, label, episodes) for label, episodes in members.items()]
    return groups


def _edges(column: pd.Series, texts: list[str]) -> list[float]:
    edges = pd.to_numeric(pd.Series(texts), errors="coerce")
    if texts and (column.dtype.kind != "f" or not np.isfinite(edges).all()):
        raise SettingError(f"Only a column of numbers can be cut, and only at numbers: {column.name}:50:65.")
    return sorted(set(edges))


def _members(column: pd.Series, edges: list[float]) -> dict[str, Flags]:
    if column.dtype.kind != "f":
        column = merged_spellings(column)
        return {str(level): (column == level).to_numpy() for level in column.cat.categories}
    values = column.to_numpy(np.float32)
    distinct, counts = np.unique(known := values[~np.isnan(values)], return_counts=True)
    if not edges and len(distinct) <= _MOST_VALUES:
        return {written(value): values == value for value in distinct}
    # With ties, the median itself may leave one side empty.
    edges = edges or [rounded(distinct[np.abs(np.cumsum(counts) - len(known) / 2).argmin()], known)]
    shown = list(map(written, edges))
    labels = [f"{AT_MOST} {shown[0]}", *(f"over {low} to {high}" for low, high in pairwise(shown)), f"> {shown[-1]}"]
    band = np.searchsorted(np.array(edges, np.float32), values)
    return {label: (band == code) & ~np.isnan(values) for code, label in enumerate(labels)}


def _without_small(members: dict[str, Flags], data: Trajectories) -> dict[str, Flags]:
    """Groups of a few patients are pooled and unnamed. Were they left out, subtraction would give their outcomes."""
    large = {label: episodes for label, episodes in members.items() if are_enough(data.patient[episodes])}
    rest = ~np.any([np.zeros(data.episodes, bool), *large.values()], axis=0)
    if are_enough(data.patient[rest]):
        large["all others"] = rest
    elif rest.any() and large:
        smallest = min(large, key=lambda label: large[label].sum())
        large[f"{smallest}, and a few others"] = large.pop(smallest) | rest
    return large


def subgroup_scores(scorer: Scorer, groups: Sequence[Group]) -> list[Subgroup]:
    """A whole evaluation within each group. One model for all would smooth the groups' differences away."""
    data, discount = scorer.data, scorer.nuisance.discount

    def score(group: Group) -> Subgroup:
        own = data.select(group.episodes)
        if discount == 1 and not own.ended.any():
            found, usual_care = Score(None, None, "Every episode of this group is censored."), None
        else:
            target = scorer.target.within(own, group.episodes[data.episode])
            within = Scorer.of(own, target, discount, scorer.usual.method)
            # A small group cannot show again what the whole table did.
            found = scorer.result if scorer.usual.hidden_drivers else within.result
            usual_care = within.usual.interval
        advance()
        return Subgroup(
            column=group.column,
            group=group.label,
            patients=own.patients,
            usual_care=usual_care,
            value=found.value,
            gain=found.gain,
            reason=found.reason,
            verdict=verdict(found.gain),
        )

    with stage("Scoring the subgroups", len(groups)) as advance:
        return parallel_map(score, groups, side_by_side(data.working_memory // 2))
