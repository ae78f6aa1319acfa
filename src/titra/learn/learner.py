"""What every learner shares: frozen settings go in, and a fitted Policy comes out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, TypeVar
from zlib import crc32

import numpy as np

from titra.arrays import Flags, Integers
from titra.data.encoding import Encoder
from titra.data.trajectories import Trajectories, require_discount, require_trajectories
from titra.errors import require_whole
from titra.learn.behaviour import BehaviourModel, Calibration
from titra.learn.fingerprints import Fingerprints
from titra.learn.held_out import FOLDS
from titra.learn.neighbours import Sample
from titra.learn.policy import Policy, Rule, with_restrictions
from titra.parallel import workers
from titra.progress import show_progress, stage

Made = TypeVar("Made")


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

    def behaviour(self, trees: int) -> BehaviourModel:
        def model(rng: np.random.Generator) -> BehaviourModel:
            return Calibration.fit(self.sample, self.data.allowed, self.folds, rng).model(self.sample, trees, rng)

        with stage("Modelling usual care"):
            return self.shared(("usual care", trees), model)


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    method: ClassVar[str]

    discount: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("seed", self.seed, 0)
        require_discount(self.discount)

    @abstractmethod
    def learn(self, task: Task) -> Rule: ...

    def fit(self, data: Trajectories, *, jobs: int | None = None, progress: bool = True) -> Policy:
        """Learn from every row of `data`. The number of threads, `jobs`, never changes the result."""
        with workers(jobs), show_progress(progress):
            return fit_together([self], data)[0]

    def policy(self, data: Trajectories, encoder: Encoder, seen: Fingerprints, rule: Rule) -> Policy:
        """The policy that follows `rule`, which was learned from `data`."""
        discount = data.discount(self.discount)
        settings = {it.name: _plain(getattr(self, it.name)) for it in fields(self)}
        return Policy(
            method=self.method,
            settings=settings | {"discount": discount},
            actions=data.actions,
            discount=discount,
            hold=getattr(self, "hold", 1),
            encoder=encoder,
            restricted=_restricted(data),
            rule=rule,
            seen=seen,
        )


class Prepared:
    """A table made ready once for any number of learners."""

    def __init__(self, data: Trajectories) -> None:
        require_trajectories(data)
        self._data, self._encoder, self._made = data, Encoder.fit(data), dict[object, dict[object, Any]]()
        x = self._encoder.encode_all(data)
        self._sample = Sample.of(with_restrictions(x, data.allowed, _restricted(data)), data.action, len(data.actions))
        self._seen = Fingerprints.of(data, x)

    def task(self, learner: Learner) -> Task:
        discount, rng = self._data.discount(learner.discount), np.random.default_rng(learner.seed)
        made = self._made.setdefault((learner.seed, discount), {})
        return Task(self._data, self._sample, discount, self._data.folds(FOLDS, rng), rng, learner.seed, made)

    def policy(self, learner: Learner, rule: Rule | None = None) -> Policy:
        """The learner's policy. It is learned here, unless its `rule` is given."""
        return learner.policy(self._data, self._encoder, self._seen, rule or learner.learn(self.task(learner)))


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
    trees: int = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("trees", self.trees, 1, 10_000)


@dataclass(frozen=True, kw_only=True)
class Cloning(ForestLearner):
    """Behaviour cloning: a policy that takes each action as often as clinicians did in such a state."""

    method: ClassVar[str] = "cloning"

    def learn(self, task: Task) -> BehaviourModel:
        return task.behaviour(self.trees)
