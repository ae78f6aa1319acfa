"""Choosing among candidates inside the folds, so that no fold has a say in the policy that is evaluated on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from titra.arrays import Flags, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.ground import Ground
from titra.evaluation.intervals import Bootstrap, Estimate, Interval
from titra.evaluation.scoring import Scorer
from titra.evaluation.target import Asker, Target
from titra.learn.learner import Learner
from titra.learn.policy import Policy
from titra.parallel import distribute, parallel_map
from titra.studies.fits import Job, fit_all, memory_for

# Each candidate's gain over usual care, or None where the data cannot say.
Gains: TypeAlias = Sequence[Estimate | None]

_FEWEST_TO_CHOOSE = 200
_MOST_ROWS = 300_000
_STANDARD_ERRORS = 2.0


def choose(gains: Gains) -> int:
    """The first candidate, unless another clearly beats it on the same patients. The top estimate is mostly luck.

    If the first has no estimate, another must clearly beat usual care.
    """
    leads = (gain - gains[0] if gain and gains[0] else gain for gain in gains[1:])
    assured = (it.value - _STANDARD_ERRORS * it.standard_error - it.allowance if it else 0.0 for it in leads)
    return int(np.argmax([0.0, *assured]))


class Choice(NamedTuple):
    """The candidate for each fold's policy, and for the policy of all patients with the gains that chose it."""

    of_folds: list[int]
    of_all: int
    gains: list[Interval | None]


def nested_choice(data: Trajectories, learners: list[Learner], fold: Integers, seed: int) -> Choice:
    """Each candidate is learned without each two folds. Its gain on either one counts in the other's choice."""
    folds = range(fold.max() + 1)
    if len(learners) == 1 or data.patients < _FEWEST_TO_CHOOSE:
        return Choice([0] * len(folds), 0, [None] * len(learners))
    rng = np.random.default_rng(seed)
    used = (rng.permutation(data.patients) < max(_FEWEST_TO_CHOOSE, data.patients * _MOST_ROWS / len(data)))[
        data.patient
    ]
    pairs = list(combinations(folds, 2))
    jobs = [Job(used & ~np.isin(fold, pair), tuple(learners)) for pair in pairs]
    policies = dict(zip(pairs, fit_all(data, jobs, "Learning the candidates"), strict=True))
    trials = [
        _Trial(used & (fold == on), {sum(pair) - on: policies[pair] for pair in pairs if on in pair}, seed)
        for on in folds
    ]
    memory = memory_for(data) * min(_MOST_ROWS, len(data)) // len(data) // len(folds)
    found = distribute(_validate, data, trials, label="Comparing the candidates", memory=memory)
    of_folds = [choose(_pooled([[gains[outer]] for gains in found if outer in gains])) for outer in folds]
    overall = _pooled([list(gains.values()) for gains in found])
    bootstrap = Bootstrap(len(np.unique(data.patient[used])), rng)
    return Choice(of_folds, choose(overall), [bootstrap.interval(gain) if gain else None for gain in overall])


@dataclass(frozen=True, eq=False)
class _Trial:
    """One fold's episodes, and the candidates' policies for each other fold, which saw neither."""

    episodes: Flags
    policies: dict[int, list[Policy]]
    seed: int


def _validate(data: Trajectories, trial: _Trial) -> dict[int, Gains]:
    own, actions = data.select(trial.episodes), data.actions
    asker, discount = Asker(own), next(iter(trial.policies.values()))[0].discount
    ground = Ground(own, Target.allowed_among(own, actions), discount, trial.seed)

    def gain(policy: Policy) -> Estimate | None:
        target = Target.of(own, actions, asker.advice(policy, actions), own.step % policy.hold == 0)
        scorer = Scorer(ground, ground.rough, target)
        return None if isinstance(found := scorer.gain(scorer.headline), str) else found

    return {outer: parallel_map(gain, policies) for outer, policies in trial.policies.items()}


def _pooled(folds: Sequence[Sequence[Gains]]) -> Gains:
    """Each candidate's mean gain over the folds, and over the policies that were tried on each."""

    def mean(candidate: int) -> Estimate | None:
        tried = [[gain for gains in fold if (gain := gains[candidate])] for fold in folds]
        if sum(map(len, tried)) < sum(map(len, folds)):
            return None
        influence = np.concatenate([np.mean([it.influence for it in own], axis=0) for own in tried]) / len(folds)
        value, allowance = np.mean([(it.value, it.allowance) for own in tried for it in own], axis=0).tolist()
        return Estimate(value, influence, allowance)

    return [mean(candidate) for candidate in range(len(folds[0][0]))]
