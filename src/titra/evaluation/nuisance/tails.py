"""Each episode's event, made up for follow-up that is lost at any time, also between decisions or after the last.

The outcome Y becomes m_0 + sum_j (y_j - m_j) / K_j over the periods j that were not lost. Here m_j is the risk from
the start of period j, y_j is Y if the episode ends in that period and otherwise m_(j+1), and K_j is the chance of being
followed that far (Rubin and van der Laan 2007). With that for a reward, any policy is worth what it would be had nobody
been lost, whether or not m is right.
"""

from dataclasses import replace

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.actions import one_hot
from titra.data.events import EVENT, LOST, NEITHER, Events
from titra.data.trajectories import Trajectories
from titra.evaluation.nuisance.follow_up import LARGEST_WEIGHT
from titra.evaluation.nuisance.hidden import losses_follow
from titra.evaluation.nuisance.labels import label_chances
from titra.evaluation.nuisance.prognosis import Prognosis
from titra.evaluation.nuisance.users import Models

# Periods are cut at the curve's times, and at these quantiles of the times of losses and of decisions.
_CUTS = np.linspace(0, 1, 9)[:-1]


class Tails:
    """For episodes that are never lost, or whose losses fall between rows and are left to the estimators."""

    def __init__(self, data: Trajectories, events: Events) -> None:
        self._data, self._events, self.followed = data, events, np.ones(len(data))

    @staticmethod
    def of(data: Trajectories, x: Floats, fold: Integers, rng: np.random.Generator, models: Models) -> "Tails":
        """`x` holds each row's history."""
        assert data.events
        if data.events.follow_up and np.any(data.events.exit == LOST):
            return _Periods(data, data.events, x, fold, rng, models)
        return Tails(data, data.events)

    def _seen(self, kind: int, until: float) -> Floats:
        return 1.0 * ((self._events.exit == kind) & (self._events.end <= until))

    def happened(self, kind: int, until: float) -> Floats:
        """For each row, as a reward: whether the EVENT or the COMPETING one came by that time."""
        return np.bincount(self._data.last, self._seen(kind, until), len(self._data)).astype(float)

    def follows_treatment(self, chances: Floats) -> bool:
        """Whether some action is followed by more losses than the history explains, given each action's `chances`."""
        return False


class _Periods(Tails):
    """A row for each period that an episode reaches into. `followed` is 1 / K at each decision."""

    def __init__(
        self, data: Trajectories, events: Events, x: Floats, fold: Integers, rng: np.random.Generator, models: Models
    ) -> None:
        super().__init__(data, events)
        # Whoever is last seen at a decision is lost after it.
        end, how = np.maximum(events.end, events.start[data.last] + 1e-9 * events.horizon), events.exit
        cuts = [
            np.quantile(it, _CUTS, method="lower")
            for it in (events.end[how == LOST], events.start[data.step > 0])
            if len(it)
        ]
        edges = np.unique(np.concatenate([[0], events.times, *cuts]))
        offsets = np.append(0, np.cumsum(np.minimum(np.searchsorted(edges, end), len(edges) - 1)))
        self._rows = rows = replace(data, offsets=offsets, action=np.zeros(offsets[-1], np.int32), staged=False)
        self._start, length, period = edges[rows.step], np.diff(edges)[rows.step], rows.step
        # The decisions in force as each period starts and as it ends.
        decided, opens = data.episode * 2 * events.horizon + events.start, rows.episode * 2 * events.horizon
        self._opening = np.searchsorted(decided, opens + self._start, "right") - 1
        self._closing = np.searchsorted(decided, opens + edges[period + 1], "left") - 1
        ends = np.bincount(rows.last, how, len(rows))
        self._lost = lost = ends == LOST
        exits, given = ~lost & (ends != NEITHER), [] if data.given is None else [data.given]
        history = np.hstack([one_hot(data.action, len(data.actions)), *given, x], dtype="f")[self._opening]
        x, fold = np.hstack([period[:, None], one_hot(period, len(edges) - 1), history], dtype="f"), fold[self._opening]
        chances = label_chances(
            x, x.shape[1], exits + 2 * lost, np.ones((len(x), 3), bool), fold, rng, models.censoring
        ).pooled
        # Of those who are lost in a period, the share of it that they see: a half if times are exact, and 1 if tied.
        seen, losses = (np.bincount(period, lost * it) for it in ((end[rows.episode] - self._start) / length, 1))
        seen = ((seen + 0.5) / (losses + 1))[period]
        losing = np.minimum(chances[:, 2] / (1 - seen * chances[:, 1]), 1 - 1 / LARGEST_WEIGHT) * (losses[period] > 0)
        before, most = np.cumsum(logs := -np.log1p(-losing)) - logs, max(LARGEST_WEIGHT, rows.episodes**0.5)
        self._reached = np.exp(np.minimum(before - before[rows.first][rows.episode], np.log(most)))
        self._weight = np.minimum(self._reached / (1 - losing * (1 - seen * exits)), most) * ~lost
        self._risks = Prognosis(rows, x, fold, self._weighted(1.0 * (how == EVENT)), rng, models.outcome)
        within = np.minimum(np.searchsorted(edges, events.start, "right") - 1, rows.lengths[data.episode] - 1)
        self.followed = self._reached[rows.first[data.episode] + within]

    def _weighted(self, outcome: Floats) -> Floats:
        """From each period on, by inverse weights alone."""
        return (outcome * self._weight[self._rows.last])[self._rows.episode] / self._reached

    def happened(self, kind: int, until: float) -> Floats:
        rows, outcome = self._rows, self._seen(kind, until)
        risk = np.clip(self._risks.expected(self._weighted(outcome)), 0, 1) * (self._start < until)
        following, shown = np.roll(risk, -1), np.zeros(len(rows))
        following[rows.last] = shown[rows.last] = outcome
        # The same sum, in terms that are the event itself wherever the weight is 1.
        return np.bincount(self._closing, shown + (self._weight - 1) * (following - risk), len(self._data)).astype(
            float
        )

    def follows_treatment(self, chances: Floats) -> bool:
        period, surprise = self._rows.step, one_hot(self._data.action, chances.shape[1]) - chances
        excess = self._lost - (np.bincount(period, self._lost) / np.bincount(period))[period]
        return losses_follow(surprise, np.bincount(self._opening, excess, len(surprise)).astype(float))
