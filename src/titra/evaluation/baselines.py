"""Cloning, random actions and each constant action, and whether a policy beats them."""

from typing import NamedTuple

import numpy as np

from titra.evaluation.estimators import fitted_q_evaluation
from titra.evaluation.fitted import Choices, Solution
from titra.evaluation.intervals import Estimate, Interval
from titra.evaluation.scoring import FITTED, Scorer
from titra.evaluation.support import objection_at_start
from titra.parallel import parallel_map
from titra.progress import stage

_TOLERANCE = 1e-4


class Baseline(NamedTuple):
    """Its score by fitted Q evaluation, and the policy's paired `lead` over it."""

    value: Interval | None
    gain: Interval | None
    reason: str | None
    lead: Interval | None


def baselines(scorer: Scorer) -> dict[str, Baseline]:
    ground, own = scorer.ground, scorer.gain(scorer.headline)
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

    def score(name: str) -> Baseline:
        if name in codes:
            gain = constant(codes[name])
        elif name == "Cloning":
            gain = scorer.clone.gain(FITTED)
        else:
            gain = scorer.beside(scorer.target.steady(logged / logged.sum(axis=1, keepdims=True))).gain(FITTED)
        advance()
        lead = None if isinstance(own, str) or isinstance(gain, str) else ground.bootstrap.interval(own - gain)
        return Baseline(*scorer.score(gain), lead)

    codes = {f"Always {label}": code for code, label in enumerate(scorer.data.actions)}
    names = ["Cloning", "Random", *codes]
    with stage("Scoring the baselines", len(names)) as advance:
        return dict(zip(names, parallel_map(score, names), strict=True))
