"""Scoring a policy on patients that it never saw, with all that a careful reader asks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from titra.data.trajectories import Trajectories, require_trajectories
from titra.errors import require_whole
from titra.evaluation import diagnostics
from titra.evaluation.baselines import Baseline, baselines
from titra.evaluation.intervals import Interval
from titra.evaluation.scoring import FITTED, Score, Scorer, Verdict, verdict
from titra.evaluation.sensitivity import Sensitivity, sensitivity
from titra.evaluation.short_rule import short_rule
from titra.evaluation.subgroups import Group, subgroup_scores
from titra.evaluation.target import Target
from titra.learn.policy import Policy
from titra.progress import stage

__all__ = ["Evaluation", "Verdict", "full_evaluation", "scorer_for", "verdict"]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Expected discounted returns from an episode's start. `gain` is the paired difference from usual care.

    With the verdict `unsupported`, `value` and `gain` are None and `reason` says why. `checks` are the estimators'
    scores of a clone of usual care, whose gains should be zero.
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
    subgroups: list[dict[str, Any]]
    short_rule: dict[str, Any]
    effective_sample_size: float
    diagnostics: dict[str, Any]


def scorer_for(policy: Any, data: Trajectories, discount: float | None, seed: int) -> Scorer:
    """`policy` is a Policy, or a table of probabilities."""
    require_trajectories(data)
    require_whole("seed", seed, 0)
    if isinstance(policy, Policy):
        discount = data.discount(policy.discount if discount is None else discount)
        return Scorer.of(data, Target.of_policy(policy, data), discount, seed)
    return Scorer.of(data, Target.of_table(policy, data), data.discount(discount), seed)


def full_evaluation(scorer: Scorer, policy: Policy | None, groups: Sequence[Group], seed: int) -> Evaluation:
    data, ground = scorer.data, scorer.ground
    # In this order, no other policy's solution is in memory while the baselines are solved.
    checks, cloning = scorer.clone.estimators, scorer.clone.gain(FITTED)
    del scorer.clone
    rivals = baselines(scorer, cloning)
    value, gain, reason = scorer.result
    with stage("Describing the policy"):
        rule = short_rule(scorer, policy, seed)
        described = {
            "patients": data.patients,
            "episodes": data.episodes,
            "fitted_effective_patients": scorer.fitted.support.effective_patients,
            "model_error": scorer.model_error,
            "instability": scorer.instability,
            "estimators_disagree": scorer.disputed,
            "hidden_drivers": ground.hidden_drivers,
            "hidden_prognosis": ground.hidden_prognosis,
            "delayed_effects": scorer.fitted.delayed,
            "action_persistence": ground.persistence.ratio,
            "actions_unknown_to_policy": [str(label) for label in scorer.target.unknown],
            "actions_never_logged": [str(label) for label in scorer.target.actions[len(data.actions) :]],
            "follows_usual_care": bool(policy and policy.follows_usual_care),
            "differences": diagnostics.differences(scorer),
            "overlap": diagnostics.overlap(scorer),
            "drivers": policy and diagnostics.drivers(policy, data, seed),
        }
    return Evaluation(
        verdict=verdict(gain),
        reason=reason,
        value=value,
        usual_care=scorer.usual_care,
        gain=gain,
        discount=ground.discount,
        estimator=scorer.headline,
        estimators=scorer.estimators,
        checks=checks,
        baselines=rivals,
        sensitivity=sensitivity(scorer),
        subgroups=subgroup_scores(scorer, groups, seed),
        short_rule=rule,
        effective_sample_size=scorer.weights.effective_patients,
        diagnostics=described,
    )
