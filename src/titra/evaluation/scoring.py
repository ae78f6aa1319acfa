"""A policy's gain over usual care by each estimator, its interval, and the verdict."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.data.disclosure import FEWEST_PATIENTS
from titra.data.names import Label
from titra.data.trajectories import Trajectories
from titra.evaluation import support
from titra.evaluation.application import Application
from titra.evaluation.catalogue import ESTIMATORS
from titra.evaluation.estimators import episode_mean, interaction_variance
from titra.evaluation.intervals import Estimate, Interval
from titra.evaluation.method import ADJUSTED, FITTED, Method
from titra.evaluation.nuisance.bundle import Nuisance
from titra.evaluation.nuisance.habits import Driver, confounding_variance, harmless
from titra.evaluation.nuisance.hidden import censoring_follows_treatment
from titra.evaluation.reversal import REVERSES
from titra.evaluation.target import Target

Verdict = Literal["better", "worse", "unclear", "unsupported"]

# Relative error left by the arithmetic. A gain this small is no gain.
_ROUNDING = 1e-6
_HISTORY_SHARE = 0.02
_CELLS_TO_SOLVE = 500_000
# Of the held-out log loss, in nats.
_FORETOLD = 0.005


class Score(NamedTuple):
    """One estimator's answer.

    Attributes
    ----------
    value, gain : Interval or None
        The policy's value, and its gain over usual care.
    reason : str or None
        Why there are none.
    """

    value: Interval | None
    gain: Interval | None
    reason: str | None = None


def verdict(gain: Interval | None) -> Verdict:
    if gain is None:
        return "unsupported"
    return "better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear"


@dataclass(frozen=True, eq=False)
class UsualCare:
    """What a table shows before any policy is named: its models, and the value of the care that was given."""

    nuisance: Nuisance
    method: Method
    actions: tuple[Label, ...]
    # Why no policy's effect on this outcome can be told, if so.
    unknowable: str | None = None

    @classmethod
    def of(
        cls, data: Trajectories, target: Target, discount: float, method: Method, *, checked: bool = True
    ) -> "UsualCare":
        nuisance = Nuisance(data, target, discount, method.models, method.seed, checked=checked)
        return cls(nuisance, method, target.actions)

    @cached_property
    def estimate(self) -> Estimate:
        """The mean observed return. With censoring, it is the estimate for a policy that always defers."""
        data = self.nuisance.data
        if data.ended.all():
            mean = self.bounded(episode_mean(data, self.nuisance.base * data.reward))
            # The rule of three, where every episode fares alike.
            return mean.with_unseen((1.5 / data.episodes) ** 2) if data.limits and not mean.influence.any() else mean
        return self.bounded(Application(self.nuisance, Target.deferring(data, self.actions)).value(ADJUSTED))

    def bounded(self, value: Estimate) -> Estimate:
        return replace(value, value=float(np.clip(value.value, *self.bounds)))

    @cached_property
    def bounds(self) -> tuple[float, float]:
        return self.nuisance.data.return_bounds(self.nuisance.discount)

    @property
    def gain_bounds(self) -> tuple[float, float]:
        return self.bounds[0] - self.bounds[1], self.bounds[1] - self.bounds[0]

    def plus(self, gain: Estimate) -> Estimate:
        """The value of a policy with this gain, whose unseen variance already holds usual care's."""
        return replace(self.estimate + gain, unseen=max(gain.unseen, self.estimate.unseen))

    @cached_property
    def interval(self) -> Interval:
        return self.estimate.interval(self.bounds)

    @cached_property
    def span(self) -> float:
        """Of the values that the table shows to be possible. Censored episodes do not show their whole range."""
        least, most = self.bounds
        complete = self.nuisance.data.ended.mean() > 0.5 or not np.isfinite(most - least)
        return min(float(np.ptp(self.nuisance.returns)) if complete else np.inf, most - least) + 10 * self.rounding

    @cached_property
    def rounding(self) -> float:
        return _ROUNDING * float(np.abs(self.nuisance.returns).max())

    @property
    def hidden_prognosis(self) -> bool:
        """Whether earlier rows foretell outcomes that the row does not, so that rows are not Markov."""
        return self.nuisance.history_share > _HISTORY_SHARE

    @cached_property
    def censored_by_treatment(self) -> bool:
        return censoring_follows_treatment(self.nuisance.data, self.nuisance.treatment)

    @property
    def treated_by_chance(self) -> bool:
        """Whether nothing in the history foretells treatment, as in a trial. Its mix is then nobody's usual care."""
        data = self.nuisance.data
        shares = (np.bincount(data.action) / len(data))[data.action]
        lead = np.log(self.nuisance.treatment[np.arange(len(data)), data.action] / shares)
        return bool(shares.min() < 1 and lead.mean() < _FORETOLD)

    @cached_property
    def habits(self) -> list[Driver]:
        """The unrecorded drivers of treatment, if all of them are shown to have next to no bearing on this outcome."""
        found, data = self.nuisance.drivers(), self.nuisance.data
        return found if harmless(found, float(self.nuisance.returns[data.first].std())) else []

    @property
    def hidden_drivers(self) -> bool:
        """Known propensities make up for whatever guided treatment."""
        return self.nuisance.data.propensity is None and self.nuisance.persistence.found and not self.habits


