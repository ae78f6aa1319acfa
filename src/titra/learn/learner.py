"""What every learner shares: frozen settings go in, and a fitted Policy comes out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar
from zlib import crc32

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.encoding import Encoder
from titra.data.timing import Schedule
from titra.data.trajectories import Trajectories, require_discount, require_trajectories
from titra.errors import SettingError, require_whole
from titra.learn.behaviour import BehaviourModel, Calibration
from titra.learn.deferring import Deferring, Rule
from titra.learn.fingerprints import Fingerprints
from titra.learn.habit import previous_action_matters
from titra.learn.held_out import FOLDS
from titra.learn.history import previous_actions
from titra.learn.kinship import kinships
from titra.learn.neighbours import Sample
from titra.learn.policy import Policy, with_restrictions
from titra.learn.requirement import Requirement
from titra.learn.scope import Scope
from titra.parallel import workers
from titra.progress import show_progress, stage

Made = TypeVar("Made")

TREES = 50


class Origin(NamedTuple):
    """What every policy keeps of the table that it was learned from."""

    encoder: Encoder
    seen: Fingerprints
    scope: Scope
    schedule: Schedule | None

    @classmethod
    def of(cls, data: Trajectories, encoder: Encoder, x: Floats) -> "Origin":
        return cls(encoder, Fingerprints.of(data, x), Scope.of(data, encoder, x), Schedule.of(data))


@dataclass(frozen=True, eq=False)
class Task:
    """Data made ready for a learner."""

    data: Trajectories
    sample: Sample
    discount: float
    folds: Integers
    rng: np.random.Generator
    seed: int = 0
    made: dict[object, Any] = field(default_factory=dict)
    requirement: Requirement | None = None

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

    def behaviour(self, trees: int) -> BehaviourModel:
        def model(rng: np.random.Generator) -> BehaviourModel:
            return Calibration.fit(self.sample, self.data.allowed, self.folds, rng).model(self.sample, trees, rng)

        with stage("Modelling usual care"):
            return self.shared(("usual care", trees), model)


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """With `history` "auto", the policy also sees the previous action, if clinicians go by it and the row lacks it.

    `require` is a SQL condition on the row and the action that all of the policy's advice must meet.
    """

    method: ClassVar[str]

    discount: float | None = None
    seed: int = 0
    history: str = "auto"
    require: str | None = None

    def __post_init__(self) -> None:
        if self.history not in ("auto", "none"):
            raise SettingError(f"history is auto or none, not {self.history!r}.")
        require_whole("seed", self.seed, 0)
        require_discount(self.discount)
        if not isinstance(self.require, str | None):
            raise SettingError(f"require is one SQL condition as text, not {self.require!r}. Join several with AND.")

    def suited(self, data: Trajectories) -> Trajectories:
        """This whole table as these settings need it. Raises if they do not suit it."""
        require_trajectories(data)
        if self.require is None:
            return data
        from titra.learn.lowering import suited_to

        return suited_to(self.require, data)

    def requirement(self, data: Trajectories, encoder: Encoder) -> Requirement | None:
        if self.require is None:
            return None
        from titra.learn.lowering import requirement_of

        return requirement_of(self.require, data, encoder)

    @abstractmethod
    def learn(self, task: Task) -> Rule: ...

    def guarded(self, task: Task, rule: Rule) -> Rule:
        """The learned `rule`, with whatever keeps it near the clinicians."""
        return rule

    def fit(self, data: Trajectories, *, jobs: int | None = None, progress: bool = True) -> Policy:
        """Learn from every row of `data`. The number of threads, `jobs`, never changes the result."""
        data = self.suited(data)
        with workers(jobs), show_progress(progress):
            return fit_together([self], data)[0]

    def policy(self, data: Trajectories, origin: Origin, rule: Rule) -> Policy:
        """The policy that follows `rule`, which was learned from `data`."""
        discount = data.discount(self.discount)
        settings = {it.name: _plain(getattr(self, it.name)) for it in fields(self)}
        return Policy(
            method=self.method,
            settings=settings | {"discount": discount},
            actions=data.actions,
            discount=discount,
            hold=getattr(self, "hold", 1),
            restricted=_restricted(data),
            rule=rule,
            regimen=data.regimen,
            requirement=self.requirement(data, origin.encoder),
            **origin._asdict(),
        )


class Prepared:
    """A table made ready once for any number of learners."""

    def __init__(self, data: Trajectories) -> None:
        require_trajectories(data)
        self._data, encoder, self._made = data, Encoder.fit(data), dict[object, dict[object, Any]]()
        x = encoder.encode_all(data)
        self._rows = Sample.of(with_restrictions(x, data.allowed, _restricted(data)), data.action, len(data.actions))
        self._origin = Origin.of(data, encoder, x)

    @cached_property
    def _with_previous(self) -> Sample | None:
        data, rows = self._data, self._rows
        x = rows.states if rows.one_to_one else rows.states[rows.state]
        if not previous_action_matters(data, x):
            return None
        return Sample.of(
            np.hstack([x, previous_actions(data.action, data.step, rows.actions)]), data.action, rows.actions
        )

    def _remembers(self, learner: Learner) -> bool:
        return learner.history == "auto" and self._with_previous is not None

    def task(self, learner: Learner) -> Task:
        discount, rng = self._data.discount(learner.discount), np.random.default_rng(learner.seed)
        sample = (self._remembers(learner) and self._with_previous) or self._rows
        made = self._made.setdefault((learner.seed, discount, sample, learner.require), {})
        requirement = learner.requirement(self._data, self._origin.encoder)
        return Task(self._data, sample, discount, self._data.folds(FOLDS, rng), rng, learner.seed, made, requirement)

    def policy(self, learner: Learner, rule: Rule | None = None) -> Policy:
        """The learner's policy. It is learned here, unless its `rule` is given."""
        task = self.task(learner)
        policy = learner.policy(self._data, self._origin, learner.guarded(task, rule or learner.learn(task)))
        return replace(policy, needs_previous=self._remembers(learner))


def fit_together(learners: Sequence[Learner], data: Trajectories) -> list[Policy]:
    """What each learner's `fit` would give, with the steps that they have in common taken once."""
    return list(map(Prepared(data).policy, learners))


def _restricted(data: Trajectories) -> tuple[int, ...]:
    return tuple(np.flatnonzero(~data.allowed.all(axis=0)).tolist())


def _plain(value: object) -> object:
    """A setting as JSON can hold it."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, int | float | str | None) else repr(value)


@dataclass(frozen=True, kw_only=True)
class ForestLearner(Learner):
    trees: int = TREES

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("trees", self.trees, 1, 10_000)


@dataclass(frozen=True, kw_only=True)
class Cloning(ForestLearner):
    """Behaviour cloning: a policy that takes each action as often as clinicians did in such a state."""

    method: ClassVar[str] = "cloning"

    def learn(self, task: Task) -> BehaviourModel:
        return task.behaviour(self.trees)


@dataclass(frozen=True, kw_only=True)
class Deferral(ForestLearner):
    """A policy that leaves every decision to the clinician. Unlike a clone, it is worth just what usual care is."""

    method: ClassVar[str] = "defer"

    def learn(self, task: Task) -> Deferring:
        return Deferring(task.behaviour(self.trees))
