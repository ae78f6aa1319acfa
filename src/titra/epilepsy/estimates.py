"""What a policy would do on a held-out slice, by the slides' rejection sampling and by fitted Q evaluation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from titra.arrays import Flags, Floats, Integers
from titra.epilepsy.decisions import Decisions
from titra.epilepsy.periods import SETTLED_SECONDS
from titra.learn.models.bellman import settle
from titra.learn.models.neighbours import Sample

_TREES = 100
_NODE_SIZE = 40
# Estimates are averages over a run of about this length.
_RUN_SECONDS = 3_600.0


class Measures(NamedTuple):
    """For an average frame: the share in seizure and the pulses. The return follows from these two."""

    seizure: float
    pulses: float
    assumed: float = 0.0
    """The part of `seizure` that was assumed, because the logs never took some of the policy's decisions."""


NO_ESTIMATE = Measures(np.nan, np.nan, np.nan)


def _means(decisions: Decisions, rows: Flags) -> Measures:
    return Measures(decisions.seizure[rows].mean(), decisions.pulses[rows].mean()) if rows.any() else NO_ESTIMATE


def observed(decisions: Decisions, rate: float) -> Measures:
    """What a fixed rate did once the slice had settled to it, or as near to that as its periods came."""
    return _means(decisions, (decisions.rate == rate) & decisions.periods.steady(decisions.step))


def rejection_sampling(decisions: Decisions, chosen: Floats, hold: int) -> Measures:
    """Keep the frames whose logged rate is the policy's. Other rates brought the slice there, so this flatters."""
    return _means(decisions, decisions.rate == decisions.periods.held(chosen, hold))


@dataclass(frozen=True, eq=False)
class FittedEvaluation:
    """The Bellman equation on frozen trees, for one slice and decisions held for `hold` frames.

    A decision's outcome is that of its neighbours in the trees which took it in the same situation: after as
    long at the same rate, and in or out of seizure alike. So a switch is only ever judged by logged switches.
    Where there is none, a seizure of `seizure_frames` is assumed, and the run starts again.
    """

    decisions: Decisions
    hold: int
    seizure_frames: float
    situation: Integers
    """[tree, row]: a number for each leaf and situation."""

    @classmethod
    def fit(
        cls, decisions: Decisions, state: Floats, hold: int, seizure_frames: float, rng: np.random.Generator
    ) -> "FittedEvaluation":
        periods, rows = decisions.periods, np.arange(len(state))
        # The trees follow the seizures to come, so that frames with different prospects are not neighbours.
        ahead = periods.held_sums(decisions.seizure, 16, 0.9)
        sample = Sample(state, rows, np.zeros_like(rows), 1)
        leaves = sample.grow(ahead, _TREES, max(_NODE_SIZE, len(rows) / 100), rng, 1 / 3).trees.leaves(state)
        stay = np.where(periods.first, 1, np.roll(periods.elapsed, 1) + 1)
        span = np.where(stay * decisions.step >= SETTLED_SECONDS, -1, np.log2(stay).astype(int))
        _, kind = np.unique(np.column_stack([decisions.previous, span, decisions.seizing]), return_inverse=True, axis=0)
        return cls(decisions, hold, seizure_frames, leaves.astype(np.int64) * (kind.max() + 1) + kind)

    def _neighbours(self, chosen: Floats) -> tuple[sparse.csr_array, sparse.csr_array]:
        """[row, cell] for the policy's decisions and for the logged ones. Their product counts shared leaves."""
        periods, (trees, rows) = self.decisions.periods, self.situation.shape
        rates, codes = np.unique([chosen, self.decisions.rate], return_inverse=True)
        cells, distinct = pd.factorize((self.situation.T * len(rates) + codes.reshape(2, rows, 1)).ravel())
        # What followed an episode's last row is unknown, so it stands for no other.
        weights = np.ones(rows), 1.0 - np.roll(periods.first, -1)
        wanted, logged = (
            sparse.csr_array((weight.repeat(trees), part, trees * np.arange(rows + 1)), (rows, len(distinct)))
            for weight, part in zip(weights, cells.reshape(2, -1), strict=True)
        )
        return wanted, logged

    def measures(self, chosen: Floats, start_rate: float) -> Measures:
        """For the policy that picks `chosen[row]` in each row's state, on taking over a slice at `start_rate`."""
        decisions, periods, discount = self.decisions, self.decisions.periods, 1 - self.decisions.step / _RUN_SECONDS
        wanted, logged = self._neighbours(chosen)
        support = wanted @ logged.sum(axis=0)
        if not (starts := decisions.previous == start_rate).any():
            return NO_ESTIMATE
        tried, start, onward = support > 0, starts / starts.sum(), periods.held_successor(self.hold, discount).T

        def outcomes(visits: Floats) -> Floats:
            return logged @ (wanted.T @ (visits / np.maximum(support, 1)))

        # The transposed equation gives the visits to each state, and with them every measure at once.
        visits, settled = settle(lambda it: start + onward @ outcomes(it), start, 1e-5)
        if not settled:
            return NO_ESTIMATE
        weights, untried = outcomes(visits), np.maximum(visits, 0) * ~tried * self.seizure_frames
        frames, seizure, pulses = (
            np.sum(weights * periods.held_sums(values, self.hold, discount))
            for values in (np.ones(len(chosen)), decisions.seizure, decisions.pulses)
        )
        totals = seizure + untried.sum(), pulses + np.sum(untried * chosen) * decisions.step, untried.sum()
        return Measures(*np.maximum(totals, 0) / (frames + untried.sum()))
