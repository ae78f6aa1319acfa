"""Choosing among candidates inside the folds, so that no fold has a say in the policy that is evaluated on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from titra.arrays import Flags, Integers
from titra.data.disclosure import FEWEST_PATIENTS
from titra.data.trajectories import Trajectories
from titra.evaluation.intervals import Estimate, Interval
from titra.evaluation.method import ADJUSTED, FITTED, Method
from titra.evaluation.scoring import Scorer, UsualCare
from titra.evaluation.target import Asker, Target
from titra.learn.forests.fitted_q import MANY_PATIENTS
from titra.learn.learner import Deferral, Learner
from titra.learn.models.bellman import sums_ahead
from titra.learn.policies.policy import Policy
from titra.parallel import distribute, parallel_map
from titra.studies.fits import Job, fit_all

_FEWEST_TO_CHOOSE = 200
_MOST_ROWS, _ROWS_TO_SOLVE = 300_000, 20_000
# A first round has this many rows, or this many patients if that is more.
_FIRST_ROWS, _FIRST_PATIENTS = 30_000, 1_000
# Standard errors: of a one-sided test at 5%, of a clear difference, and of a lead that is the best of several.
_SURELY, _CLEARLY, _BEST_OF_MANY = 1.645, 2.0, 2.5
# In standard deviations of usual care's returns.
_HARM = 0.05


class Gain(NamedTuple):
    """A candidate's gain over usual care: the precise fitted one, and the one that needs no Markov assumption.

    `doubt` is the share of the trials whose rows were shown not to be Markov.
    """

    fitted: Estimate
    adjusted: Estimate
    doubt: float

    @property
    def trusted(self) -> Estimate:
        """The fitted gain, unless there is a sign that it is too high."""
        return self.adjusted if self.doubt >= 0.5 or _bound(self.fitted - self.adjusted, -_CLEARLY) > 0 else self.fitted


# None where the data cannot say.
Gains: TypeAlias = Sequence[Gain | None]


def _bound(estimate: Estimate, errors: float) -> float:
    return estimate.value + errors * estimate.standard_error


def choose(gains: Gains, fallback: int | None, harm: float | None) -> int:
    """The first candidate, unless another clearly beats it on the same patients. The top estimate is mostly luck.

    The `fallback`, which defers, takes the first one's place unless a loss of `harm` is ruled out. Without `harm`, it
    does so unless a gain is clear.
    """
    trusted = {at: it.trusted for at, it in enumerate(gains) if it}
    errors, least = (_CLEARLY, 0.0) if harm is None else (_SURELY, -harm)
    # Under a requirement, even the fallback differs from usual care.
    first = trusted.get(0) and (trusted[0] - trusted[fallback] if fallback in trusted else trusted[0])
    kept = 0 if fallback is None or (first and _bound(first, -errors) > least) else fallback
    leads = {at: _bound(it - trusted[kept] if kept in trusted else it, -_BEST_OF_MANY) for at, it in trusted.items()}
    return max((at for at in leads if at != kept and leads[at] > 0), key=leads.__getitem__, default=kept)


class Choice(NamedTuple):
    """The candidate for each fold's policy, and for the policy of all patients with the gains that chose it."""

    of_folds: list[int]
    of_all: int
    gains: dict[int, Interval | None]


def nested_choice(data: Trajectories, learners: list[Learner], fold: Integers, method: Method) -> Choice:
    """Each candidate is learned without each two folds. Its gain on either one counts in the other's choice.

    A few patients would crown a rival by chance, so they only decide between the first candidate and deferring. A large
    table has a first round on a sample. Only a choice that leaves the first candidate there is tried again on more.
    """
    folds, places = range(fold.max() + 1), list(range(len(learners)))
    fallbacks = [place for place in places if isinstance(learners[place], Deferral)][:1]
    if data.patients < _FEWEST_TO_CHOOSE:
        places = sorted({0, *fallbacks})
    if len(places) == 1 or data.patients < max(FEWEST_PATIENTS, 2 * len(folds)):
        return Choice([0] * len(folds), 0, {0: None})
    rank = np.random.default_rng(method.seed).permutation(data.patients)[data.patient]
    most = min(max(_FEWEST_TO_CHOOSE, data.patients * _MOST_ROWS / len(data)), data.patients)
    few = max(_FIRST_PATIENTS, data.patients * _FIRST_ROWS / len(data))
    if 2 * few > most:
        return _round(data, learners, fold, method, rank < most, places, [places] * (len(folds) + 1))
    first = _round(data, learners, fold, method, rank < few, places, [places] * (len(folds) + 1))
    left = [sorted({0, chosen, *fallbacks}) if chosen else [0] for chosen in (*first.of_folds, first.of_all)]
    if len(places := sorted({*chain(*left)})) == 1:
        return first
    second = _round(data, learners, fold, method, rank < most, places, left)
    return second._replace(gains=first.gains | second.gains)


