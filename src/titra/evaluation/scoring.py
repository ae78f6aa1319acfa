"""Each estimate of one policy, and the rule that says which of them leads."""

from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.data.trajectories import Trajectories
from titra.evaluation.estimators import Fitted, doubly_robust, fitted_q_evaluation, per_decision
from titra.evaluation.fitted import Choices, Model, Solution
from titra.evaluation.ground import Ground
from titra.evaluation.importance import Weights
from titra.evaluation.intervals import Estimate, Interval
from titra.evaluation.modelling import Modeller
from titra.evaluation.support import FEWEST_PATIENTS, objection_at_start
from titra.evaluation.target import Target
from titra.progress import stage

Verdict = Literal["better", "worse", "unclear", "unsupported"]

FITTED = "Fitted Q evaluation"
DOUBLY_ROBUST = "Weighted doubly robust"
PER_DECISION = "Weighted per-decision importance sampling"

# Relative error left by the sweeps. A gain this small is no gain.
_ROUNDING = 1e-5


class Score(NamedTuple):
    """A value and its gain over usual care, or the reason why there is none."""

    value: Interval | None
    gain: Interval | None
    reason: str | None = None


def verdict(gain: Interval | None) -> Verdict:
    if gain is None:
        return "unsupported"
    return "better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear"


