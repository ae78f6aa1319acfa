"""Whether the data can say what a policy would do."""

import numpy as np

from titra.arrays import Floats
from titra.data.trajectories import Trajectories
from titra.evaluation.estimators import Ratios
from titra.evaluation.intervals import Estimate, Interval

MOST_UNTRIED, FARTHEST, WIDEST = 0.1, 2.0, 0.8
_UNTRIED = (
    "In {:.0%} of its {} the policy takes an action that clinicians never, or almost never, took after such a history."
)
HIDDEN_DRIVERS = (
    "Something that the table does not record guided treatment: some patients were treated more than their records "
    "explain, step after step. Add what clinicians went by, or the known propensities."
)


CENSORED_BY_TREATMENT = (
    "Patients were lost to follow-up more often after some treatments than after others, and the whole difference "
    "could be due to how those patients fared. Find their outcomes."
)


def untried_at_start(data: Trajectories, ratios: Ratios) -> str | None:
    """If most episodes open with an untried decision, nothing is known of what follows, however long they last."""
    share = ratios.untried[data.first].mean()
    return _UNTRIED.format(share, "first decisions") if share > 0.5 else None


def untried(ratios: Ratios, visits: Floats) -> str | None:
    """Why the policy cannot be judged, if too many of the decisions that it would meet have no precedent."""
    share = np.average(ratios.untried, weights=visits)
    if share <= MOST_UNTRIED and not ratios.logged.any():
        return "No row took an action that the policy would, so every weight is zero."
    return _UNTRIED.format(share, "decisions") if share > MOST_UNTRIED else None


def endless(data: Trajectories, visits: Floats, discount: float) -> str | None:
    if discount == 1 and data.ended.all() and visits.sum() > 10 * data.lengths.max() * data.episodes:
        return "Episodes may never end under this policy, so its value is not defined. Lower the discount."
    return None


def unprecedented(data: Trajectories, ratios: Ratios, visits: Floats) -> str | None:
    """Why only a Markov model could judge the policy, if no record comes near its whole course of treatment.

    It takes about exp(divergence) records to hold a precedent for a typical course (Chatterjee and Diaconis 2018).
    """
    if visits @ ratios.divergence / data.episodes <= FARTHEST * np.log(len(data)):
        return None
    return (
        "The policy departs from usual care so often in a row that no patient was treated anything like it throughout. "
        "Judge a shorter course, or one nearer to usual care."
    )


def could_fall(gain: Interval, shifts: Floats) -> bool:
    """Whether one of these shifts would take a gain that excludes zero as far as zero."""
    return bool(0 < gain.low < -shifts.min() or 0 > gain.high > -shifts.max())


def too_wide(gain: Estimate, span: float) -> str | None:
    """Why an estimate says nothing, if its interval is nearly as wide as the `span` of the possible values."""
    interval = gain.interval()
    if interval.high - interval.low <= WIDEST * span:
        return None
    return (
        "Too few patients were treated as the policy would treat them: its interval spans nearly all possible values."
    )
