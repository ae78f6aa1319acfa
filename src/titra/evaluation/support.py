"""Whether the data can say what a policy would do."""

from dataclasses import dataclass

import numpy as np

from titra.arrays import Floats
from titra.evaluation.fitted import Choices, Model, Solution
from titra.evaluation.intervals import effective_size

FEWEST_PATIENTS = 10
# A decision is untried if the policy takes it this many times more often than clinicians, with few precedents.
_UNTRIED_RATIO, _PRECEDENTS = 200, 3
_MOST_UNTRIED, _MOST_BEYOND_CHANCE = 0.2, 0.05
_UNTRIED = (
    "In {:.0%} of its {} the policy takes an action that clinicians never, or almost never, took in such a state."
)


def untried(model: Model, policy: Choices, behaviour: Floats) -> Floats:
    """For each row, the policy's chance of a decision with next to no precedent."""
    chances, counts = policy.probabilities, model.near.counts[model.near.sample.state[policy.row]]
    unknown = (chances > _UNTRIED_RATIO * behaviour[policy.row]) & (counts < _PRECEDENTS)
    return np.sum(chances * unknown, axis=1)[policy.point]


def objection_at_start(model: Model, policy: Choices, behaviour: Floats) -> str | None:
    """If most episodes open with an untried decision, nothing is known of what follows, however long they last."""
    share = untried(model, policy, behaviour)[model.data.first].mean()
    return _UNTRIED.format(share, "first decisions") if share > 0.5 else None


@dataclass(frozen=True)
class Support:
    """What a fitted estimate rests on. Shares are of the decisions that the policy itself would meet."""

    patients: int
    effective_patients: float
    untried: float
    untried_beyond_chance: float
    settled: bool

    @classmethod
    def of(cls, solution: Solution, behaviour: Floats, visits: Floats, weights: Floats, settled: bool) -> "Support":
        data, sample = solution.model.data, solution.model.near.sample
        share = float(np.average(untried(solution.model, solution.policy, behaviour), weights=visits))
        # Any finite log has gaps. The clinicians' own actions, each judged without its row, show how many.
        unlikely = _UNTRIED_RATIO * behaviour[np.arange(len(data)), sample.action] < 1
        chance = float(np.mean(unlikely & (solution.model.near.counts[sample.state, sample.action] - 1 < _PRECEDENTS)))
        effective = effective_size(data.by_patient(np.abs(weights)))
        endless = solution.model.whole.discount == 1 and visits.sum() > 10 * data.lengths.max()
        return cls(
            data.patients, effective, share, max(share - chance, 0), settled and solution.settled and not endless
        )

    @property
    def flaw(self) -> str | None:
        """Why these decisions cannot be judged, if so."""
        if self.untried > _MOST_UNTRIED or self.untried_beyond_chance > _MOST_BEYOND_CHANCE:
            return _UNTRIED.format(self.untried, "decisions")
        if not self.settled:
            return "The fitted values did not settle: episodes may never end under this policy. Lower the discount."
        return None

    @property
    def objection(self) -> str | None:
        """Why there can be no estimate, if so."""
        if self.patients < FEWEST_PATIENTS:
            return f"An estimate needs at least {FEWEST_PATIENTS} patients to evaluate on, not {self.patients}."
        if not self.flaw and self.effective_patients < FEWEST_PATIENTS / 2:
            return f"The estimate would rest on the records of only about {self.effective_patients:.0f} patients."
        return self.flaw
