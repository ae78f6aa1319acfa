"""What logs of a preset schedule say of a fixed rate, and of a policy that follows the signal."""

from dataclasses import dataclass, replace

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.epilepsy.study.measures import Finding, Measures, Scale, across
from titra.epilepsy.study.periods import Periods
from titra.epilepsy.study.steps import Steps
from titra.evaluation import support
from titra.evaluation.estimators import Ratios, episode_mean, fitted_value
from titra.evaluation.intervals import Estimate, Interval

# For this long after a change of rate, a policy is judged only by the logs' changes.
_FRESH_SECONDS = 30.0
# No log says what a rate does that is held for less than this.
_SHORTEST_HOLD_SECONDS = 10.0
# How far the share of time at the lowest rate may depend on the logged rate: if that is significant, and at all.
_DEPENDENT, _SURELY_DEPENDENT = 0.15, 0.35


@dataclass(frozen=True, eq=False)
class Preset:
    steps: Steps
    scale: Scale

    def _seizures(self, wanted: Integers, logged: Integers, frames: Floats) -> tuple[Estimate, Ratios]:
        """The share of time in seizure, by the core's doubly robust value with situations for states.

        A step's situation is `wanted` under the policy and was `logged`, or -1 if it has no precedent or is none. The
        model is each situation's mean of the seizure `frames`, and a ratio is its share of the wanted steps over
        that of the logged ones. The variance counts one more seizure in each situation, since most show none.
        """
        steps, count = self.steps, max(wanted.max(), logged.max()) + 2
        want, have, total = (
            np.bincount(places + 1, weights, count)
            for places, weights in ((wanted, steps.share), (logged, steps.share), (logged, steps.share * frames))
        )
        have[0] = 0
        ratio, mean = (np.divide(sums, have, np.zeros(count), where=have > 0) for sums in (want, total))
        start = np.add.reduceat(steps.share * mean[wanted + 1], steps.slices.first)[steps.slice]
        ratios = Ratios(ratio[logged + 1], 0 * frames, 1.0 * (have[wanted + 1] == 0), 0 * frames)
        estimate = fitted_value(steps.slices, start, frames - mean[logged + 1], steps.share, ratios)
        length = steps.seizure.sum() / max(1, np.count_nonzero(steps.onsets))
        return estimate.with_unseen(float(np.sum((ratio * length / len(frames)) ** 2))), ratios

    def _mean(self, values: Floats) -> Estimate:
        return episode_mean(self.steps.slices, self.steps.share * values)

    def _held(self, rate: float) -> Flags:
        return (self.steps.rate == rate) & self.steps.periods.steady(self.steps.step)

    def fixed(self, rate: float) -> Measures | None:
        """What a rate did once the slices had settled to it, or as near to that as its periods came."""
        if not (held := self._held(rate)).any():
            return None
        seizures, _ = self._seizures(np.zeros(len(held), int), held - 1, 1.0 * self.steps.seizure)
        return Measures(seizures, self._mean(np.full(len(held), rate)))

    def rejection_sampling(self, chosen: Floats) -> Measures | None:
        """The slides' way: keep the frames whose logged rate is the policy's. Other rates led there, so it errs."""
        steps, kept = self.steps, self.steps.rate == chosen
        counts = np.bincount(steps.slice[kept])
        sums = (np.bincount(steps.slice[kept], values[kept]) for values in (steps.seizure, steps.rate))
        return Measures(*(across(each[counts > 0] / counts[counts > 0]) for each in sums)) if kept.any() else None

    def keeping(self, best: float) -> Finding:
        """Of the policy that keeps the best fixed rate, and so gains exactly nothing."""
        slices, measures = self.steps.slices.episodes, self.fixed(best)
        value = measures and self.scale.value(measures)
        if (shown := len(np.unique(self.steps.slice[self._held(best)]))) < max(2, slices / 2):
            return Finding(None, value, None, f"Only {shown} of the {slices} slices were held at {best:g} Hz.")
        return Finding(value, value, across(np.zeros(slices)).interval())

    def _depends_on_pacing(self, chosen: Floats, best: float) -> bool:
        """Whether how often the policy slows down depends on the rate that the logs gave."""
        steps = self.steps
        sides = [self._held(best), (steps.rate < best) & steps.periods.steady(steps.step)]
        slowed, counts = (
            np.array([np.bincount(steps.slice, side * values) for side in sides]) for values in (chosen < best, 1.0)
        )
        if (both := counts.all(axis=0)).sum() < 2:
            return True
        change = across(np.subtract(*slowed[:, both] / counts[:, both])).interval()
        return abs(change.estimate) > (_SURELY_DEPENDENT if change.low <= 0 <= change.high else _DEPENDENT)

    def following(self, chosen: Floats, best: float) -> tuple[Finding, Measures | None]:
        """Of the policy that would have `chosen` these rates, each by a fit that never saw the slice.

        The choices are replayed on the logs, which is fair only if pacing does not move what they go by.
        """
        steps, steady, fixed = self.steps, self.keeping(best), self.fixed(best)
        if steady.reason or not fixed or np.all(chosen == best):
            return steady, None if steady.reason else fixed
        own, places = Periods(chosen, steps.periods.first), 2 * np.unique(chosen, return_inverse=True)[1]
        fresh, logged_fresh = (periods.fresh(_FRESH_SECONDS / steps.step) for periods in (own, steps.periods))
        # A rate that follows a faster one is flattered by it, unless the policy too has just stepped down.
        alike = (steps.rate == chosen) & ~steps.seizing & ~(logged_fresh & (steps.periods.rose != (chosen >= best)))
        brief = own.lengths * steps.step < _SHORTEST_HOLD_SECONDS
        wanted, logged = np.where(brief, -1, places + fresh), np.where(alike, places + logged_fresh, -1)
        seizures, ratios = self._seizures(wanted, logged, steps.onsets)
        reason = None
        if support.untried(ratios, steps.share):
            reason = "It changes the rate sooner, or in other situations, than the logs ever did."
        elif self._depends_on_pacing(chosen, best):
            reason = (
                "It goes by signs that pacing itself changes, so the logs do not show where its choices would lead."
            )
        if reason:
            return Finding(None, steady.usual_care, None, reason), None
        measures = Measures(seizures, self._mean(chosen))
        # A seizure that the best rate has not yet had could only add to the gain.
        gain = self.scale.returns(measures) - replace(self.scale.returns(fixed), unseen=0.0)
        low, high = gain.interval().low, gain.with_unseen(self.scale.returns(fixed).unseen).interval().high
        return Finding(self.scale.value(measures), steady.usual_care, Interval(gain.value, low, high)), measures