class Scorer:
    """`model_error` widens the fitted estimate. It is how far that model misses usual care's observed value."""

    def __init__(self, ground: Ground, model: Model, target: Target, model_error: float = 0.0) -> None:
        self.ground, self.model, self.target, self.model_error = ground, model, target, model_error
        self.data, self.usual_care = ground.data, ground.usual_care
        self.choices = Choices.of(model.near.sample, target.probabilities)

    @classmethod
    def of(cls, data: Trajectories, target: Target, discount: float, seed: int) -> "Scorer":
        """With a model made for this policy, and checked on usual care."""
        modeller = Modeller(data, target.allowed, discount, seed, target.since_decision, target.part)
        with stage("Fitted Q evaluation"):
            scorer = cls(modeller.ground, modeller.model_for(target.probabilities), target)
            del modeller
            clone = scorer.clone.fitted
        miss = clone.estimate - scorer.ground.observed
        if clone.support.settled:
            scorer.model_error = max(miss.value**2 - miss.standard_error**2, 0) ** 0.5
        return scorer

    def beside(self, target: Target) -> "Scorer":
        """Another policy, on the same patients and the same model."""
        return Scorer(self.ground, self.model, target, self.model_error)

    @cached_property
    def clone(self) -> "Scorer":
        """A policy that should be worth what usual care was, which every estimator ought to find.

        Its scores are without the widening for the fitted one's miss.
        """
        return Scorer(self.ground, self.model, self.target.steady(self.ground.clone))

    @cached_property
    def solution(self) -> Solution:
        return Solution(self.model, self.choices, _ROUNDING / 10)

    @cached_property
    def fitted(self) -> Fitted:
        ground, held = self.ground, bool(self.target.since_decision.any())
        return fitted_q_evaluation(self.solution, ground.behaviour, ground.beyond, held=held)

    @cached_property
    def objection(self) -> str | None:
        """Why fitted values cannot say what the policy would do, if so."""
        return objection_at_start(self.model, self.choices, self.ground.behaviour) or self.fitted.support.objection

    @cached_property
    def _ratios(self) -> Floats:
        data = self.data
        chances = self.ground.behaviour[np.arange(len(data)), data.action]
        return self.choices.of_actions(data.action) / (chances if data.propensity is None else data.propensity)

    @cached_property
    def weights(self) -> Weights:
        return Weights.of(self.data, self._ratios, self.ground.discount)

    @cached_property
    def headline(self) -> str:
        """Known propensities make weighting exact, so it leads where enough patients carry the weight."""
        if self.data.propensity is None or self.data.patients < FEWEST_PATIENTS:
            return FITTED
        if np.allclose(self._ratios, 1, rtol=0, atol=1e-6):
            return PER_DECISION
        enough = self.weights.effective_patients >= max(50, self.data.patients / 20)
        # Weights say nothing about an action that the trial never offered.
        return DOUBLY_ROBUST if enough and not self.objection else FITTED

    @cached_property
    def instability(self) -> float:
        """The share of the gain's variance that comes again, because the folds also shaped each other's policies."""
        if not self.target.spread:
            return 0.0
        departure = np.sum((self.choices.probabilities - self.ground.behaviour[self.choices.row]) ** 2, axis=1)
        # Only the part of a choice that is linear in the noise counts. For a choice made by a threshold that is
        # at most 2 / pi of its variance, and about half of what the jackknife finds.
        return min(2 / np.pi, self.target.spread / 2 / (float(departure[self.choices.point].mean()) or 1))

    def gain(self, estimator: str) -> Estimate | str:
        """The difference from usual care, or the reason why this estimator has none."""
        if estimator == FITTED:
            if self.objection:
                return self.objection
            value, allowance = self.fitted.estimate, self.model_error
        elif (effective := self.weights.effective_patients) == 0:
            return "No episode follows the policy to its end, so every weight is zero."
        elif effective < FEWEST_PATIENTS / 2:
            return f"The effective sample size is only {effective:.1f}."
        elif not (self.fitted.support.settled or (estimator == PER_DECISION and self.data.ended.all())):
            return "The fitted values that it needs did not settle."
        else:
            weighted = doubly_robust if estimator == DOUBLY_ROBUST else per_decision
            value, allowance = weighted(self.solution, self.weights), 0.0
            if estimator == PER_DECISION and value.standard_error < self.ground.observed.standard_error / 100:
                return "The episodes that carry the weight all had the same return, so its error cannot be told."
        gain = self.less_usual_care(value, allowance)
        return replace(gain, influence=gain.influence * (1 + self.instability) ** 0.5)

    def partial_gain(self) -> Estimate | None:
        """The leading estimator's gain, to be pooled with other patients', so that here a few will do."""
        if not isinstance(gain := self.gain(self.headline), str):
            return gain
        if objection_at_start(self.model, self.choices, self.ground.behaviour) or self.fitted.support.flaw:
            return None
        return self.less_usual_care(self.fitted.estimate, self.model_error)

    def less_usual_care(self, value: Estimate, allowance: float) -> Estimate:
        gain, bounded = value - self.ground.observed, float(np.clip(value.value, *self.ground.bounds))
        allowance += gain.allowance + _ROUNDING * (np.abs(self.model.baseline).mean() + abs(gain.value))
        return Estimate(bounded - self.usual_care.estimate, gain.influence, float(allowance))

    def score(self, gain: Estimate | str) -> Score:
        if isinstance(gain, str):
            return Score(None, None, gain)
        ground, (least, most) = self.ground, self.ground.bounds
        value = Estimate(self.usual_care.estimate, ground.observed.influence, -ground.observed.allowance) + gain
        return Score(
            ground.bootstrap.interval(value, (least, most)),
            ground.bootstrap.interval(gain, (least - most, most - least)),
        )

    @cached_property
    def estimators(self) -> dict[str, Score]:
        return {name: self.score(self.gain(name)) for name in (FITTED, DOUBLY_ROBUST, PER_DECISION)}

    @property
    def disputed(self) -> bool:
        """Whether two estimators that rest on different assumptions exclude each other."""
        fitted, weighted = self.estimators[FITTED].gain, self.estimators[DOUBLY_ROBUST].gain
        return bool(fitted and weighted and (fitted.low > weighted.high or fitted.high < weighted.low))

    @property
    def result(self) -> Score:
        """The leading estimator's score. If fitted values lead and are disputed, its intervals span both."""
        lead, other = self.estimators[self.headline], self.estimators[DOUBLY_ROBUST]
        if self.headline != FITTED or not self.disputed:
            return lead
        value, gain = (
            Interval(one.estimate, min(one.low, two.low), max(one.high, two.high)) if one and two else None
            for one, two in ((lead.value, other.value), (lead.gain, other.gain))
        )
        return Score(value, gain)
