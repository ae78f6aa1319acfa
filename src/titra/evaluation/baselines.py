"""Cloning, random actions and each constant action, and whether a policy beats them."""

from typing import NamedTuple

import numpy as np

from titra.evaluation.intervals import Estimate, Interval
from titra.evaluation.scoring import Scorer
from titra.evaluation.support import too_wide
from titra.parallel import parallel_map, side_by_side
from titra.progress import stage


class Baseline(NamedTuple):
    """A simpler rival of the policy, by the leading estimator.

    Attributes
    ----------
    value, gain : Interval or None
        The rival's value, and its gain over usual care.
    reason : str or None
        Why there are none.
    lead : Interval or None
        The policy's value less the rival's, on the same patients.
    """

    value: Interval | None
    gain: Interval | None
    reason: str | None
    lead: Interval | None


def baselines(scorer: Scorer, cloning: Estimate | str) -> dict[str, Baseline]:
    """`cloning` is the gain of a clone of usual care."""
    data, allowed = scorer.data, scorer.target.allowed
    logged = allowed & (np.arange(allowed.shape[1]) < len(data.actions))

    def gain(name: str) -> Estimate | str:
        if name in codes:
            target = scorer.target.constant(data, codes[name])
        else:
            target = scorer.target.steady(logged / logged.sum(axis=1, keepdims=True))
        found = scorer.roughly(target).leading_gain
        advance()
        return found

    codes = {f"Always {label}": code for code, label in enumerate(data.actions)}
    names = ["Random", *codes]
    with stage("Scoring the baselines", len(names)) as advance:
        gains = [cloning, *parallel_map(gain, names, side_by_side(data.working_memory // 3))]
    own = scorer.leading_gain

    def lead(other: Estimate | str) -> Interval | None:
        if isinstance(own, str) or isinstance(other, str) or too_wide(own - other, scorer.usual.span):
            return None
        return (own - other).interval(scorer.usual.gain_bounds)

    return {name: Baseline(*scorer.score(it), lead(it)) for name, it in zip(["Cloning", *names], gains, strict=True)}
