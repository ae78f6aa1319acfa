"""A table as a learner meets it, with the steps that learners have in common taken once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from zlib import crc32

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.trajectories import Trajectories
from titra.learn.models.bellman import Transitions
from titra.learn.models.held_out import FOLDS
from titra.learn.models.kinship import kinships
from titra.learn.models.neighbours import Sample
from titra.learn.policies.requirement import Requirement
from titra.learn.rules.behaviour import BehaviourModel, Calibration
from titra.learn.rules.memory import Memory
from titra.learn.rules.network import Scaler
from titra.learn.rules.slopes import Lines
from titra.progress import stage

Made = TypeVar("Made")

# In nats: how much more than the model of usual care the known propensities must say, to be worth their variance.
_WORTH_WEIGHING = 0.02
_ROWS_TO_SCALE = 50_000


class Outlook(NamedTuple):
    """Each distinct state's prognosis under usual care, and what each row then changed: r + g V(next) - V."""

    process: Transitions
    baseline: Floats
    changes: Floats


@dataclass(frozen=True, eq=False)
class Features:
    """What a policy sees of each row: the row, the previous action if it `needs_previous`, then its `memory`."""

    data: Trajectories
    sample: Sample
    needs_previous: bool = False
    memory: Memory | None = None
    _outlooks: dict[float, Outlook] = field(default_factory=dict, init=False)

    def outlook(self, discount: float) -> Outlook:
        """The same for every seed, so that all learners agree on what the history adds."""
        if discount not in self._outlooks:
            with stage("Estimating prognosis under usual care"):
                rng = np.random.default_rng(0)
                process = Transitions.of(self.data, self.sample, discount, rng)
                baseline = process.usual_care_values(self.data.folds(FOLDS, rng), rng)
                self._outlooks[discount] = Outlook(process, baseline, process.relative_to(baseline).reward)
        return self._outlooks[discount]

    @cached_property
    def scaler(self) -> Scaler:
        some = slice(None, None, 1 + len(self.data) // _ROWS_TO_SCALE)
        return Scaler.fit(self.sample.states[self.sample.state[some]], self.data.row_patient[some])


@dataclass(frozen=True, eq=False)
class Task:
    """Data made ready for a learner."""

    features: Features
    discount: float
    folds: Integers
    rng: np.random.Generator
    seed: int = 0
    made: dict[object, Any] = field(default_factory=dict)
    requirement: Requirement | None = None

    @property
    def data(self) -> Trajectories:
        return self.features.data

    @property
    def sample(self) -> Sample:
        return self.features.sample

    def shared(self, key: tuple[object, ...], make: Callable[[np.random.Generator], Made]) -> Made:
        """A step that learners of one seed have in common. Its own random stream makes it the same for whoever asks."""
        if key not in self.made:
            self.made[key] = make(np.random.default_rng([self.seed, crc32(str(key[0]).encode())]))
        return self.made[key]

    @cached_property
    def allowed(self) -> Flags:
        """For each distinct state."""
        allowed = np.empty((len(self.sample.states), self.sample.actions), bool)
        allowed[self.sample.state] = self.data.allowed
        return allowed

    @cached_property
    def permitted(self) -> Flags:
        """Those of the allowed actions that the policy may take."""
        return self.requirement.within(self.sample.states, self.allowed).actions if self.requirement else self.allowed

    @cached_property
    def kinships(self) -> list[Floats]:
        return kinships(self.data)

    def _calibration(self) -> Calibration:
        return self.shared(("scale",), lambda rng: Calibration.fit(self.sample, self.data.allowed, self.folds, rng))

    def behaviour(self, trees: int | None) -> BehaviourModel:
        return self.usual_care(trees)[0]

    def usual_care(self, trees: int | None) -> tuple[BehaviourModel, Floats]:
        """The model of the clinicians, and its probabilities in each distinct state."""
        with stage("Modelling usual care"):
            given = self.sample, self.allowed, self.sample.trees(trees)
            return self.shared(("usual care", trees), lambda rng: self._calibration().model(*given, rng))

    def balanced(self) -> Sample:
        """The sample, weighted so that its actions are as if drawn from the model of usual care.

        Known propensities also hold what guided treatment beyond the features. The weights, the model's chance of
        the logged action over the known one, take that out of the comparison of actions.
        """

        def weighted(_: np.random.Generator) -> Sample:
            known = self.data.propensity
            if known is None:
                return self.sample
            ratio = self._calibration().held_out(self.data.allowed)[np.arange(len(known)), self.data.action] / known
            if -np.log(ratio).mean() < _WORTH_WEIGHING:
                return self.sample
            return replace(self.sample, weight=np.clip(ratio, 1e-6, max(len(known) ** 0.5, 10)))

        return self.shared(("balanced",), weighted)

    def lines(self, trees: int | None) -> Lines | None:
        """None for a table so wide that a line for each action would cost more than the forests."""
        features, memory = self.features, self.features.memory

        def made(_: np.random.Generator) -> Lines | None:
            if not Lines.affordable(self.sample.actions, self.sample.states.shape[1]):
                return None
            outputs = self.sample.actions if memory and memory.network else 0
            return Lines.of(self.balanced(), features.scaler, self.usual_care(trees)[1], self.folds, outputs)

        return self.shared(("lines", trees), made)
