"""Differences and ratios of values on the same patients, with intervals that allow for how many are looked at."""

from collections.abc import Mapping, Sequence
from itertools import combinations, starmap
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from titra.arrays import Floats
from titra.evaluation import support
from titra.evaluation.further import as_risks, direction
from titra.evaluation.intervals import LEVEL, Estimate, Interval
from titra.evaluation.scoring import Scorer, UsualCare, verdict

_DRAWS = 20_000


def joint_level(gains: Sequence[Estimate]) -> float:
    """The level for each interval at which all hold together in 95%: every gain's, and every pair's difference's.

    It comes from the largest standardised error in draws from the gains' joint normal law (Hothorn, Bretz and
    Westfall 2008). So protocols that are nearly alike cost less than Bonferroni's bound would.
    """
    if len(gains) < 2:
        return LEVEL
    influences = np.stack([it.influence for it in gains])
    covariance = np.cov(influences) * influences.shape[1] + np.diag([it.unseen for it in gains])
    sizes, axes = np.linalg.eigh(covariance)
    root = np.vstack([np.zeros(len(gains)), axes * np.sqrt(np.maximum(sizes, 0))])
    errors, largest = root @ np.random.default_rng(0).normal(size=(len(gains), _DRAWS)), np.zeros(_DRAWS)
    for at in range(1, len(root)):
        spread = np.linalg.norm(root[at] - root[:at], axis=1)
        apart = spread > 1e-6 * np.abs(root).max()
        standard = np.abs(errors[at] - errors[:at])[apart] / spread[apart, None]
        largest = np.maximum(largest, standard.max(axis=0, initial=0))
    return max(float(2 * ndtr(np.quantile(largest, LEVEL)) - 1), LEVEL)


def ratio(difference: Estimate, against: Estimate, level: float) -> Interval | None:
    """1 + difference / against, for two risks. None unless `against` is clearly not zero.

    The interval is Fieller's (1954): each r at which difference - (r - 1) against could be zero. So it holds 1 exactly
    when the difference's own interval holds 0.
    """
    error, patients = difference.standard_error, len(difference.influence)
    critical = ((difference.interval(level=level).high - difference.value) / error) ** 2 if error else 0.0
    covariance = np.cov(difference.influence, against.influence)[0, 1] * patients
    # The ends solve a d^2 - 2 b d + c = 0, where d = r - 1.
    a = against.value**2 - critical * against.standard_error**2
    b, c = difference.value * against.value - critical * covariance, difference.value**2 - critical * error**2
    if a <= 0:
        return None
    half = max(b**2 - a * c, 0) ** 0.5
    return Interval(
        *(max(float(1 + it), 0) for it in (difference.value / against.value, (b - half) / a, (b + half) / a))
    )


class Judged(NamedTuple):
    """A protocol's gain, or why it has none, and how the patients who were lost could shift it."""

    gain: Estimate | str
    shifts: Floats

    @classmethod
    def of(cls, scorer: Scorer) -> "Judged":
        if isinstance(gain := scorer.leading_gain, str):
            return cls(gain, np.zeros(2))
        return cls(gain, scorer.lost_patients_shifts(scorer.leader))


class Scored(NamedTuple):
    """One protocol against usual care.

    Attributes
    ----------
    verdict : str
        As for a `Result`. For a further outcome it says "higher" and "lower" in place of "better" and "worse".
    reason : str or None
        Why the verdict is "unsupported". The intervals are then None.
    value : Interval
        With a 95% interval of its own.
    gain, ratio : Interval
        The value less that of usual care, and for a risk, over it. They allow for the number of comparisons.
    pointwise : Interval
        The gain, had this been the only comparison.
    """

    verdict: str
    reason: str | None = None
    value: Interval | None = None
    gain: Interval | None = None
    ratio: Interval | None = None
    pointwise: Interval | None = None


class Contrast(NamedTuple):
    """One protocol against another, on the same patients.

    Attributes
    ----------
    protocol, against : str
        Their names. The second is subtracted from the first.
    verdict, reason, difference, ratio, pointwise
        As in `Scored`, whose gain is here the `difference`.
    """

    protocol: str
    against: str
    verdict: str
    reason: str | None = None
    difference: Interval | None = None
    ratio: Interval | None = None
    pointwise: Interval | None = None


class SideBySide(NamedTuple):
    """All protocols on one further outcome.

    Attributes
    ----------
    usual_care, protocols, contrasts, level
        As for a `Comparison`.
    """

    usual_care: Interval
    protocols: dict[str, Scored]
    contrasts: list[Contrast]
    level: float


def side_by_side(usual: UsualCare, judged: Mapping[str, Judged], *, main: bool, risk: bool) -> SideBySide:
    """Only the `main` outcome is known to have a better side."""
    level = joint_level([it.gain for it in judged.values() if isinstance(it.gain, Estimate)])
    flipped, word = main and usual.nuisance.data.events, verdict if main else direction

    def shown(interval: Interval) -> Interval:
        return as_risks(interval) if flipped else interval

    def compared(gain: Estimate, other: Estimate | None) -> tuple[str, Interval, Interval | None, Interval]:
        difference, against = (gain - other, usual.plus(other)) if other else (gain, usual.estimate)
        together, alone = (difference.interval(usual.gain_bounds, it) for it in (level, LEVEL))
        return word(together), shown(together), ratio(difference, against, level) if risk else None, shown(alone)

    def scored(gain: Estimate | str) -> Scored:
        if isinstance(gain, str):
            return Scored("unsupported", gain)
        said, *intervals = compared(gain, None)
        return Scored(said, None, shown(usual.plus(gain).interval(usual.bounds)), *intervals)

    def contrast(name: str, against: str) -> Contrast:
        (gain, ours), (other, theirs) = judged[name], judged[against]
        if isinstance(gain, str) or isinstance(other, str):
            reason: str | None = f"There is no estimate for {name if isinstance(gain, str) else against}."
        elif support.could_fall((gain - other).interval(level=level), ours - theirs):
            reason = support.CENSORED_BY_TREATMENT
        elif not (reason := support.too_wide(gain - other, usual.span)):
            said, *intervals = compared(gain, other)
            return Contrast(name, against, said, None, *intervals)
        return Contrast(name, against, "unsupported", reason)

    protocols = {name: scored(it.gain) for name, it in judged.items()}
    return SideBySide(shown(usual.interval), protocols, list(starmap(contrast, combinations(judged, 2))), level)
