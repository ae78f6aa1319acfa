"""One policy on a table's models: the arrays that the estimators take, and the values that they give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from titra.arrays import Floats
from titra.evaluation.catalogue import ESTIMATORS
from titra.evaluation.estimators import Predictions, Ratios
from titra.evaluation.evidence import Evidence
from titra.evaluation.intervals import Estimate
from titra.evaluation.method import ADJUSTED, FITTED
from titra.evaluation.nuisance.bundle import Nuisance
from titra.evaluation.nuisance.visits import Visits
from titra.evaluation.reversal import reverses
from titra.evaluation.target import HISTORY, UNKNOWN, Target
from titra.evaluation.weights import Weights, effective, longest_affordable

# Of what the row leaves of a table's probabilities, the share that earlier rows must explain.
_REMEMBERED = 0.2


@dataclass(frozen=True, eq=False)
class Application:
    """Each part is worked out when it is first asked for, so a policy without support costs no fit.

    Unless it is `solved`, the policy borrows usual care's action values, which is quicker and rougher. Weights see no
    outcome, so those of the same policy's application to another one serve, if it is given as `like`.
    """

    nuisance: Nuisance
    target: Target
    solved: bool = True
    like: "Application | None" = None

    @cached_property
    def ratios(self) -> Ratios:
        return self.like.ratios if self.like else self.nuisance.ratios(self.target)

    @cached_property
    def visits(self) -> Visits:
        return self.like.visits if self.like else self.nuisance.visits(self.ratios.logged, self.target.since_decision)

    @cached_property
    def remembers(self) -> bool:
        """Whether the policy goes by something that the row lacks. No model of rows can then say where it leads."""
        if self.like:
            return self.like.remembers
        target, nuisance = self.target, self.nuisance
        if target.reach != UNKNOWN:
            lacking = target.reach == HISTORY or nuisance.covariates.lack(target)
            return lacking and nuisance.data.lengths.max() > 1
        mix = np.random.default_rng(0).permutation(len(target.actions)) + 1.0
        return nuisance.foretold_by_history(target.probabilities @ mix * ~target.defers) > _REMEMBERED

    @cached_property
    def weights(self) -> dict[str, Weights]:
        """By estimator."""
        if self.like:
            return self.like.weights
        data, visits = self.nuisance.data, self.visits
        ladder = Weights.ladder(data, self.ratios, visits.relative, self.nuisance.base)
        fitted = Weights(visits.all, 0.0, effective(data, visits.all, self.ratios), 1.0)
        adjusted = ladder[0] if self.remembers else longest_affordable(ladder)
        kinds = {"affordable": adjusted, "modelled": fitted, "exact": ladder[0]}
        return {name: kinds[estimator.weights] for name, estimator in ESTIMATORS.items()}

    @cached_property
    def _predictions(self) -> Predictions:
        if self.target.defers.all():
            return self.nuisance.usual_predictions
        return self.nuisance.predictions(self.target, solve=self.solved)

    @cached_property
    def _errors(self) -> tuple[Floats, Floats, Floats]:
        """e_t, D_t and B_t."""
        errors, ahead = self.nuisance.residuals(self._predictions)
        return errors, ahead, self.nuisance.prognosis.expected(ahead)

    def surprises(self, estimator: str) -> Floats:
        """What each row's action answers for: the next row's residual, or all that followed."""
        errors, ahead, expected = self._errors
        return errors if estimator == FITTED else ahead - expected

    def reverses(self, gain: float) -> bool:
        """Whether the patients who came nearest to following the policy contradict a gain that rests on a model."""
        if self.weights[ADJUSTED].memory == 1:
            return False
        advantage = self._predictions.policy - self._predictions.taken
        return reverses(self.nuisance.data, self.ratios, advantage, self.surprises(ADJUSTED), np.sign(gain))

    def value(self, estimator: str) -> Estimate:
        """Where nothing shows what follows a row, its future may be as far off as one return is from another."""
        return self._value(estimator).with_unseen(self.visits.unknown**2 * 2 * float(self.nuisance.returns.var()))

    def _value(self, estimator: str) -> Estimate:
        errors, ahead, expected = self._errors
        given = self.weights[estimator].rows, self.ratios, self._predictions, errors, ahead, expected
        return ESTIMATORS[estimator].value(Evidence(self.nuisance, self.visits, *given))
