"""From a table to a policy and an honest estimate of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from titra.arrays import MANY_ROWS, Integers
from titra.cluster import Scheduler, on_cluster
from titra.data.reading import understood
from titra.data.trajectories import Trajectories
from titra.errors import SettingError, TableError, require_whole
from titra.evaluation.evaluate import as_risks, full_evaluation
from titra.evaluation.method import Method
from titra.evaluation.nuisance.users import Models
from titra.evaluation.scoring import Scorer, UsualCare, verdict
from titra.evaluation.subgroups import groups_of
from titra.evaluation.target import Target
from titra.learn.learner import Deferral, Learner
from titra.learn.policies.policy import Policy
from titra.parallel import workers
from titra.progress import show_progress
from titra.report.wording import outcome_of
from titra.studies.cache import resumable
from titra.studies.candidates import default_candidates, names, with_fallback
from titra.studies.choice import Choice, nested_choice
from titra.studies.fits import Job, fit_all
from titra.studies.result import Result, context_of

_MOST_FOLDS = 10


def run_study(
    data: Trajectories,
    *,
    candidates: Sequence[Learner] | None = None,
    folds: int = 3,
    test_share: float | None = None,
    subgroups: str | Sequence[str] = (),
    discount: float | None = None,
    history: str | None = None,
    require: str | None = None,
    assume: str | None = None,
    models: Models | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = True,
) -> Result:
    """Choose a learner, learn a policy, and estimate its value on patients that it never saw.

    Each fold of patients evaluates a policy that was chosen and learned on the other folds. The value estimates the
    mean of those policies. The one that is returned is then chosen and learned on everyone.

    Parameters
    ----------
    data : Trajectories
        From `read` or `build`.
    candidates : sequence of learners, optional
        The learners to choose among, with the preferred one first. They all use the study's discount and seed. The
        default is fitted Q iteration at two levels of caution, always deferring, BCQ and the actor-critic.
    folds : int
        The number of folds, from 3 to 10.
    test_share : float, optional
        Hold out this share of the patients instead. The returned policy is then the very one that was evaluated.
    subgroups : str or sequence of str
        As for `evaluate`.
    discount : float, optional
        The weight of the next row's rewards. The default is the table's.
    history : {"auto", "none"}, optional
        With "none", no policy goes by an episode's earlier rows. The estimate adjusts for them either way.
    require : str, optional
        A SQL condition on the row and the `action`, which all advice must meet.
    assume, models, seed, jobs, progress
        As for `evaluate`.
    scheduler : str or distributed.Client, optional
        A Dask cluster to run the fits on. By default they run on this machine.

    Returns
    -------
    Result

    Examples
    --------
    >>> import titra
    >>> data = titra.read(titra.synthetic.Dosing().log(150, seed=0))
    >>> result = titra.run_study(data, candidates=[titra.FittedQ(trees=5, iterations=5)])
    >>> result.policy.method, len(result.fold_policies)
    ('fqi', 3)
    """
    data = understood(data)
    require_whole("folds", folds, 3, _MOST_FOLDS)
    method = Method(assume, models or Models(), seed)
    if data.patients < 2:
        raise TableError(f"{data.source} holds one patient, and a study needs at least two.")
    candidates = default_candidates(require=require) if candidates is None else candidates
    learners = alike(candidates, data, discount, seed, history, require)
    data = learners[0].suited(data)
    train, test = (data, data) if test_share is None else data.split(test_share, seed)
    groups = groups_of(test, subgroups)
    with workers(jobs), show_progress(progress), on_cluster(scheduler), resumable():
        policy, fold_policies, scorer, choice = learn_and_score(train, test, learners, folds, method)
        evaluation = full_evaluation(scorer, policy, groups)
    ranking: list[dict[str, Any]] = [
        {
            "method": learners[index].method,
            "name": names(learners)[index],
            "validation_gain": gain,
            "chosen": index == choice.of_all,
            "chosen_in_folds": choice.of_folds.count(index),
        }
        for index, gain in choice.gains.items()
    ]
    ranking.sort(key=lambda it: -it["validation_gain"].estimate if it["validation_gain"] else np.inf)
    study = {
        "training_patients": train.patients,
        "test_share": test_share,
        "folds": len(fold_policies),
        "folds_following_usual_care": sum(it.follows_usual_care for it in fold_policies),
        "candidates": ranking,
    }
    context = (
        context_of(data, policy, seed)
        | {"outcome": outcome_of(data, evaluation.discount)}
        | {"study": as_risks(study) if data.events else study}
    )
    return Result(**vars(evaluation), policy=policy, fold_policies=tuple(fold_policies), context=context)


class Learned(NamedTuple):
    policy: Policy
    fold_policies: list[Policy]
    scorer: Scorer
    choice: Choice


def learn_and_score(
    train: Trajectories, test: Trajectories, learners: list[Learner], folds: int, method: Method
) -> Learned:
    """A study up to its verdict. It is cross-fitted if `test` is `train`."""
    discount, seed = train.discount(learners[0].discount), method.seed
    fold, required = _folds_of(train, folds, discount, seed), learners[0].require
    deferral = Deferral(discount=discount, seed=seed, history=learners[0].history, require=required)
    fallback, idle = learners.index(deferral) if deferral in learners else -1, Target.deferring(test, test.actions)

    def deferring() -> Policy:
        return fit_all(train, [Job(fold >= 0, (deferral,))], "Modelling usual care")[0][0]

    def without_estimate(usual: UsualCare, idle: Target) -> Learned:
        """With hidden drivers, what learners take for the effects of treatment may be those of what guided it."""
        policy, choice = deferring(), Choice([], fallback, dict.fromkeys(range(len(learners))))
        return Learned(policy, [policy] * (fold.max() + 1) * (test is train), Scorer(usual, idle), choice)

    # A very large table has no memory to spare for these models while it is learned from.
    usual = UsualCare.of(test, idle, discount, method) if len(test) <= MANY_ROWS else None
    if usual and usual.hidden_drivers:
        return without_estimate(usual, idle)
    choice = nested_choice(train, learners, fold, method)
    choice = choice if test is train else choice._replace(of_folds=[])
    fits = [Job(fold >= 0, (learners[choice.of_all],))]
    fits += [Job(fold != own, (learners[chosen],)) for own, chosen in enumerate(choice.of_folds)]
    policy, *fold_policies = (policy for (policy,) in fit_all(train, fits, "Learning the policies"))
    target = Target.of_folds(fold_policies, test, fold) if fold_policies else Target.of_policy(policy, test)
    if not usual or target.since_decision.any() or target.actions != test.actions:
        usual = UsualCare.of(test, target, discount, method)
    elif usual.nuisance.covariates.lack(target):
        usual = UsualCare(usual.nuisance.recalling(target), method, usual.actions)
    if usual.hidden_drivers:
        return without_estimate(usual, Target.deferring(test, target.actions))
    scorer = Scorer(usual, target)
    # Under a requirement, deferring is no way back to usual care.
    retreats = fold_policies and not required and any(isinstance(it, Deferral) for it in learners)
    if retreats and verdict(scorer.result.gain) == "worse":
        policy, choice = deferring(), choice._replace(of_all=fallback)
    return Learned(policy, fold_policies, scorer, choice)


def _folds_of(data: Trajectories, count: int, discount: float, seed: int) -> Integers:
    """A fold for each episode. The patients who reach an outcome are dealt out evenly."""
    ended = np.bincount(data.patient, data.ended) > 0
    if discount == 1 and ended.sum() < min(count, data.patients):
        raise SettingError(
            f"{data.source}: a discount of 1 needs an episode that ends in each of the {count} folds, and only "
            f"{ended.sum()} patients have one. Choose a discount below 1, such as --discount 0.99."
        )
    order = np.lexsort([np.random.default_rng([seed, count]).random(data.patients), ended])
    return (np.argsort(order) % count)[data.patient]


def alike(
    candidates: Sequence[Learner],
    data: Trajectories,
    discount: float | None,
    seed: int,
    history: str | None = None,
    require: str | None = None,
) -> list[Learner]:
    """The candidates with the study's settings."""
    discounts = {it for it in (discount, *(learner.discount for learner in candidates)) if it is not None}
    if not candidates or len(discounts) > 1:
        raise SettingError("A study needs at least one candidate, and one discount for all of them.")
    discount = data.discount(discounts.pop() if discounts else None)
    if len(required := {require, *(it.require for it in candidates)} - {None}) > 1:
        raise SettingError("A study needs one requirement for all of its candidates. Join the conditions with AND.")
    shared: dict[str, Any] = {"discount": discount, "seed": seed, "require": next(iter(required), None)}
    return with_fallback([replace(it, **shared, history=history or it.history) for it in candidates])
