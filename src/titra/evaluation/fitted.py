"""Fitted Q evaluation, and how each patient's rows bear on its result.

On frozen trees the Bellman equation of a fixed policy is linear. Its transpose gives the weight of every row in
the estimate, so one more solve shows what refitting on a resample of patients would do.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from titra.arrays import Floats, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.intervals import Estimate
from titra.evaluation.sweeps import Sweep
from titra.learn.bellman import Transitions, settle
from titra.learn.hashing import hash_rows
from titra.learn.neighbours import Neighbours, Sample, examples


@dataclass(frozen=True, eq=False)
class Model:
    """Frozen trees, and a baseline for each distinct state. Any policy can be solved on them."""

    data: Trajectories
    whole: Transitions
    baseline: Floats
    near: Neighbours

    def one_against_rest(self, action: int) -> "Model":
        """The same neighbours with two actions, which is all that a constant policy needs."""
        return replace(
            self,
            near=replace(self.near, sample=self.near.sample.regrouped(self.near.sample.action == action, 2)),
        )

    @cached_property
    def process(self) -> Transitions:
        return self.whole.relative_to(self.baseline)

    @cached_property
    def purity(self) -> Floats:
        """The share of each state's neighbours that are that very state."""
        return np.bincount(self.near.sample.state) / self.near.totals

    @cached_property
    def _is_random(self) -> bool:
        """Whether some state and action were seen to lead two ways."""
        sample, rows = self.near.sample, np.delete(np.arange(len(self.data)), self.data.last[~self.data.ended])
        cell, following = sample.cells[0][rows], np.where(self.data.terminal, -1, np.roll(sample.state, -1))[rows]
        return len(rows) > 0 and bool(np.any(following[examples(cell)[cell]] != following))

    def _pseudo_counts(self, counts: Floats, purity: Floats) -> Floats:
        """Rows at the state's mean, which fill an empty cell and open a loop that luck has closed.

        Where nothing is left to luck they fade as real rows come in, so that such a process is solved exactly. Where
        neighbours are many different states (low `purity`), each counts for a fraction of a row, and so does this.
        """
        return np.broadcast_to(purity, counts.shape) if self._is_random else purity * np.exp(-counts / 2)

    @cached_property
    def pseudo(self) -> Floats:
        return self._pseudo_counts(self.near.counts, self.purity[:, None])

    def mix(self, demand: Floats, state: Integers | slice = slice(None)) -> Floats:
        """The weights on each action's sum over neighbours that give `demand` times the fitted values."""
        counts, pseudo = self.near.counts[state], self.pseudo[state]
        direct = demand / (counts + pseudo)
        return direct + (np.einsum("sa,sa->s", direct, pseudo) / self.near.totals[state])[:, None]

    def neighbour_means(self, values: Floats) -> Floats:
        """For each row, the mean of `values` over its neighbours, whatever their action."""
        near = replace(self.near, sample=self.near.sample.merged)
        return (near.sums(values)[:, 0] / self.near.totals)[near.sample.state]

    def residuals(self, targets: Floats) -> tuple[Floats, Floats]:
        """Each row's target less the fitted value of its action: with the row in the fit, and without it."""
        sums, state = self.near.sums(targets), self.near.sample.state
        logged = state, self.near.sample.action
        own, count, everyone, total = sums[logged], self.near.counts[logged], sums.sum(axis=1), self.near.totals[state]

        def fitted(own: Floats, count: Floats, overall: Floats) -> Floats:
            pseudo = self._pseudo_counts(count, self.purity[state])
            return (own + pseudo * overall) / (count + pseudo)

        others = (everyone[state] - targets + 1e-6 * targets.mean()) / (total - 1 + 1e-6)
        return targets - fitted(own, count, everyone[state] / total), targets - fitted(own - targets, count - 1, others)