@dataclass(frozen=True, eq=False)
class Scorer:
    """`solved` and `like` are as for an Application."""

    usual: UsualCare
    target: Target
    solved: bool = True
    like: Application | None = None

    @classmethod
    def of(cls, data: Trajectories, target: Target, discount: float, method: Method) -> "Scorer":
        return cls(UsualCare.of(data, target, discount, method), target)

    def beside(self, target: Target) -> "Scorer":
        """Another policy, on the same patients and the same models."""
        return replace(self, target=target, like=None)

    def roughly(self, target: Target) -> "Scorer":
        """A policy that is shown beside the main one. In a large table, it borrows usual care's action values."""
        return replace(self.beside(target), solved=len(self.data) * len(target.actions) <= _CELLS_TO_SOLVE)

    def on(self, usual: UsualCare) -> "Scorer":
        """The same policy and weights, for another outcome."""
        return replace(self, usual=usual, like=self.applied)

    @property
    def nuisance(self) -> Nuisance:
        return self.usual.nuisance

    @property
    def data(self) -> Trajectories:
        return self.nuisance.data

    @cached_property
    def applied(self) -> Application:
        return Application(self.nuisance, self.target, self.solved, self.like)

    @property
    def leader(self) -> str:
        """Rows that are Markov under usual care are not so under a policy that goes by earlier ones."""
        return ADJUSTED if self.applied.remembers else self.usual.method.leader

    @property
    def is_usual_care(self) -> bool:
        """Whether the policy always defers, or is the known logging policy."""
        known = self.data.propensity is not None
        return bool(self.target.defers.all()) or (known and np.allclose(self.applied.ratios.logged, 1, 0, 1e-6))

    def effective_patients(self, estimator: str) -> float:
        return self.applied.weights[estimator].effective * self.data.patients / self.data.episodes

    def flaw(self, estimator: str) -> str | None:
        """Why no number of such records could judge the policy by this estimator, if so."""
        data, ratios = self.data, self.applied.ratios
        if flaw := support.untried_at_start(data, ratios):
            return flaw
        met = self.applied.weights[FITTED if estimator == FITTED else ADJUSTED].rows
        return support.untried(ratios, met) or support.endless(data, self.applied.visits.all, self.nuisance.discount)

    def gain(self, estimator: str) -> Estimate | str:
        """The difference from usual care, or the reason why this estimator has none."""
        if self.data.patients < FEWEST_PATIENTS:
            return f"An estimate needs at least {FEWEST_PATIENTS} patients to evaluate on, not {self.data.patients}."
        if self.usual.hidden_drivers:
            return support.HIDDEN_DRIVERS
        if self.usual.unknowable:
            return self.usual.unknowable
        if estimator == FITTED and self.applied.remembers:
            return "The policy goes by earlier rows, which this estimator does not see."
        if flaw := self.flaw(estimator):
            return flaw
        if estimator != FITTED:
            weights = self.applied.weights[estimator]
            if flaw := support.unprecedented(self.data, self.applied.ratios, self.applied.weights[ADJUSTED].rows):
                return flaw
            if weights.effective < FEWEST_PATIENTS / 2:
                patients = max(self.effective_patients(estimator), 1)
                return f"The estimate would rest on the records of only about {patients:.0f} patients."
        gain = self.difference(estimator)
        if support.could_fall(gain.interval(), self.lost_patients_shifts(estimator)):
            return support.CENSORED_BY_TREATMENT
        if estimator == ADJUSTED and verdict(gain.interval()) != "unclear" and self.applied.reverses(gain.value):
            return REVERSES
        return support.too_wide(gain, self.usual.span) or gain

    def lost_patients_shifts(self, estimator: str) -> Floats:
        """Where censoring follows treatment, how the gain would move if the lost all fared worst, or all best."""
        if not self.usual.censored_by_treatment:
            return np.zeros(2)
        data, nuisance, applied = self.data, self.nuisance, self.applied
        lost = data.last[~data.ended & (data.lengths < data.lengths.max())]
        excess = applied.weights[estimator].rows * applied.ratios.logged - nuisance.base
        excess = (data.discounts(nuisance.discount) * excess)[lost]
        ends = np.array([nuisance.returns.min(), nuisance.returns.max()])
        return (ends[:, None] - nuisance.usual_predictions.following[lost]) @ excess / data.episodes

    def difference(self, estimator: str) -> Estimate:
        """The gain, whether or not the data support it."""
        if self.is_usual_care:
            return Estimate(0.0, np.zeros(self.data.patients))
        gain = self.usual.bounded(self.applied.value(estimator)) - self.usual.estimate
        if estimator == ADJUSTED:
            gain = gain.with_unseen(interaction_variance(gain, self.applied.weights[estimator].modelled))
        if self.usual.habits:
            gain = gain.with_unseen(self._confounding(estimator))
        return gain.with_unseen(self.usual.rounding**2 + self._shared_luck)

    def _confounding(self, estimator: str) -> float:
        """The mean square of what habits may add to the gain: by their model, or without one if that is more.

        A lasting driver of any shape makes an action seem to have effects that the next row does not show. So all of
        those may be the driver's.
        """
        weight = self.applied.weights[estimator].rows * ~self.target.defers / self.data.episodes
        modelled = confounding_variance(self.usual.habits, weight, self.target.chances, self.nuisance.treatment)
        later = self.applied.value(estimator) - self.applied.value(FITTED)
        return max(modelled, later.value**2 - later.standard_error**2)

    @cached_property
    def instability(self) -> float:
        """The share of the fitted gain's variance that comes again, because the folds shaped each other's policies."""
        if not self.target.spread:
            return 0.0
        departure = np.sum((self.target.probabilities - self.nuisance.treatment) ** 2, axis=1) * ~self.target.defers
        # Only the part of a choice that is linear in the noise counts. For a choice made by a threshold that is
        # at most 2 / pi of its variance, and about half of what the jackknife finds.
        return min(2 / np.pi, self.target.spread / 2 / (float(departure.mean()) or 1))

    @cached_property
    def _shared_luck(self) -> float:
        """Learners go by the next row, so the luck that they share is the fitted value's."""
        return self.instability * (self.applied.value(FITTED) - self.usual.estimate).standard_error ** 2

    def score(self, gain: Estimate | str) -> Score:
        if isinstance(gain, str):
            return Score(None, None, gain)
        return Score(self.usual.plus(gain).interval(self.usual.bounds), gain.interval(self.usual.gain_bounds))

    @cached_property
    def leading_gain(self) -> Estimate | str:
        return self.gain(self.leader)

    @property
    def result(self) -> Score:
        return self.score(self.leading_gain)

    @cached_property
    def estimators(self) -> dict[str, Score]:
        return {name: self.score(self.gain(name)) for name in ESTIMATORS}

    @property
    def delayed(self) -> bool:
        """Whether the policy's actions are followed by outcomes that the next row does not foretell."""
        if not (self.estimators[FITTED].gain and self.estimators[ADJUSTED].gain) or self.is_usual_care:
            return False
        missed = self.applied.value(ADJUSTED) - self.applied.value(FITTED)
        return abs(missed.value) > 3 * missed.standard_error + self.usual.rounding

    @property
    def disputed(self) -> bool:
        """Whether the fitted gain and the one that needs no Markov assumption exclude each other."""
        fitted, other = self.estimators[FITTED].gain, self.estimators[ADJUSTED].gain
        return bool(fitted and other and (fitted.low > other.high or fitted.high < other.low))
