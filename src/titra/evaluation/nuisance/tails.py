"""Each episode's event, made up for follow-up that was lost after its last decision.

The outcome Y becomes m_0 + sum_j (y_j - m_j) / K_j over the periods j that were not lost. Here m_j is the risk from
the start of period j, y_j is Y if the episode ends in that period and otherwise m_(j+1), and K_j is the chance of being
followed that far. Its mean given the history is that of Y (Rubin and van der Laan 2007), so the estimators can take it
for a reward.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot
from titra.data.events import EVENT, LOST, NEITHER, Events
from titra.data.trajectories import Trajectories
from titra.evaluation.nuisance.follow_up import LARGEST_WEIGHT
from titra.evaluation.nuisance.labels import label_probabilities
from titra.evaluation.nuisance.prognosis import Prognosis
from titra.evaluation.nuisance.users import Models

# Quantiles of the times of loss, at which periods are cut as well as at the curve's times.
_CUTS = np.linspace(0, 1, 7)[:-1]


class Tails:
    """`x` holds each row's history."""

    def __init__(
        self, data: Trajectories, events: Events, x: Floats, fold: Integers, rng: np.random.Generator, models: Models
    ) -> None:
        self._data, self._events, self._tail = data, events, events.has_tail
        given = [] if data.given is None else [data.given]
        x = np.hstack([one_hot(data.action, len(data.actions)), *given, x], dtype="f")
        self._hazards: Floats = np.zeros((data.episodes, LOST))
        if np.any(events.interrupted & (events.end < events.due)):
            label = np.zeros(len(data), int)
            label[data.last] = events.exit % LOST * ~self._tail
            self._hazards = _chances(x, label, fold, rng, None)[data.last]
        self._periods = None
        if np.any(self._tail & (events.exit == LOST)):
            last = data.last[self._tail]
            self._periods = _Periods(data, events, self._tail, x[last], fold[last], rng, models)

    def happened(self, kind: int, until: float) -> Floats:
        """For each row, as a reward: whether the EVENT or the COMPETING one came by that time."""
        events, found = self._events, np.zeros(len(self._data))
        seen = 1.0 * ((events.exit == kind) & (events.end <= until))
        if self._periods:
            seen[self._tail] = self._periods.completed(seen[self._tail], until)
        # A row that is lost part of the way through had less time to show the event than those that stand in for it.
        unseen = np.maximum(np.minimum(events.due, until) - events.end, 0) * events.interrupted
        lasts = np.maximum(events.due - events.start[self._data.last], 1e-300)
        found[self._data.last] = seen + unseen / lasts * self._hazards[:, kind]
        return found


def _chances(x: Floats, label: Integers, fold: Integers, rng: np.random.Generator, own: Any) -> Floats:
    return label_probabilities(x, x.shape[1], label, np.ones((len(x), 3), bool), fold, rng, own)


class _Periods:
    """A row for each period that an episode's tail reaches into."""

    def __init__(
        self,
        data: Trajectories,
        events: Events,
        tail: Flags,
        x: Floats,
        fold: Integers,
        rng: np.random.Generator,
        models: Models,
    ) -> None:
        due, end, how = events.due[tail], events.end[tail], events.exit[tail]
        edges = np.unique([0, *events.times, *np.quantile(end[how == LOST], _CUTS, method="lower")])
        first, last = np.searchsorted(edges, due, side="right") - 1, np.searchsorted(edges, end) - 1
        offsets = np.append(0, np.cumsum(last - first + 1))
        none = np.zeros(offsets[-1], np.int32)
        self._rows = rows = replace(data, offsets=offsets, action=none, ended=how != LOST, patient=data.patient[tail])
        period = first[rows.episode] + rows.step
        self._start = start = np.maximum(edges[period], due[rows.episode])
        ends, length = np.zeros(len(rows), int), edges[period + 1] - start
        ends[rows.last] = how
        lost, exits = ends == LOST, (ends != LOST) & (ends != NEITHER)
        x = np.hstack([start[:, None], length[:, None], one_hot(period, len(edges) - 1), x[rows.episode]], dtype="f")
        chances = _chances(x, exits + 2 * lost, fold[rows.episode], rng, models.censoring)
        # Of those who are lost in a period, the share of it that they see: a half if times are exact, and 1 if tied.
        seen = np.bincount(period, lost * (end[rows.episode] - start) / length)
        seen = ((seen + 0.5) / (np.bincount(period, lost) + 1))[period]
        losing = np.minimum(chances[:, 2] / (1 - seen * chances[:, 1]), 1 - 1 / LARGEST_WEIGHT)
        losing *= np.bincount(period, lost)[period] > 0
        before = np.cumsum(logs := -np.log1p(-losing)) - logs
        most = max(LARGEST_WEIGHT, rows.episodes**0.5)
        self._reached = np.exp(np.minimum(before - before[rows.first][rows.episode], np.log(most)))
        self._weight = np.minimum(self._reached / (1 - losing * (1 - seen * exits)), most) * ~lost
        example = self._weighted(1.0 * (how == EVENT))
        self._risks = Prognosis(replace(rows, staged=False), x, fold[rows.episode], example, rng, models.outcome)

    def _weighted(self, outcome: Floats) -> Floats:
        """From each period on, by inverse weights alone."""
        return (outcome * self._weight[self._rows.last])[self._rows.episode] / self._reached

    def completed(self, outcome: Floats, until: float) -> Floats:
        rows = self._rows
        risk = np.clip(self._risks.expected(self._weighted(outcome)), 0, 1) * (self._start < until)
        following = np.roll(risk, -1)
        following[rows.last] = outcome
        return risk[rows.first] + np.add.reduceat(self._weight * (following - risk), rows.first)
