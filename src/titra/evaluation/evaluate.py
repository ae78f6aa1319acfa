"""Scoring a policy on patients that it never saw, and the verdict."""

from dataclasses import dataclass
from typing import Any, Literal

from titra.data.trajectories import Trajectories, require_trajectories
from titra.errors import require_whole
from titra.evaluation import diagnostics
from titra.evaluation.intervals import Interval
from titra.evaluation.scoring import Score, Scorer
from titra.evaluation.target import Target
from titra.learn.policy import Policy
from titra.progress import stage

Verdict = Literal["better", "worse", "unclear", "unsupported"]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Expected discounted returns from an episode's start. `gain` is the paired difference from usual care.

    With the verdict `unsupported`, `value` and `gain` are None and `reason` says why.
    """

    verdict: Verdict
    reason: str | None
    value: Interval | None
    usual_care: Interval
    gain: Interval | None
    discount: float
    estimator: str
    estimators: dict[str, Score]
    baselines: dict[str, Score]
    effective_sample_size: float
    diagnostics: dict[str, Any]


def verdict(gain: Interval | None) -> Verdict:
    if gain is None:
        return "unsupported"
    return "better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear"


def scorer_for(policy: Any, data: Trajectories, discount: float | None, seed: int) -> Scorer:
    """`policy` is a Policy, or a table of probabilities."""
    require_trajectories(data)
    require_whole("seed", seed, 0)
    if isinstance(policy, Policy):
        discount = data.discount(policy.discount if discount is None else discount)
        return Scorer.of(data, Target.of_policy(policy, data), discount, seed)
    return Scorer.of(data, Target.of_table(policy, data), data.discount(discount), seed)


def full_evaluation(policy: Any, data: Trajectories, discount: float | None, seed: int) -> Evaluation:
    scorer = scorer_for(policy, data, discount, seed)
    baselines = scorer.baselines()
    with stage("Describing the policy"):
        value, gain, reason = scorer.result
        described = {
            "patients": data.patients,
            "episodes": data.episodes,
            "fitted_effective_patients": scorer.support.effective_patients,
            "model_error": scorer.model_error,
            "estimators_disagree": scorer.disputed,
            "hidden_drivers": scorer.hidden_drivers,
            "action_persistence": scorer.persistence.ratio,
            "actions_unknown_to_policy": [str(label) for label in scorer.target.unknown],
            "actions_never_logged": [str(label) for label in scorer.target.actions[len(data.actions) :]],
            "follows_usual_care": isinstance(policy, Policy) and policy.follows_usual_care,
            "differences": diagnostics.differences(scorer),
            "overlap": diagnostics.overlap(scorer),
            "drivers": diagnostics.drivers(policy, data, seed) if isinstance(policy, Policy) else None,
        }
    return Evaluation(
        verdict=verdict(gain),
        reason=reason,
        value=value,
        usual_care=scorer.usual_care,
        gain=gain,
        discount=scorer.discount,
        estimator=scorer.headline,
        estimators=scorer.estimators,
        baselines=baselines,
        effective_sample_size=scorer.weights.effective_patients,
        diagnostics=described,
    )
