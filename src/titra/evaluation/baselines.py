"""Cloning, random actions and each constant action, and whether a policy beats them."""

from typing import NamedTuple

import numpy as np

from titra.evaluation.estimators import fitted_q_evaluation
from titra.evaluation.fitted import Choices, Solution
from titra.evaluation.intervals import Estimate, Interval
from titra.evaluation.scoring import FITTED, Scorer
from titra.evaluation.support import objection_at_start
from titra.parallel import parallel_map, side_by_side
from titra.progress import stage

_TOLERANCE = 1e-4


class Baseline(NamedTuple):
    """Its score by fitted Q evaluation, and the policy's paired `lead` over it."""

    value: Interval | None
    gain: Interval | None
    reason: str | None
    lead: Interval | None


def baselines(scorer: Scorer, cloning: Estimate | str) -> dict[str, Baseline]:
    """`cloning` is the gain of the scorer's clone."""
    ground = scorer.ground
    logged = ground.allowed & (np.arange(ground.allowed.shape[1]) < len(scorer.data.actions))

    def constant(action: int) -> Estimate | str:
        # Where the action is impossible, clinicians' other actions stand in.
        model = scorer.model.one_against_rest(action)
        chances = logged[:, action].astype(float), ground.behaviour[:, action]
        policy, behaviour = (np.column_stack([1 - chance, chance]) for chance in chances)
        choices = Choices.of(model.near.sample, policy)
        if objection := objection_at_start(model, choices, behaviour):
            return objection
        solution = Solution(model, choices, _TOLERANCE)
        fitted = fitted_q_evaluation(solution, behaviour, ground.beyond)
        return fitted.support.objection or scorer.less_usual_care(fitted.estimate, scorer.model_error)

    def gain(name: str) -> Estimate | str:
        if name in codes:
            found = constant(codes[name])
        else:
            found = scorer.beside(scorer.target.steady(logged / logged.sum(axis=1, keepdims=True))).gain(FITTED)
        advance()
        return found

    codes = {f"Always {label}": code for code, label in enumerate(scorer.data.actions)}
    names = ["Random", *codes]
    with stage("Scoring the baselines", len(names)) as advance:
        gains = [cloning, *parallel_map(gain, names, side_by_side(scorer.data.working_memory // 3))]
    own = scorer.gain(scorer.headline)

    def lead(other: Estimate | str) -> Interval | None:
        return None if isinstance(own, str) or isinstance(other, str) else ground.bootstrap.interval(own - other)

    return {name: Baseline(*scorer.score(it), lead(it)) for name, it in zip(["Cloning", *names], gains, strict=True)}
