"""Many learners on one table. Networks that can share a compiled loop are trained side by side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from titra.data.trajectories import Trajectories
from titra.errors import SettingError
from titra.learn.learner import Learner, Task
from titra.learn.network_learner import NetworkLearner, prepare
from titra.learn.policy import Policy


@dataclass(frozen=True, kw_only=True)
class _SideBySide(Learner):
    """Stands in for its members in `fit`, so that the table is prepared once. It gives a list where they give one."""

    members: Sequence[NetworkLearner]

    def learn(self, task: Task) -> Any:
        scaler, replay = prepare(task)
        (trained,) = self.members[0].train(replay, [member.run for member in self.members])
        return [member.rule(scaler, networks) for member, networks in zip(self.members, trained, strict=True)]

    def policy(self, *parts: Any, **named: Any) -> Any:
        *common, rules = parts
        return [member.policy(*(*common, rule), **named) for member, rule in zip(self.members, rules, strict=True)]


def _loop(learner: NetworkLearner) -> object:
    """Equal for learners that differ in nothing but the seed and the restraint."""
    rest = {name: value for name, value in vars(learner).items() if name not in ("seed", learner.restraint)}
    return learner.descent(), repr(rest)


def fit_many(
    learners: Sequence[Learner], data: Trajectories, *, jobs: int | None = None, progress: bool = True
) -> list[Policy]:
    """Each learner's policy, in order.

    Network learners that differ only in `seed`, `supervision`, `conservatism` or `threshold` are trained at once, as
    one wider computation. Its arithmetic is that of separate fits, but for rounding. Other learners are fitted in turn.
    """
    if not isinstance(learners, Sequence) or not all(isinstance(it, Learner) for it in learners):
        raise SettingError("fit_many takes a list of learners, such as [titra.ConservativeQ(seed=1)], then the data.")
    policies: dict[int, Policy] = {}
    groups: dict[object, dict[int, NetworkLearner]] = defaultdict(dict)
    for at, learner in enumerate(learners):
        if isinstance(learner, NetworkLearner):
            groups[_loop(learner)][at] = learner
        else:
            policies[at] = learner.fit(data, jobs=jobs, progress=progress)
    for group in groups.values():
        members = list(group.values())
        fitted: Any = _SideBySide(members=members, discount=members[0].discount).fit(data, jobs=jobs, progress=progress)
        policies |= dict(zip(group, fitted, strict=True))
    return [policies[at] for at in range(len(learners))]
