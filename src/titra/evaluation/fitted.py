"""Fitted Q evaluation, and how each patient's rows bear on its result.

On frozen trees the Bellman equation of a fixed policy is linear. Its transpose gives the weight of every row in
the estimate, so one more solve shows what refitting on a resample of patients would do.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from titra.arrays import Flags, Floats, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.intervals import Estimate
from titra.forest.trees import Trees
from titra.learn.bellman import Transitions, settle
from titra.learn.held_out import held_out_means
from titra.learn.neighbours import Neighbours, Sample, shrunk_means

_TREES = 50
# Small nodes leave more noise than bias, and noise is what an interval can show.
_NODE_SIZE = 20


def _pseudo_counts(counts: Floats, purity: Floats) -> Floats:
    """Rows at the state's mean, which fill an empty cell and break a loop that a row or two would close.

    They fade as real rows come in, so ample data are not shrunk at all. Where neighbours are many different
    states (low `purity`), each counts for a fraction of a row, and so does the filling.
    """
    return purity * np.exp(-counts / 2)


@dataclass(frozen=True, eq=False)
class Model:
    """The frozen trees and the baseline, fitted for one policy and shared with its baselines."""

    data: Trajectories
    whole: Transitions
    baseline: Floats
    near: Neighbours

    @classmethod
    def fit(
        cls,
        data: Trajectories,
        sample: Sample,
        policy: Floats,
        discount: float,
        folds: Integers,
        rng: np.random.Generator,
    ) -> "Model":
        """Trees that follow the logged actions and the value of `policy`, and never a row's own noise.

        A first solve gives rough values. Their regression on other patients is the baseline, and the trees' target.
        """
        process = Transitions.of(data, sample, discount, rng)
        # In a small table of repeated states, every state can still have a leaf of its own.
        repeated = 3 * len(sample.states) <= len(data)
        size = sample.smallest_node(min(_NODE_SIZE, max(2, len(data) // 50)) if repeated else _NODE_SIZE)
        by_action = sample.grow(None, _TREES, size, rng).trees

        def around(baseline: Floats) -> Model:
            by_value = sample.merged.grow(baseline[sample.state], _TREES, size, rng).trees
            return cls(data, process, baseline, Neighbours.of(sample, Trees.join([by_action, by_value])))

        rough = around(process.usual_care_values(folds, rng))
        solution = Solution(rough, policy, tolerance=1e-3)
        if not solution.settled:
            return rough
        return around(held_out_means(sample, process.targets(solution.values), folds, rng))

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
        return np.bincount(self.near.sample.state) / self.near.counts.sum(axis=1)

    @cached_property
    def pseudo(self) -> Floats:
        return _pseudo_counts(self.near.counts, self.purity[:, None])

    def means(self, targets: Floats) -> Floats:
        return shrunk_means(self.near.sums(targets), self.near.counts, self.pseudo)

    def row_weights(self, demand: Floats) -> Floats:
        """The transpose of `means`: what each row's target counts for in `(demand * means(targets)).sum()`."""
        direct = demand / (self.near.counts + self.pseudo)
        via_mean = np.sum(direct * self.pseudo, axis=1) / self.near.counts.sum(axis=1)
        return self.near.spread(direct + via_mean[:, None])

    def neighbour_means(self, values: Floats) -> Floats:
        """For each row, the mean of `values` over its neighbours, whatever their action."""
        return (self.near.sums(values).sum(axis=1) / self.near.counts.sum(axis=1))[self.near.sample.state]

    def without_own_row(self, targets: Floats) -> Floats:
        """Each row's fitted value at its logged action, had that row been left out."""
        sums, counts, sample = self.near.sums(targets), self.near.counts, self.near.sample
        others = counts.sum(axis=1)[sample.state] - 1
        overall = (sums.sum(axis=1)[sample.state] - targets + 1e-6 * targets.mean()) / (others + 1e-6)
        count = counts[sample.state, sample.action] - 1
        pseudo = _pseudo_counts(count, self.purity[sample.state])
        return (sums[sample.state, sample.action] - targets + pseudo * overall) / (count + pseudo)


class Solution:
    """The values of `policy`, given as each row's probabilities of the model's actions."""

    def __init__(self, model: Model, policy: Floats | Flags, tolerance: float = 1e-7) -> None:
        self.model, self.policy = model, policy
        sample, process = model.near.sample, model.process
        rows, actions = np.nonzero(policy)
        cells = sample.state[rows] * sample.actions + actions
        self._choices = sparse.csr_array(
            (policy[rows, actions].astype(float), (rows, cells)), (len(policy), model.near.counts.size)
        )
        self._targets, self.settled = settle(lambda it: process.targets(self._values(it)), process.reward, tolerance)
        q = model.means(self._targets)
        self.values = model.baseline[sample.state] + self._choices @ q.ravel()
        self._in_sample_residuals = self._targets - q[sample.state, sample.action]

    def _values(self, targets: Floats) -> Floats:
        return self._choices @ self.model.means(targets).ravel()

    @cached_property
    def residuals(self) -> Floats:
        """r + discount * V(s') - Q(s, a), with Q fitted without the row."""
        return self._targets - self.model.without_own_row(self._targets)

    @property
    def misfit(self) -> Floats:
        """Residuals that show only what smoothing cost: they sum to zero in a state that has leaves of its own."""
        state = self.model.near.sample.state
        return np.where(np.bincount(state)[state] > 1, self._in_sample_residuals, self.residuals)

    @cached_property
    def held_out_values(self) -> Floats:
        """V(s) without the row's own outcome."""
        logged = self.policy[np.arange(len(self.values)), self.model.near.sample.action]
        return self.values - logged * (self.residuals - self._in_sample_residuals)

    def flow(self, start: Floats) -> tuple[Floats, Floats, bool]:
        """From weights on starting rows: the discounted visits to each row's state, and each row's weight."""
        model, onward = self.model, self.model.process.discount * self.model.process.successor.T

        def weights(visits: Floats) -> Floats:
            return model.row_weights((self._choices.T @ visits).reshape(model.near.counts.shape))

        visits, settled = settle(lambda it: start + onward @ weights(it), start, 1e-4)
        return np.maximum(visits, 0), weights(visits), settled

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
