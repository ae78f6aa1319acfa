"""Confounders that the models would overlook: two columns that act by their product, and one reading from long ago.

Neither shows in a linear fit, in a tree's first cut or in a summary of the history. So each candidate is set against
what a linear fit leaves of the action and of the return. A confounder shows in both, and either can catch it (double
selection: Belloni, Chernozhukov and Hansen 2014). A table that has no such term gets no further column.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from titra.arrays import Floats, Integers
from titra.data.actions import one_hot
from titra.data.trajectories import Trajectories
from titra.learn.models.linear import standardised

MOST_TERMS, LAGS = 4, range(4, 31)
_ROWS, _MOST_COLUMNS, _COMMON_ACTIONS, _FALSE_FINDS = 10_000, 100, 3, 0.01


@dataclass(frozen=True, eq=False)
class Screen:
    """`left` is [rows, targets]: what a linear fit leaves of the actions and the return, on these `rows` of `data`."""

    data: Trajectories
    rows: Integers
    left: Floats

    @classmethod
    def of(cls, data: Trajectories, known: Sequence[Floats], returns: Floats) -> "Screen":
        """The fit is on the blocks of columns that are `known` to the models."""
        rows = np.sort(np.random.default_rng(0).choice(len(data), min(len(data), _ROWS), replace=False))
        action, z = data.action[rows], standardised(np.hstack([it[rows] for it in known]))
        common = np.argsort(-np.bincount(action), kind="stable")[:_COMMON_ACTIONS]
        targets = standardised(np.column_stack([one_hot(action, len(data.actions))[:, common], action, returns[rows]]))
        slopes = np.linalg.solve((z.T @ z).astype(float) + np.eye(z.shape[1]), z.T @ targets)
        return cls(data, rows, targets - z @ slopes.astype("f"))

    def products(self, state: Floats) -> Floats:
        """[rows, terms]: products of two standardised columns."""
        some = standardised(state[self.rows, :_MOST_COLUMNS])
        one, other = np.triu_indices(some.shape[1], 1)
        sums = np.stack([((some.T * left) @ some)[one, other] for left in self.left.T])
        squares = np.stack([((some.T * left) ** 2 @ some**2)[one, other] for left in self.left.T])
        found = _plain(sums, squares)
        return standardised(state[:, one[found]]) * standardised(state[:, other[found]])

    def lags(self, readings: Floats, columns: list[int]) -> Floats:
        """[rows, terms]: standardised readings of these `columns` several rows before, and 0 until there is one."""
        step = self.data.step
        if not (lags := LAGS[: max(step.max() + 1 - LAGS.start, 0)]) or not columns:
            return np.empty((len(step), 0), np.float32)

        def earlier(rows: Integers, lag: int, among: list[int]) -> Floats:
            return standardised(np.where(step[rows, None] >= lag, readings[rows[:, None] - lag, among], np.nan))

        candidates = (earlier(self.rows, lag, columns) for lag in lags)
        sums, squares = np.concatenate([(self.left.T @ it, self.left.T**2 @ it**2) for it in candidates], axis=2)
        found = zip(*np.divmod(_plain(sums, squares), len(columns)), strict=True)
        terms = [earlier(np.arange(len(step)), lags[lag], [columns[at]]) for lag, at in found]
        return np.hstack([np.empty((len(step), 0), np.float32), *terms])


def _plain(sums: Floats, squares: Floats) -> Integers:
    """The candidates whose score test passes Bonferroni's bound for some target. Both are [targets, candidates]."""
    scores = np.max(np.abs(sums) / np.sqrt(squares + 1e-6), axis=0)
    best = np.argsort(-scores, kind="stable")[:MOST_TERMS]
    return best[scores[best] > -ndtri(_FALSE_FINDS / 2 / max(sums.size, 1))]
