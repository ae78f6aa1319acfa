"""Many learners on one table. Networks that can share a compiled loop are trained side by side."""

from collections import defaultdict
from collections.abc import Sequence

from titra.data.trajectories import Trajectories
from titra.errors import SettingError
from titra.learn.learner import Learner, Prepared
from titra.learn.networks.network_learner import NetworkLearner, prepare
from titra.learn.policies.policy import Policy
from titra.learn.rules.shelf import Rule
from titra.parallel import workers
from titra.progress import show_progress


def _loop(learner: NetworkLearner) -> object:
    """Equal for learners that differ in nothing but the seed and the restraint."""
    rest = {name: value for name, value in vars(learner).items() if name not in ("seed", learner.restraint)}
    return learner.descent(), repr(rest)


def fit_many(
    learners: Sequence[Learner], data: Trajectories, *, jobs: int | None = None, progress: bool = True
) -> list[Policy]:
    """Fit several learners to one table, sharing the work that they have in common.

    Network learners that differ only in `seed`, `supervision`, `conservatism` or `threshold` are trained at once, as
    one wider computation. The results are those of separate fits, but for rounding. Other learners are fitted in turn.

    Parameters
    ----------
    learners : sequence of learners
        Such as ``[titra.ConservativeQ(seed=seed) for seed in range(5)]``.
    data, jobs, progress
        As for `FittedQ.fit`.

    Returns
    -------
    list of Policy
        One for each learner, in order.
    """
    if not isinstance(learners, Sequence) or not all(isinstance(it, Learner) for it in learners):
        raise SettingError("fit_many takes a list of learners, such as [titra.ConservativeQ(seed=1)], then the data.")
    for learner in {it.require: it for it in learners}.values():
        data = learner.suited(data)
    prepared, rules = Prepared(data), dict[int, Rule]()
    groups: dict[object, dict[int, NetworkLearner]] = defaultdict(dict)
    for at, learner in enumerate(learners):
        if isinstance(learner, NetworkLearner):
            groups[_loop(learner)][at] = learner
    with workers(jobs), show_progress(progress):
        for group in groups.values():
            first = next(iter(group.values()))
            scaler, replay = prepare(prepared.task(first))
            (trained,) = first.train(replay, [member.run for member in group.values()])
            rules |= {at: group[at].rule(scaler, networks) for at, networks in zip(group, trained, strict=True)}
        return [prepared.policy(learner, rules.get(at)) for at, learner in enumerate(learners)]
