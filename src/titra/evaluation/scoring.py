"""The models of one evaluation, and each estimate that they give."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.actions import one_hot
from titra.data.encoding import Encoder
from titra.data.trajectories import Trajectories
from titra.evaluation.estimators import doubly_robust, fitted_q_evaluation, per_decision
from titra.evaluation.fitted import Model, Solution
from titra.evaluation.hidden import Persistence
from titra.evaluation.importance import Weights
from titra.evaluation.intervals import Bootstrap, Estimate, Interval
from titra.evaluation.support import FEWEST_PATIENTS, Support
from titra.evaluation.target import Target
from titra.learn.behaviour import Calibration
from titra.learn.bellman import sums_ahead
from titra.learn.held_out import FOLDS
from titra.learn.neighbours import Sample
from titra.learn.policy import with_restrictions
from titra.parallel import parallel_map
from titra.progress import stage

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


def _treatment_scores(sample: Sample, folds: Integers) -> Floats:
    """The main directions in which a linear model sees the actions' probabilities change."""
    scores = sample.linear_scores(one_hot(sample.action, sample.actions).astype(float), folds)
    scores -= scores.mean(axis=0)
    return scores @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, : min(sample.actions - 1, 3)]


class Scorer:
    def __init__(self, data: Trajectories, target: Target, discount: float, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.data, self.target, self.discount = data, target, discount
        # Every state column counts here, also those that the policy ignores: any of them may confound.
        x = Encoder.fit(data).encode_all(data)
        x = with_restrictions(x, target.allowed, np.flatnonzero(~target.allowed.all(axis=0)).tolist())
        if held := bool(target.since_decision.any()):
            x = np.column_stack([x, target.since_decision.astype(np.float32)])
        sample, folds = Sample.of(x, data.action, len(target.actions)), data.folds(FOLDS, rng)
        with stage("Modelling usual care in the evaluation patients"):
            sample = sample.with_features(_treatment_scores(sample, folds))
            self.behaviour = Calibration.fit(sample, target.allowed, folds, rng).held_out(target.allowed)
        with stage("Fitted Q evaluation"):
            self.model = Model.fit(data, sample, target.probabilities, discount, folds, rng)
            self.solution = Solution(self.model, target.probabilities)
            as_logged = Solution(self.model, one_hot(data.action, sample.actions))
            self.observed = per_decision(as_logged, Weights.of(data, np.ones(len(data)), discount))
            self.persistence = Persistence.of(data, self.behaviour)
            self.hidden_drivers = data.propensity is None and self.persistence.found
            self._later: Floats | None = None
            if self.hidden_drivers:
                self._later = sums_ahead(data, as_logged.residuals, discount) - as_logged.residuals
            self.fitted, self.support = fitted_q_evaluation(self.solution, self.behaviour, self._later, held=held)
            self.cloned = self._fitted(self.model, self.behaviour, self.behaviour)
        logged = np.arange(len(data)), data.action
        chances = self.behaviour[logged] if data.propensity is None else data.propensity
        self.ratios = target.probabilities[logged] / chances
        self.weights = Weights.of(data, self.ratios, discount)
        self._bootstrap, self._bounds = Bootstrap(data.patients, rng), data.return_bounds(discount)

    def _fitted(self, model: Model, policy: Floats, behaviour: Floats) -> tuple[Estimate, Support]:
        return fitted_q_evaluation(Solution(model, policy, _ROUNDING), behaviour, self._later)

    @cached_property
    def usual_care(self) -> Interval:
        return self._bootstrap.interval(self.observed, self._bounds)

    @cached_property
    def model_error(self) -> float:
        """How far, beyond chance, the fitted value of usual care misses its observed value."""
        miss = self.cloned[0] - self.observed
        return max(miss.value**2 - miss.standard_error**2, 0) ** 0.5 if self.cloned[1].settled else 0.0

    def _score(self, estimate: Estimate, allowance: float = 0.0) -> Score:
        allowance += estimate.allowance + _ROUNDING * np.abs(self.solution.values).mean()
        estimate = replace(estimate, value=float(np.clip(estimate.value, *self._bounds)), allowance=allowance)
        observed = replace(self.observed, value=self.usual_care.estimate)
        span = self._bounds[1] - self._bounds[0]
        gain = self._bootstrap.interval(estimate - observed, (-span, span))
        return Score(self._bootstrap.interval(estimate, self._bounds), gain)

    def _score_fitted(self, estimate: Estimate, support: Support) -> Score:
        return Score(None, None, support.objection) if support.objection else self._score(estimate, self.model_error)

    @cached_property
    def estimators(self) -> dict[str, Score]:
        scores = {FITTED: self._score_fitted(self.fitted, self.support)}
        effective = self.weights.effective_patients
        for name, estimator in {DOUBLY_ROBUST: doubly_robust, PER_DECISION: per_decision}.items():
            if effective == 0:
                scores[name] = Score(None, None, "No episode follows the policy to its end, so every weight is zero.")
            elif effective < FEWEST_PATIENTS / 2:
                scores[name] = Score(None, None, f"The effective sample size is only {effective:.1f}.")
            elif not (self.support.settled or (name == PER_DECISION and self.data.ended.all())):
                scores[name] = Score(None, None, "The fitted values that it needs did not settle.")
            else:
                scores[name] = self._score(estimator(self.solution, self.weights))
        return scores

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

    @cached_property
    def headline(self) -> str:
        """Known propensities make weighting exact, so it leads where enough patients carry the weight."""
        if self.data.propensity is None or self.data.patients < FEWEST_PATIENTS:
            return FITTED
        if np.allclose(self.ratios, 1, rtol=0, atol=1e-6):
            return PER_DECISION
        enough = self.weights.effective_patients >= max(50, self.data.patients / 20)
        # Weights say nothing about an action that the trial never offered.
        return DOUBLY_ROBUST if enough and not self.support.objection else FITTED

    def baselines(self) -> dict[str, Score]:
        """Cloning, random actions and each constant action, by fitted Q evaluation."""
        allowed = self.target.allowed[:, : len(self.data.actions)]

        def score(action: int | None) -> Score:
            if action is None:
                uniform = np.pad(allowed, ((0, 0), (0, len(self.target.actions) - allowed.shape[1])))
                model, policy, behaviour = (
                    self.model,
                    uniform / uniform.sum(axis=1, keepdims=True),
                    self.behaviour,
                )
            else:
                # Where the action is impossible, clinicians' other actions stand in.
                model = self.model.one_against_rest(action)
                policy, behaviour = (
                    np.column_stack([1.0 - chance, chance]).astype(float)
                    for chance in (allowed[:, action], self.behaviour[:, action])
                )
            result = self._score_fitted(*self._fitted(model, policy, behaviour))
            advance()
            return result

        names = {"Random": None} | {f"Always {label}": code for code, label in enumerate(self.data.actions)}
        with stage("Scoring the baselines", len(names)) as advance:
            scores = parallel_map(score, names.values())
        return {"Cloning": self._score_fitted(*self.cloned)} | dict(zip(names, scores, strict=True))