@dataclass(frozen=True, eq=False)
class Choices:
    """A policy on a table's rows. Rows with one state and the same probabilities are one `point`."""

    point: Integers
    row: Integers
    probabilities: Floats

    @classmethod
    def of(cls, sample: Sample, policy: Floats) -> "Choices":
        if sample.one_to_one:
            return cls(sample.state, sample.state, policy)
        point, row = sample.state, examples(sample.state)
        if len(row) < len(point) and not np.array_equal(policy[row][point], policy):
            point = pd.factorize(pd.factorize(hash_rows(policy))[0] * len(row) + point)[0]
            row = examples(point)
        return cls(point, row, policy[row])

    def of_actions(self, action: Integers) -> Floats:
        """The probability of each row's action."""
        return self.probabilities[self.point, action]


class Solution:
    """The values of a policy."""

    def __init__(self, model: Model, policy: Choices, tolerance: float = 1e-7) -> None:
        self.model, self.policy = model, policy
        sample, process = model.near.sample, model.process
        cell, state = sample.cells[0], sample.state[policy.row]
        self._sweep = Sweep(model.near, state, model.mix(policy.probabilities, state))
        # From cells to the points that follow them, so that a sweep costs what is distinct.
        step = process.successor.tocoo()
        entries = process.discount * step.data, (cell[step.row], policy.point[step.col])
        self._onward = sparse.csr_array(entries, (len(sample.cells[1]), len(state)))
        rewards, scale = np.bincount(cell, process.reward), float(np.abs(process.reward).max())
        values, self.settled = settle(
            lambda it: self._sweep.values(rewards + self._onward @ it), np.zeros(len(state)), tolerance, scale
        )
        self._targets = process.targets(values[policy.point])
        self.values = (model.baseline[state] + values)[policy.point]

    @cached_property
    def _residuals(self) -> tuple[Floats, Floats]:
        return self.model.residuals(self._targets)

    @property
    def residuals(self) -> Floats:
        """r + discount * V(s') - Q(s, a), with Q fitted without the row."""
        return self._residuals[1]

    @property
    def misfit(self) -> Floats:
        """Residuals that show only what smoothing cost: they sum to zero in a state that has leaves of its own."""
        state = self.model.near.sample.state
        return np.where(np.bincount(state)[state] > 1, *self._residuals)

    @cached_property
    def held_out_values(self) -> Floats:
        """V(s) without the row's own outcome."""
        with_row, without = self._residuals
        return self.values - self.policy.of_actions(self.model.near.sample.action) * (without - with_row)

    def flow(self, start: Floats) -> tuple[Floats, Floats, bool]:
        """From weights on starting rows: the discounted visits to each row's state, and each row's weight."""
        process, back, first = self.model.process, self._onward.T, np.bincount(self.policy.point, start).astype(float)
        visits, settled = settle(lambda it: first + back @ self._sweep.weights(it), first, 1e-4)
        weights = self._sweep.weights(visits)[self.model.near.sample.cells[0]]
        return np.maximum(start + process.discount * (process.successor.T @ weights), 0), weights, settled

    def error(self, weights: Floats, direct: Floats | float = 0.0) -> Estimate:
        """The error that comes through the fitted values, for rows of these `weights`, around a value of 0.

        `direct` is what censored rows count for outside the model. The rows that lend them a next state answer
        for that state too. Where lenders are systematically unlike the borrowers, their difference is allowed for.
        """
        data, process = self.model.data, self.model.process
        needy = data.last[~data.ended]
        lent = process.successor[needy].tocoo()
        share = process.discount * (weights + direct)[needy][lent.row] * lent.data
        surprise = self.values[lent.col] - (process.successor[needy] @ self.values)[lent.row]
        influence = data.by_patient(weights * self.residuals) + data.by_patient(share * surprise, lent.col)
        lender = np.where(lent.col == needy[lent.row], lent.col, lent.col - 1)
        unlike = np.sum(share * (self.values[needy][lent.row] - self.values[lender]))
        return Estimate(0.0, influence, abs(float(unlike)))
