"""What every learner shares: frozen settings go in, and a fitted Policy comes out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from titra.arrays import Array, Floats
from titra.data.actions import one_hot
from titra.data.encoding import Encoder
from titra.data.timing import Schedule
from titra.data.trajectories import Trajectories, require_discount, require_trajectories
from titra.errors import SettingError, require_whole
from titra.learn.habit import previous_action_matters
from titra.learn.models.held_out import FOLDS
from titra.learn.models.neighbours import Sample
from titra.learn.policies.fingerprints import Fingerprints
from titra.learn.policies.policy import Policy, with_restrictions
from titra.learn.policies.requirement import Requirement
from titra.learn.policies.scope import Scope
from titra.learn.remembering import helpful_summaries
from titra.learn.rules.behaviour import BehaviourModel
from titra.learn.rules.deferring import Deferring
from titra.learn.rules.memory import Memory
from titra.learn.rules.shelf import Rule
from titra.learn.task import Features, Task
from titra.parallel import workers
from titra.progress import show_progress

# With fewer rows, a recurrent network does no better than the fixed summaries.
_ROWS_TO_LEARN_A_SUMMARY = 40_000


class Origin(NamedTuple):
    """What every policy keeps of the table that it was learned from."""

    encoder: Encoder
    seen: Fingerprints
    scope: Scope
    schedule: Schedule | None

    @classmethod
    def of(cls, data: Trajectories, encoder: Encoder, x: Floats) -> "Origin":
        return cls(encoder, Fingerprints.of(data, x), Scope.of(data, encoder, x), Schedule.of(data))


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """With `history` "auto", the policy also sees as much of the earlier rows as held-out patients show to help.

    `require` is a SQL condition on the row and the action that all of the policy's advice must meet.
    """

    method: ClassVar[str]
    # A learner that never looks at outcomes has no use for what foretells them.
    sees_outcomes: ClassVar[bool] = True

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
        from titra.learn.policies.lowering import suited_to

        return suited_to(self.require, data)

    def requirement(self, data: Trajectories, encoder: Encoder) -> Requirement | None:
        if self.require is None:
            return None
        from titra.learn.policies.lowering import requirement_of

        return requirement_of(self.require, data, encoder)

    @abstractmethod
    def learn(self, task: Task) -> Rule: ...

    def guarded(self, task: Task, rule: Rule) -> Rule:
        """The learned `rule`, with whatever keeps it near the clinicians."""
        return rule

    def fit(self, data: Trajectories, *, jobs: int | None = None, progress: bool = True) -> Policy:
        """Learn a policy from every row of a table.

        Parameters
        ----------
        data : Trajectories
            From `read`.
        jobs : int, optional
            Threads. The default is every core, and their number never changes the result.
        progress : bool
            Whether to draw progress bars in a terminal or a notebook.

        Returns
        -------
        Policy
            It comes with no estimate of its value. Use `evaluate` on other patients, or `run_study`.
        """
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
        self._rows = self._features(with_restrictions(x, data.allowed, _restricted(data)))
        self._origin, self._remembering = Origin.of(data, encoder, x), dict[float, Features]()

    def _features(self, x: Floats, *, previous: bool = False, memory: Memory | None = None) -> Features:
        """The rows `x`, then the previous action, then what the `memory` recalls."""
        data, parts = self._data, list[Array]([x])
        if previous:
            parts.append(one_hot(data.previous_action, len(data.actions)))
        if memory:
            parts.append(memory.recall(x[:, : self._origin.encoder.width], data.previous_action, data.step))
        x = np.hstack(parts, dtype=np.float32) if previous else x
        return Features(data, Sample.of(x, data.action, len(data.actions)), previous, memory)

    @property
    def _x(self) -> Floats:
        rows = self._rows.sample
        return rows.states if rows.one_to_one else rows.states[rows.state]

    @cached_property
    def _habitual(self) -> Features:
        return self._features(self._x, previous=True) if previous_action_matters(self._data, self._x) else self._rows

    def _with_memory(self, discount: float) -> Features:
        encoded = self._x[:, : self._origin.encoder.width]
        if not (summaries := helpful_summaries(self._habitual, encoded, discount)):
            return self._habitual
        fixed = self._features(self._x, previous=True, memory=Memory(summaries))
        if len(self._data) < _ROWS_TO_LEARN_A_SUMMARY:
            return fixed
        from titra.learn.networks.recurrent import helpful_network

        network = helpful_network(self._task(fixed, discount, 0), encoded)
        return self._features(self._x, previous=True, memory=Memory(summaries, network)) if network else fixed

    def features(self, learner: Learner) -> Features:
        if learner.history == "none":
            return self._rows
        if not learner.sees_outcomes:
            return self._habitual
        if (discount := self._data.discount(learner.discount)) not in self._remembering:
            self._remembering[discount] = self._with_memory(discount)
        return self._remembering[discount]

    def _task(self, features: Features, discount: float, seed: int, required: Requirement | None = None) -> Task:
        rng, made = (
            np.random.default_rng(seed),
            self._made.setdefault((seed, discount, features, required and required.text), {}),
        )
        return Task(features, discount, self._data.folds(FOLDS, rng), rng, seed, made, required)

    def task(self, learner: Learner) -> Task:
        requirement = learner.requirement(self._data, self._origin.encoder)
        return self._task(self.features(learner), self._data.discount(learner.discount), learner.seed, requirement)

    def policy(self, learner: Learner, rule: Rule | None = None) -> Policy:
        """The learner's policy. It is learned here, unless its `rule` is given."""
        task = self.task(learner)
        rule = learner.guarded(task, rule or learner.learn(task))
        if task.features.memory and isinstance(rule, Deferring) and rule.proposer is None:
            # A policy that never decides has nothing to remember.
            task = self._task(self._habitual, task.discount, task.seed, task.requirement)
            rule = Deferring(task.behaviour(None))
        policy = learner.policy(self._data, self._origin, rule)
        return replace(policy, needs_previous=task.features.needs_previous, memory=task.features.memory)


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
    trees: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trees is not None:
            require_whole("trees", self.trees, 1, 10_000)


@dataclass(frozen=True, kw_only=True)
class Cloning(ForestLearner):
    """Behaviour cloning: learn a policy that takes each action as often as clinicians did in such a state.

    Parameters
    ----------
    discount, seed, history, require, trees
        As for `FittedQ`. Of an episode's earlier rows, a clone uses the previous action at most.

    Examples
    --------
    >>> import titra
    >>> titra.Cloning(trees=5).fit(titra.read(titra.synthetic.Dosing().log(100, seed=0)))
    <Policy: cloning, 3 actions, 6 state columns>
    """

    method: ClassVar[str] = "cloning"
    sees_outcomes: ClassVar[bool] = False

    def learn(self, task: Task) -> BehaviourModel:
        return task.behaviour(self.trees)


@dataclass(frozen=True, kw_only=True)
class Deferral(ForestLearner):
    """A policy that leaves every decision to the clinician. Unlike a clone, it is worth just what usual care is."""

    method: ClassVar[str] = "defer"
    sees_outcomes: ClassVar[bool] = False

    def learn(self, task: Task) -> Deferring:
        return Deferring(task.behaviour(self.trees))
