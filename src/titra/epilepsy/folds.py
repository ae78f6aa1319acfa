"""Leave one slice out: learn on the others, and estimate on that one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Floats
from titra.data.reading import read
from titra.data.trajectories import Trajectories
from titra.epilepsy import estimates
from titra.epilepsy.decisions import Decisions
from titra.epilepsy.estimates import FittedEvaluation, Measures
from titra.epilepsy.features import NAMES
from titra.epilepsy.logs import MOST_FOLDS, RECENT_NAMES, Log
from titra.epilepsy.pacing import choose
from titra.epilepsy.protocols import Method
from titra.learn.policies.policy import Policy
from titra.parallel import distribute
from titra.studies.fits import Job, fit_all

# The policy that never saw a slice, and the one learned from them all, whose estimates are only a check.
POLICY, SAVED = "policy", "saved"


class HeldOut(NamedTuple):
    """One slice's results. `estimates[estimator][policy]` has the fixed rates, POLICY and SAVED."""

    chosen: Floats
    estimates: dict[str, dict[float | str, Measures]]


@dataclass(frozen=True, eq=False)
class Folds:
    logs: Sequence[Log]
    method: Method
    best: float
    seed: int

    def _table(self) -> Trajectories:
        recent = not self.method.paper
        tables = pd.concat([log.table(self.method.rewards, recent=recent) for log in self.logs], ignore_index=True)
        # Numbered, because a file's name may read as missing, or as another file's episode.
        episode = pd.factorize(pd.MultiIndex.from_frame(tables[["patient", "episode"]]))[0]
        tables = tables.assign(episode=episode, patient=pd.factorize(tables["patient"])[0])
        return read(tables, state=NAMES + RECENT_NAMES * recent)

    def run(self) -> tuple[Policy, list[HeldOut]]:
        """The policy learned from every slice, and each slice's results under one that never saw it."""
        data, everything = self._table(), Decisions.of(self.logs)
        learner, count = self.method.learner(everything.step, self.seed), min(len(self.logs), MOST_FOLDS)
        rates, seizure_frames = np.unique(everything.rate), everything.seizure.sum() / max(1, everything.onset.sum())
        fold = np.arange(len(self.logs)) % count
        # Episodes were numbered in the order of the logs.
        row_fold = fold.repeat([log.continues.sum() for log in self.logs])
        episode_fold = row_fold[everything.periods.first][np.array(data.episode_ids, int)]
        jobs = [Job(episode_fold != left_out, (learner,)) for left_out in range(count + 1)]
        *policies, saved = (policy for (policy,) in fit_all(data, jobs, "Leaving out each slice"))
        judge = _Judge(policies, saved, rates, seizure_frames, self.best, self.seed)
        slices = zip(self.logs, fold.tolist(), strict=True)
        return saved, distribute(_Judge.estimate, judge, slices, label="Estimating on each slice")


@dataclass(frozen=True, eq=False)
class _Judge:
    """What every slice's estimates share. `policies[fold]` never saw that fold's slices."""

    policies: Sequence[Policy]
    saved: Policy
    rates: Floats
    seizure_frames: float
    best: float
    seed: int

    def estimate(self, held_out: tuple[Log, int]) -> HeldOut:
        (log, fold), rates = held_out, self.rates.tolist()
        decisions, state, hold = Decisions.of([log]), log.state(recent=True)[log.continues], self.saved.hold
        chosen: dict[float | str, Floats] = {rate: np.full(len(state), rate) for rate in rates}
        chosen |= {POLICY: choose(self.policies[fold], state), SAVED: choose(self.saved, state)}
        model = FittedEvaluation.fit(decisions, state, hold, self.seizure_frames, np.random.default_rng(self.seed))
        found: dict[str, dict[float | str, Measures]] = {
            "observed": {rate: estimates.observed(decisions, rate) for rate in rates},
            "rejection": {name: estimates.rejection_sampling(decisions, it, hold) for name, it in chosen.items()},
            "fitted": {
                name: model.measures(it, self.best if isinstance(name, str) else name) for name, it in chosen.items()
            },
        }
        return HeldOut(decisions.periods.held(chosen[POLICY], hold), found)
