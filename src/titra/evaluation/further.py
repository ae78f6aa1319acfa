"""What else is asked of a policy on the same weights: further outcomes, and the risk at earlier times."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from titra.data.events import COMPETING, EVENT
from titra.evaluation.intervals import Interval
from titra.evaluation.scoring import Scorer, UsualCare

Direction = Literal["higher", "lower", "unclear", "unsupported"]
_LOST_UNEVENLY = "Patients were lost sooner after some treatments, and so had less time to show this outcome."


def direction(difference: Interval | None) -> Direction:
    """titra is not told which way a further outcome is good, so it only says which way it moves."""
    if difference is None:
        return "unsupported"
    return "higher" if difference.low > 0 else "lower" if difference.high < 0 else "unclear"


def as_risks(found: Any) -> Any:
    """With every interval in it turned round, since an event is a reward of -1."""
    if isinstance(found, Interval):
        return Interval(0 - found.estimate, 0 - found.high, 0 - found.low)
    if isinstance(found, dict):
        return {key: as_risks(it) for key, it in found.items()}
    if isinstance(found, list):
        return list(map(as_risks, found))
    return found._make(map(as_risks, found)) if hasattr(found, "_make") else found


class Outcome(NamedTuple):
    """A further outcome under usual care and under a policy.

    Attributes
    ----------
    verdict : {"higher", "lower", "unclear", "unsupported"}
        Which way the policy moves it. titra is not told which way is good.
    usual_care, value, gain : Interval or None
        Its total under usual care and under the policy, and their difference.
    reason : str or None
        Why the policy has no estimate.
    """

    verdict: Direction
    usual_care: Interval
    value: Interval | None
    gain: Interval | None
    reason: str | None


class Curve(NamedTuple):
    """An event's risk by each of several times.

    Attributes
    ----------
    time : list of float
        The last is the horizon.
    estimate, low, high : list of float
        The risks, and the ends of their pointwise 95% intervals.
    """

    time: list[float]
    estimate: list[float]
    low: list[float]
    high: list[float]


@dataclass(frozen=True, eq=False)
class Further:
    """The models of one table's other outcomes, which all policies share."""

    usual: UsualCare

    @cached_property
    def outcomes(self) -> dict[str, UsualCare]:
        """By column. A competing event is one too."""
        nuisance, found = self.usual.nuisance, {}
        if (events := nuisance.data.events) and events.competing:
            competing = nuisance.about(nuisance.tails.happened(COMPETING, events.horizon), (0.0, 1.0))
            found[events.competing] = replace(self.usual, nuisance=competing)
        followed, uneven = np.ones(1), None
        if events and nuisance.data.outcomes:
            followed = nuisance.tails.followed
            uneven = _LOST_UNEVENLY if nuisance.tails.follows_treatment(nuisance.treatment) else None
        for name, column in nuisance.data.outcomes.items():
            found[name] = replace(self.usual, nuisance=nuisance.about(column * followed, None), unknowable=uneven)
        return found

    @cached_property
    def _earlier(self) -> list[UsualCare]:
        nuisance = self.usual.nuisance
        times = nuisance.data.events.times[:-1] if nuisance.data.events else ()
        return [replace(self.usual, nuisance=nuisance.until(-nuisance.tails.happened(EVENT, it), it)) for it in times]

    def scores(self, scorer: Scorer) -> dict[str, Outcome]:
        found = {name: scorer.on(usual).result for name, usual in self.outcomes.items()}
        return {name: Outcome(direction(it.gain), self.outcomes[name].interval, *it) for name, it in found.items()}

    def curve(self, scorer: Scorer | None = None) -> Curve | None:
        """The risk by each time, with pointwise intervals: under the scorer's policy, or else under usual care."""
        if (events := self.usual.nuisance.data.events) is None or (scorer and scorer.result.value is None):
            return None
        points: list[Any] = [it.interval for it in (*self._earlier, self.usual)]
        if scorer:
            scorers = [*map(scorer.on, self._earlier), scorer]
            points = [it.score(it.difference(scorer.leader)).value for it in scorers]
        # No risk is above a later one, and the last stays the estimate that the verdict rests on.
        estimate, low, high = np.minimum.accumulate(np.array(as_risks(points))[::-1])[::-1].T.tolist()
        return Curve(events.times.tolist(), estimate, low, high)
