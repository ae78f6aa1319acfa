"""A policy's gain among the patients of each group that the user names."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Flags
from titra.data.names import listing, name_key
from titra.data.trajectories import Trajectories
from titra.errors import SettingError
from titra.evaluation.scoring import Score, Scorer, verdict
from titra.evaluation.support import FEWEST_PATIENTS
from titra.parallel import parallel_map
from titra.progress import stage

_MOST_GROUPS, _MOST_VALUES = 20, 5


class Group(NamedTuple):
    column: str
    label: str
    episodes: Flags


def groups_of(data: Trajectories, wanted: str | Sequence[str]) -> list[Group]:
    """Each of `wanted` is a state column, or one with the edges to cut it at: `age:50:65`.

    An episode belongs where its first row does, since treatment may change what comes later. Groups of a few
    patients are left out: they could give no estimate, and naming them might identify someone.
    """
    names, groups = {name_key(name): name for name in data.state}, []
    texts = [wanted] if isinstance(wanted, str) else wanted
    for text in (part for it in texts for part in ([it] if name_key(it) in names else it.split(","))):
        name, *edges = [text] if name_key(text) in names else text.split(":")
        if name_key(name) not in names:
            raise SettingError(f"{data.source} has no state column {name!r}. Choose among {listing(list(data.state))}.")
        name = names[name_key(name)]
        column = data.state[name].iloc[data.first]
        found = _members(column, _edges(column, edges)) | {"missing": column.isna().to_numpy()}
        large = [it for it in found.items() if len(np.unique(data.patient[it[1]])) >= FEWEST_PATIENTS]
        if not 0 < len(large) <= _MOST_GROUPS:
            raise SettingError(
                f"{data.source}: {name!r} makes {len(large)} groups of {FEWEST_PATIENTS} patients or more, and "
                f"subgroups need from 1 to {_MOST_GROUPS}. Choose another column, or merge its levels."
            )
        groups += [Group(name, label, episodes) for label, episodes in large]
    return groups


def _edges(column: pd.Series, texts: list[str]) -> list[float]:
    edges = pd.to_numeric(pd.Series(texts), errors="coerce")
    if texts and (column.dtype.kind != "f" or not np.isfinite(edges).all()):
        raise SettingError(f"Only a column of numbers can be cut, and only at numbers: {column.name}:50:65.")
    return sorted(set(edges))


def _members(column: pd.Series, edges: list[float]) -> dict[str, Flags]:
    if column.dtype.kind != "f":
        return {str(level): (column == level).to_numpy() for level in column.cat.categories}
    if not edges and column.nunique() <= _MOST_VALUES:
        return {f"{value:g}": (column == value).to_numpy() for value in np.unique(column.dropna())}
    edges = edges or [float(f"{column.median():.3g}")]
    labels = [f"\N{LESS-THAN OR EQUAL TO} {edges[0]:g}"]
    labels += [f"over {low:g} to {high:g}" for low, high in pairwise(edges)] + [f"> {edges[-1]:g}"]
    band = np.searchsorted(np.array(edges, np.float32), column.to_numpy(np.float32))
    return {label: (band == code) & column.notna().to_numpy() for code, label in enumerate(labels)}


def subgroup_scores(scorer: Scorer, groups: Sequence[Group], seed: int) -> list[dict[str, Any]]:
    """A whole evaluation within each group. One model for all would smooth the groups' differences away."""
    data, discount = scorer.data, scorer.ground.discount

    def score(group: Group) -> dict[str, Any]:
        own = data.select(group.episodes)
        if discount == 1 and not own.ended.any():
            found, usual_care = Score(None, None, "Every episode of this group is censored."), None
        else:
            within = Scorer.of(own, scorer.target.within(own, group.episodes[data.episode]), discount, seed)
            found, usual_care = within.result, within.usual_care
        advance()
        about = {"column": group.column, "group": group.label, "patients": own.patients, "usual_care": usual_care}
        return about | found._asdict() | {"verdict": verdict(found.gain)}

    with stage("Scoring the subgroups", len(groups)) as advance:
        return parallel_map(score, groups)
