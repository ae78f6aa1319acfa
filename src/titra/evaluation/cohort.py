"""Who was treated how, and how alike the weights make them: the tables that a journal asks for."""

from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.disclosure import are_enough, median_and_quartiles
from titra.data.events import COMPETING, EVENT, LOST
from titra.data.trajectories import Trajectories
from titra.evaluation.scoring import Scorer
from titra.evaluation.small_tree import columns_in_words
from titra.learn.models.linear import standardised

_MOST_GROUPS, _MOST_FEATURES, _ROWS_TO_BALANCE = 6, 60, 200_000


class Balance(NamedTuple):
    """How far the rows that followed a protocol lie from all the rows where it decides, in one column.

    Attributes
    ----------
    column : str
        A state column, or one level of it.
    before, after : float
        The standardised difference of means, without the weights and with them.
    """

    column: str
    before: float
    after: float


class Cohort:
    """One table's columns, by name. Each level of a category is one."""

    def __init__(self, data: Trajectories) -> None:
        x, features = columns_in_words(data)
        kept = [at for at, (name, _) in enumerate(features) if name in data.state][:_MOST_FEATURES]
        self._data, self._first = data, x[data.first][:, kept]
        self._names = [name if level is None else f"{name}: {level}" for name, level in map(features.__getitem__, kept)]
        self._rows = np.flatnonzero(data.episode % (1 + len(data) // _ROWS_TO_BALANCE) == 0)
        some = x[self._rows][:, kept]
        self._z = standardised(some)
        self._flags = np.all([np.all((it == 0) | (it == 1) | np.isnan(it), axis=0) for it in (some, self._first)], 0)

    def _groups(self) -> dict[str, Flags]:
        """Episodes by their first treatment. A few patients join another group, or subtraction would show them."""
        data, first = self._data, self._data.action[self._data.first]
        common = np.sort(np.argsort(-np.bincount(first), kind="stable")[:_MOST_GROUPS])
        groups = {str(data.actions[it]): first == it for it in common if are_enough(data.patient[first == it])}
        if (rest := ~np.any([np.zeros(data.episodes, bool), *groups.values()], axis=0)).any():
            if not are_enough(data.patient[rest]):
                rest |= groups.pop(min(groups, key=lambda it: groups[it].sum()))
            groups["(others)"] = rest
        return {"(all)": np.ones(data.episodes, bool)} | (groups if len(groups) > 1 else {})

    def patients(self) -> list[dict[str, Any]]:
        """Each group's size, its columns on the first row, and how its episodes ended."""
        data, found = self._data, []
        for name, own in self._groups().items():
            columns = {
                column: _summary(values[own], data.patient[own], share=share)
                for column, values, share in zip(self._names, self._first.T, self._flags, strict=True)
            }
            size = {"patients": len(np.unique(data.patient[own])), "episodes": int(own.sum())}
            found.append({"treatment": name, **size, "columns": columns, "endings": _endings(data, own)})
        return found

    def balance(self, scorer: Scorer) -> list[Balance]:
        """How far the rows that followed a policy lie from all rows where it decides, in standard deviations."""
        data, target, rows = scorer.data, scorer.target, self._rows
        decides = 1.0 * ~target.defers[rows]
        followed = decides * (1 if target.amounts is not None else target.chances[rows, data.action[rows]])
        weighted = decides * scorer.applied.ratios.logged[rows]
        if not are_enough(data.row_patient[rows][followed * weighted > 0]):
            return []
        everyone, before, after = (it @ self._z / it.sum() for it in (decides, followed, weighted))
        return list(map(Balance, self._names, (before - everyone).tolist(), (after - everyone).tolist()))


def _summary(values: Floats, patient: Integers, *, share: bool) -> str:
    if share and are_enough(patient[~np.isnan(values)]):
        return f"{np.nanmean(values):.0%}"
    return median_and_quartiles(values, patient)


def _endings(data: Trajectories, own: Flags) -> dict[str, int]:
    if events := data.events:
        counts = np.bincount(events.exit[own], minlength=LOST + 1).tolist()
        competing = {events.competing: counts[COMPETING]} if events.competing else {}
        return {
            events.event: counts[EVENT],
            **competing,
            "(censored)": counts[LOST],
            "(reached the horizon)": counts[0],
        }
    ended, rewards = own & data.ended, data.reward[data.last]
    found = {"(ended)": int(ended.sum()), "(censored)": int(np.sum(own & ~data.ended))}
    if is_risk(data.reward, data):
        found[f"{data.roles['reward']} = 1"] = int(rewards[ended].sum())
    return found


def is_risk(reward: Floats, data: Trajectories) -> bool:
    """Whether it is 1 at most once in an episode, and otherwise 0, so that its total is a chance."""
    return bool(np.isin(reward, (0, 1)).all() and np.add.reduceat(reward, data.first).max() == 1)
