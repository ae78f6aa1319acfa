"""Choosing among candidates inside the folds, so that no fold has a say in the policy that is evaluated on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from titra.arrays import Flags, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.intervals import Bootstrap, Estimate, Interval
from titra.evaluation.modelling import Modeller
from titra.evaluation.scoring import Scorer
from titra.evaluation.support import FEWEST_PATIENTS
from titra.evaluation.target import Asker, Target
from titra.learn.bellman import sums_ahead
from titra.learn.learner import Cloning, Learner
from titra.learn.policy import Policy
from titra.parallel import distribute, parallel_map
from titra.studies.fits import Job, fit_all

# Each candidate's gain over usual care, or None where the data cannot say.
Gains: TypeAlias = Sequence[Estimate | None]

_FEWEST_TO_CHOOSE = 200
_MOST_ROWS = 300_000
_STANDARD_ERRORS = 2.0
# In standard deviations of usual care's returns.
_MUCH_HARM = 0.3


def _assured(gain: Estimate | None) -> float:
    return gain.value - _STANDARD_ERRORS * gain.standard_error - gain.allowance if gain else -np.inf


def choose(gains: Gains, clone: int | None, harm: float) -> int:
    """The first candidate, unless another clearly beats it on the same patients. The top estimate is mostly luck.

    If the data cannot rule out that the first loses `harm`, the candidate that is a `clone` takes its place.
    """
    kept = 0 if clone is None or _assured(gains[0]) >= -harm else clone
    base = gains[kept]
    leads = [_assured(gain - base if gain and base else gain) for gain in gains]
    leads[kept] = 0.0
    return int(np.argmax(leads)) if max(leads) > 0 else kept


class Choice(NamedTuple):
    """The candidate for each fold's policy, and for the policy of all patients with the gains that chose it."""

    of_folds: list[int]
    of_all: int
    gains: dict[int, Interval | None]


def nested_choice(data: Trajectories, learners: list[Learner], fold: Integers, seed: int) -> Choice:
    """Each candidate is learned without each two folds. Its gain on either one counts in the other's choice.

    A few patients would crown a rival by chance, so they only decide between the first candidate and cloning.
    """
    folds, places = range(fold.max() + 1), list(range(len(learners)))
    clones = [place for place in places if isinstance(learners[place], Cloning)][:1]
    if data.patients < _FEWEST_TO_CHOOSE:
        places = sorted({0, *clones})
    if len(places) == 1 or data.patients < max(FEWEST_PATIENTS, 2 * len(folds)):
        return Choice([0] * len(folds), 0, {0: None})
    rng = np.random.default_rng(seed)
    enough = max(_FEWEST_TO_CHOOSE, data.patients * _MOST_ROWS / len(data))
    used, pairs = (rng.permutation(data.patients) < enough)[data.patient], list(combinations(folds, 2))
    jobs = [Job(used & ~np.isin(fold, pair), tuple(learners[place] for place in places)) for pair in pairs]
    policies = dict(zip(pairs, fit_all(data, jobs, "Learning the candidates"), strict=True))
    trials = [
        _Trial(used & (fold == on), {sum(pair) - on: policies[pair] for pair in pairs if on in pair}, seed)
        for on in folds
    ]
    memory = data.working_memory * min(_MOST_ROWS, len(data)) // len(data) // len(folds)
    found = distribute(_validate, data, trials, label="Comparing the candidates", memory=memory)
    returns = sums_ahead(data, data.reward, data.discount(learners[0].discount))[data.first]

    def chosen(gains: Gains, episodes: Flags) -> int:
        return places[choose(gains, places.index(clones[0]) if clones else None, _MUCH_HARM * returns[episodes].std())]

    of_folds = [chosen(_pooled([[it[own]] for it in found if own in it]), fold != own) for own in folds]
    overall = _pooled([list(gains.values()) for gains in found])
    bootstrap = Bootstrap(max((len(gain.influence) for gain in overall if gain), default=1), rng)
    gains = {place: bootstrap.interval(gain) if gain else None for place, gain in zip(places, overall, strict=True)}
    return Choice(of_folds, chosen(overall, used), gains)


@dataclass(frozen=True, eq=False)
class _Trial:
    """One fold's episodes, and the candidates' policies for each other fold, which saw neither."""

    episodes: Flags
    policies: dict[int, list[Policy]]
    seed: int


def _validate(data: Trajectories, trial: _Trial) -> dict[int, Gains]:
    own, actions = data.select(trial.episodes), data.actions
    asker, discount = Asker(own), next(iter(trial.policies.values()))[0].discount
    modeller = Modeller(own, Target.allowed_among(own, actions), discount, trial.seed)

    def gain(policy: Policy) -> Estimate | None:
        target = Target.of(own, actions, asker.advice(policy, actions), own.step % policy.hold == 0)
        return Scorer(modeller.ground, modeller.rough, target).partial_gain()

    return {outer: parallel_map(gain, policies) for outer, policies in trial.policies.items()}


def _pooled(folds: Sequence[Sequence[Gains]]) -> Gains:
    """Each candidate's mean gain over the folds, and over the policies that were tried on each.

    A small fold can lack precedents by chance, so half of the trials suffice.
    """
    sizes = [max((len(it.influence) for gains in fold for it in gains if it), default=0) for fold in folds]

    def mean(candidate: int) -> Estimate | None:
        tried = [[gain for gains in fold if (gain := gains[candidate])] for fold in folds]
        if 2 * (count := sum(map(len, tried))) < sum(map(len, folds)):
            return None
        influences = (sum((it.influence for it in own), np.zeros(size)) for own, size in zip(tried, sizes, strict=True))
        value, allowance = np.mean([(it.value, it.allowance) for own in tried for it in own], axis=0).tolist()
        return Estimate(value, np.concatenate(list(influences)) / count, allowance)

    return [mean(candidate) for candidate in range(len(folds[0][0]))]