def _round(
    data: Trajectories,
    learners: list[Learner],
    fold: Integers,
    method: Method,
    used: Flags,
    places: list[int],
    running: list[list[int]],
) -> Choice:
    """Try the learners at these `places` on the `used` episodes. Each fold, and then the whole, has some `running`."""
    folds = range(fold.max() + 1)
    pairs = list(combinations(folds, 2))
    jobs = [Job(used & ~np.isin(fold, pair), tuple(learners[place] for place in places)) for pair in pairs]
    policies = dict(zip(pairs, fit_all(data, jobs, "Learning the candidates"), strict=True))
    trials = [
        _Trial(used & (fold == on), {sum(pair) - on: policies[pair] for pair in pairs if on in pair}, method)
        for on in folds
    ]
    memory = data.working_memory * min(_MOST_ROWS, len(data)) // len(data) // len(folds)
    found = distribute(_validate, data, trials, label="Comparing the candidates", memory=memory)
    returns = sums_ahead(data, data.reward, data.discount(learners[0].discount))[data.first]

    def chosen(gains: Gains, episodes: Flags, among: list[int]) -> int:
        # Many patients can show that faint gains are safe to act on, long before they show the gains.
        harm = _HARM * returns[episodes].std() if data.patients >= MANY_PATIENTS else None
        fallback = next((at for at, place in enumerate(among) if isinstance(learners[place], Deferral)), None)
        return among[choose([gains[places.index(place)] for place in among], fallback, harm)]

    pooled = (_pooled([[it[own]] for it in found if own in it]) for own in folds)
    of_folds = [chosen(gains, fold != own, running[own]) for own, gains in enumerate(pooled)]
    overall = _pooled([list(gains.values()) for gains in found])
    gains = {place: gain.trusted.interval() if gain else None for place, gain in zip(places, overall, strict=True)}
    return Choice(of_folds, chosen(overall, used, running[-1]), gains)


@dataclass(frozen=True, eq=False)
class _Trial:
    """One fold's episodes, and the candidates' policies for each other fold, which saw neither."""

    episodes: Flags
    policies: dict[int, list[Policy]]
    method: Method


def _validate(data: Trajectories, trial: _Trial) -> dict[int, Gains]:
    own, actions = data.select(trial.episodes), data.actions
    asker, discount = Asker(own), next(iter(trial.policies.values()))[0].discount
    idle = Target.deferring(own, actions).reading([*chain(*trial.policies.values())], own)
    usual = UsualCare.of(own, idle, discount, trial.method, checked=False)

    def gain(policy: Policy) -> Gain | None:
        target = Target.of(own, actions, asker.advice(policy, actions), own.step % policy.hold == 0)
        scorer = Scorer(usual, target, solved=len(own) <= _ROWS_TO_SOLVE)
        # These gains are pooled with other patients', so here a few will do.
        if not target.defers.all() and scorer.flaw(ADJUSTED):
            return None
        return Gain(scorer.difference(FITTED), scorer.difference(ADJUSTED), usual.hidden_prognosis)

    return {outer: parallel_map(gain, policies) for outer, policies in trial.policies.items()}


def _pooled(folds: Sequence[Sequence[Gains]]) -> Gains:
    """Each candidate's mean gain over the folds, and over the policies that were tried on each.

    A small fold can lack precedents by chance, so half of the trials suffice.
    """
    sizes = [max((len(it.fitted.influence) for gains in fold for it in gains if it), default=0) for fold in folds]

    def mean(tried: list[list[Estimate]]) -> Estimate:
        count = sum(map(len, tried))
        influences = (sum((it.influence for it in own), np.zeros(size)) for own, size in zip(tried, sizes, strict=True))
        unseen = sum(sum(it.unseen**0.5 for it in own) ** 2 for own in tried)
        value = sum(it.value for own in tried for it in own)
        return Estimate(value / count, np.concatenate(list(influences)) / count, unseen / count**2)

    def pooled(candidate: int) -> Gain | None:
        tried = [[gain for gains in fold if (gain := gains[candidate])] for fold in folds]
        if 2 * sum(map(len, tried)) < sum(map(len, folds)):
            return None
        fitted, adjusted = (
            mean([[it.fitted for it in own] for own in tried]),
            mean([[it.adjusted for it in own] for own in tried]),
        )
        return Gain(fitted, adjusted, float(np.mean([it.doubt for own in tried for it in own])))

    return [pooled(candidate) for candidate in range(len(folds[0][0]))]
