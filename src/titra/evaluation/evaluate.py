"""Scoring a policy on patients that it never saw, with all that a careful reader asks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from titra.data.chances import read_chances
from titra.data.trajectories import Trajectories, require_trajectories
from titra.errors import SeenPatientsError, SettingError
from titra.evaluation.baselines import Baseline, baselines
from titra.evaluation.diagnostics import Diagnostics, diagnose
from titra.evaluation.further import Curve, Further, Outcome, as_risks
from titra.evaluation.intervals import Interval
from titra.evaluation.method import Method
from titra.evaluation.scoring import Score, Scorer, Verdict, verdict
from titra.evaluation.sensitivity import Sensitivity, sensitivity
from titra.evaluation.short_rule import ShortRule, short_rule
from titra.evaluation.subgroups import Group, Subgroup, subgroup_scores
from titra.evaluation.target import Target
from titra.learn.policies.asking import checked_steps
from titra.learn.policies.policy import Policy
from titra.progress import stage

__all__ = [
    "Evaluation",
    "Verdict",
    "as_learned",
    "as_risks",
    "full_evaluation",
    "require_applicable",
    "scorer_for",
    "verdict",
]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Expected discounted returns from an episode's start. `gain` is the paired difference from usual care.

    With the verdict `unsupported`, `value` and `gain` are None and `reason` says why. `checks` are the estimators'
    scores of a clone of usual care, whose gains should be zero. `outcomes` are the further ones, by column.

    With an event, values are its risks, so a gain below zero is `better`, and `curves` has the risks by earlier times.
    """

    verdict: Verdict
    reason: str | None
    value: Interval | None
    usual_care: Interval
    gain: Interval | None
    discount: float
    estimator: str
    estimators: dict[str, Score]
    checks: dict[str, Score]
    baselines: dict[str, Baseline]
    sensitivity: Sensitivity | None
    subgroups: list[Subgroup]
    short_rule: ShortRule
    effective_sample_size: float
    diagnostics: Diagnostics
    outcomes: dict[str, Outcome]
    curves: dict[str, Curve | None] | None


def scorer_for(policy: Any, data: Trajectories, discount: float | None, method: Method) -> Scorer:
    """`policy` is a Policy, or a table of probabilities."""
    require_trajectories(data)
    if isinstance(policy, Policy):
        discount = data.discount(policy.discount if discount is None else discount)
        return Scorer.of(data, Target.of_policy(policy, data), discount, method)
    return Scorer.of(data, Target.of_chances(read_chances(policy, data), data), data.discount(discount), method)


def as_learned(policy: Policy, data: Trajectories) -> Trajectories:
    """With its doses cut into the policy's levels."""
    if policy.regimen is None:
        return data
    if (regimen := data.regimen and data.regimen.cut_like(policy.regimen)) is None:
        doses = ",".join(it.name for it in policy.regimen.parts if it.edges is not None)
        options = f"--action {','.join(policy.regimen.names)}" + f" --doses {doses}" * bool(doses)
        raise SettingError(f"{data.source} was not read as the policy's table was. Pass {options}.")
    return data.recut(regimen)


def require_applicable(policy: Policy, data: Trajectories, allow_shift: str | Sequence[str] = ()) -> None:
    """Raise unless these are new patients, whose columns mean what the policy's did."""
    x = policy.encoder.encode_all(data)
    if seen := policy.seen.recognised(data, x):
        raise SeenPatientsError(
            f"{data.source}: the policy was learned from {seen:,} of these {data.episodes:,} episodes, so an "
            "estimate here would flatter it. Evaluate on other patients, or run a study, which holds some out."
        )
    checked_steps(policy, x, data.time, data.offsets, data.source, allow_shift, whole=True)


def full_evaluation(scorer: Scorer, policy: Policy | None, groups: Sequence[Group]) -> Evaluation:
    data, usual, method = scorer.data, scorer.usual, scorer.usual.method
    with stage("Estimating the policy's value"):
        value, gain, reason = scorer.result
        # Usual care's action values are a clone's too.
        clone = replace(scorer.beside(scorer.target.steady(scorer.nuisance.treatment)), solved=False)
        checks, cloning = clone.estimators, clone.leading_gain
        del clone
    rivals = baselines(scorer, cloning)
    with stage("Describing the policy"):
        rule, described = short_rule(scorer, policy, method.seed), diagnose(scorer, policy)
    with stage("Estimating the other outcomes"):
        further = Further(usual)
        outcomes = further.scores(scorer)
        curves = {"usual_care": further.curve(), "policy": further.curve(scorer)} if data.events else None
    scores: dict[str, Any] = {
        "value": value,
        "usual_care": usual.interval,
        "gain": gain,
        "estimators": scorer.estimators,
        "checks": checks,
        "baselines": rivals,
        "subgroups": subgroup_scores(scorer, groups),
        "short_rule": rule,
    }
    return Evaluation(
        verdict=verdict(gain),
        reason=reason,
        discount=scorer.nuisance.discount,
        estimator=scorer.leader,
        sensitivity=sensitivity(scorer),
        effective_sample_size=scorer.effective_patients(scorer.leader),
        diagnostics=described,
        outcomes=outcomes,
        curves=curves,
        **(as_risks(scores) if data.events else scores),
    )
