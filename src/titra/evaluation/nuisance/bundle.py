"""Every model of one table, fitted before any policy is named, so that all policies share them."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property
from operator import call

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.events import EVENT
from titra.data.trajectories import Trajectories
from titra.evaluation.estimators import Predictions, Ratios, residuals, residuals_ahead
from titra.evaluation.nuisance import folds
from titra.evaluation.nuisance.covariates import Covariates
from titra.evaluation.nuisance.doses import Doses
from titra.evaluation.nuisance.follow_up import FollowUp
from titra.evaluation.nuisance.habits import Driver, drivers
from titra.evaluation.nuisance.hidden import Persistence, chances_without_doses, unexplained_persistence
from titra.evaluation.nuisance.labels import label_chances
from titra.evaluation.nuisance.outcomes import OutcomeModel
from titra.evaluation.nuisance.prognosis import Prognosis
from titra.evaluation.nuisance.tails import Tails
from titra.evaluation.nuisance.users import Models
from titra.evaluation.nuisance.visits import Flow, Visits
from titra.evaluation.target import Target
from titra.evaluation.weights import ratios_of
from titra.learn.models.bellman import rough_returns
from titra.parallel import parallel_map, side_by_side
from titra.progress import stage

_FAINT = 0.01


class Nuisance:
    """`target` says which actions there are, and when decisions are held.

    Attributes
    ----------
    treatment : [rows, actions]
        The chance of each action under usual care, given the history.
    follow_up : FollowUp
        The weights that make up for censoring, given the history.
    outcomes : OutcomeModel
        Gives any policy's action values, from the row.
    prognosis : Prognosis
        Predicts from the history what those values miss.
    tails : Tails
        With events, makes up for follow-up that is lost at any time. `data` then has the rewards it gives.
    doses : Doses or None
        If the target has `amounts`, gives the ratios of a modified dose. The values then see the dose itself.
    persistence : Persistence
        The evidence that something unrecorded guided treatment. None is found unless the table is `checked`.
    """

    treatment: Floats
    persistence: Persistence
    follow_up: FollowUp
    tails: Tails
    doses: Doses | None = None
    _undosed: Floats | None = None
    _visited: Sequence[folds.Fold] = ()

    def __init__(
        self,
        data: Trajectories,
        target: Target,
        discount: float,
        models: Models,
        seed: int,
        *,
        checked: bool,
    ) -> None:
        allowed, phase = target.allowed, target.since_decision
        self.data, self.discount, self.returns = data, discount, rough_returns(data, discount)
        rng, x = np.random.default_rng(seed), Covariates.of(data, target, self.returns)
        fold, self._guide = data.folds(folds.FOLDS, rng), target.probabilities if phase.any() else None
        self.covariates, self._fold, self._rng, self._models, self._until = x, fold, rng, models, np.inf
        self._actions, (stream,) = allowed.shape[1], rng.spawn(1)

        def of_treatment() -> None:
            with stage("Modelling usual care in the evaluation patients"):
                given = x.x, x.present, data.action, allowed, fold, stream, models.treatment
                self.treatment, by_row = label_chances(*given)
                self.persistence = Persistence(1.0, 0.0)
                if checked:
                    self.persistence = unexplained_persistence(data, x, allowed, self.treatment, by_row, fold, stream)
                if self.persistence.found and data.propensity is None and target.amounts is None:
                    self._undosed = chances_without_doses(x, data.action, allowed, fold, stream, slice(None))

        def of_outcomes() -> None:
            self.follow_up = FollowUp.of(data, x, fold, rng, models.censoring)
            if target.amounts is not None:
                self.doses = Doses(data, x.x, x.present, self.returns, fold, rng, models.treatment)
                # Visits are to rows, whatever dose is then given.
                self._visited = Prognosis(data, x.x[:, : x.present], fold, self.returns, rng, None).folds
            if data.events:
                self.tails = Tails.of(data, x.x, fold, rng, models)
                self._take(-self.tails.happened(EVENT, data.events.horizon), data.limits)
            if target.recalled is not None and self.doses is None:
                self.covariates = x.recalling(data, target)
            self._fit_outcomes()

        parallel_map(call, [of_treatment, of_outcomes], side_by_side(data.working_memory))

    def _take(self, reward: Floats, limits: tuple[float, float] | None) -> None:
        self.data = replace(self.data, reward=reward, limits=limits)
        self.returns = rough_returns(self.data, self.discount)

    def _fit_outcomes(self) -> None:
        data, x, rng, own = self.data, self.covariates, self._rng, self._models.outcome
        row = x.x[:, : x.present] if self.doses is None or data.given is None else self.doses.columns(data.given)
        with stage("Estimating prognosis in the evaluation patients"):
            given = self._fold, self.returns, self.discount, self._actions, rng, own
            self.outcomes = OutcomeModel(data, row, *given, self._guide)
            self.usual_predictions = self.predictions(None)
            self.prognosis = Prognosis(data, x.x, self._fold, self._missed(), rng, own)

    def drivers(self) -> list[Driver]:
        """What the table does not record and yet guided treatment, where that can be measured."""
        if self._undosed is None:
            return []
        predicted = self.outcomes.predictions(self._undosed.astype(float), solve=False)
        return drivers(self.data, self._undosed, self.residuals(predicted)[0], self.base)

    def residuals(self, predicted: Predictions) -> tuple[Floats, Floats]:
        """e_t and D_t."""
        errors = residuals(self.data, self.data.reward, predicted, self.follow_up.onward, self.discount)
        return errors, residuals_ahead(self.data, errors, self.follow_up.weight, self.discount)

    def _missed(self) -> Floats:
        return self.residuals(self.usual_predictions)[1]

    def recalling(self, target: Target) -> "Nuisance":
        """With a policy's summaries in the row. Treatment and censoring were modelled on the history already."""
        if self.doses:
            return self
        other = copy(self)
        vars(other).pop("history_share", None)
        vars(other).pop("outlook", None)
        other.covariates, other._rng = self.covariates.recalling(self.data, target), np.random.default_rng(0)
        other._fit_outcomes()
        return other

    def about(self, reward: Floats, limits: tuple[float, float] | None) -> "Nuisance":
        """For another outcome. The models of treatment and censoring are shared."""
        other = copy(self)
        other._rng = np.random.default_rng(0)
        other._take(reward, limits)
        other._fit_outcomes()
        return other

    def until(self, reward: Floats, time: float) -> "Nuisance":
        """For the same event by an earlier time. The trees of the values are shared too."""
        other = copy(self)
        other._take(reward, self.data.limits)
        other.outcomes, other._until = self.outcomes.of_rewards(other.data), time
        other.usual_predictions = other.predictions(None)
        return other

    def predictions(self, target: Target | None, *, solve: bool = True) -> Predictions:
        """Of a policy's values, or without one of usual care's."""
        x = self.doses.columns(target.amounts) if self.doses and target and target.amounts is not None else None
        found = self.outcomes.predictions(target.probabilities if target else None, solve=solve, x=x)
        if self.data.events is None:
            return found
        # Nothing that is decided after the time in question can change the risk by then.
        counts = self.data.events.start < self._until
        return Predictions(found.taken * counts, found.policy * counts, found.following * counts)

    def ratios(self, target: Target) -> Ratios:
        if self.doses and target.amounts is not None:
            return self.doses.ratios(target.amounts, target.defers)
        return ratios_of(self.data, target.chances, target.defers, self.treatment)

    @cached_property
    def history_share(self) -> float:
        """The share of the variance of the values' errors that earlier rows surely explain. Next to none, if Markov."""
        x, missed = self.covariates, self._missed()
        if x.x.shape[1] == x.present:
            return 0.0
        less = missed - self.prognosis.expected(missed)
        # The row can only take a part of what row and history explain together.
        if (share := self._share_explained(missed - missed.mean(), less, self.returns)) < _FAINT:
            return share
        by_row = Prognosis(
            self.data, x.x[:, : x.present], self._fold, missed, deepcopy(self._rng), self._models.outcome
        )
        return self._share_explained(missed - by_row.expected(missed), less, self.returns)

    def _share_explained(self, left: Floats, less: Floats, whole: Floats) -> float:
        """The fall in squared error from `left` to `less`, less two standard errors."""
        falls = self.data.by_patient(left**2 - less**2)
        assured = falls.sum() - 2 * falls.std() * len(falls) ** 0.5
        # The floor keeps a process that is solved exactly, whose residuals are all rounding, from counting.
        return float(max(assured, 0) / (left @ left + 1e-4 * whole @ whole or 1))

    def foretold_by_history(self, values: Floats) -> float:
        """The share of what the row leaves of these values that earlier rows surely explain."""
        x, rng = self.covariates, np.random.default_rng(0)
        if x.x.shape[1] == x.present or not np.ptp(values):
            return 0.0
        fits = (Prognosis(self.data, it, self._fold, values, rng, None) for it in (x.x[:, : x.present], x.x))
        left, less = (values - it.expected(values) for it in fits)
        return self._share_explained(left, less, values - values.mean())

    @cached_property
    def outlook(self) -> Floats:
        """Roughly each row's return under usual care, as the history foretells it before the decision."""
        return self.prognosis.expected(self.returns)

    @cached_property
    def base(self) -> Floats:
        """g^t C_t: the discounted visits that each row stands for under usual care."""
        return self.discount**self.data.elapsed * self.follow_up.weight

    def visits(self, ratio: Floats, phase: Integers) -> Visits:
        """`phase` counts the rows since a held decision. What is held, and for how long yet, then sets rows apart."""
        data, kind = self.data, self.covariates.kind
        if phase.any():
            held = phase * len(data.actions) + np.roll(data.action, 1) * (phase > 0)
            kind = np.unique(held * (kind.max() + 1) + kind, return_inverse=True)[1]
        flow = Flow(data, kind, ratio, self.base, self.follow_up.onward, data.discounts(self.discount))
        return flow.visits(self._visited or self.outcomes.folds)
