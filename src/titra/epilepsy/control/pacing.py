"""A core policy together with what it takes to apply it to a signal."""

import os
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.control.experience import Experience
from titra.epilepsy.signals.detector import Detector
from titra.epilepsy.signals.features import NAMES, Framing
from titra.epilepsy.signals.logs import RECENT_NAMES
from titra.epilepsy.signals.recordings import require_rate
from titra.epilepsy.signals.rewards import Rewards
from titra.errors import PolicyFileError
from titra.learn.policies.policy import Policy, load
from titra.learn.rules.improvement import ActionValues, Caution, Layer
from titra.learn.rules.shelf import forest_arrays, stored_forest
from titra.sealed import DAMAGE

_PLACES = {name: place for place, name in enumerate(NAMES + RECENT_NAMES)}
_FLAGS = "portable", "guarded", "titrates"
_FASTEST = 1e6


def greedy(layer: Layer) -> ActionValues:
    """The rule that takes the action of the highest value."""
    return ActionValues((layer,), 0.0, Caution(0, 0), None)


def choose(policy: Policy, state: Floats) -> Floats:
    """A fresh decision in Hz for each state: the features, then the recent rates."""
    x, allowed = state[:, [_PLACES[name] for name in policy.columns]], np.ones((len(state), len(policy.actions)), bool)
    return np.array(policy.actions, float)[policy.decide(x, allowed).argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class Pacing:
    """`best` is the best fixed rate in the logs that `policy` was learned from.

    A `portable` one reads only features that outlast a change of sampling rate. A `guarded` one goes below `best` only
    while the slice is calm and within its budget. One that `titrates` has had titration confirmed by a study.
    `eased` is the rate that a policy of 0.3.0 averaged in place of `best`. `promising` holds the values of a
    rule that the logs favour but do not vouch for, which only a titrating controller follows.
    """

    policy: Policy
    sampling_rate: float
    framing: Framing
    best: float
    detector: Detector
    rewards: Rewards = field(default_factory=Rewards)
    experience: Experience = field(default_factory=Experience)
    portable: bool = False
    guarded: bool = False
    titrates: bool = False
    eased: float | None = None
    promising: Layer | None = None

    @cached_property
    def when_titrating(self) -> Policy:
        return replace(self.policy, rule=greedy(self.promising)) if self.promising else self.policy

    @property
    def rates(self) -> Floats:
        return np.array(self.policy.actions, float)

    def require_rate(self, source: object, sampling_rate: float) -> None:
        least = self.framing.least_rate if self.portable else np.inf
        require_rate(source, sampling_rate, self.sampling_rate, least=least)

    @property
    def stored(self) -> Policy:
        """One file serves the controller, and `titra recommend` on a table of features."""
        about = {name: getattr(self, name) for name in ("sampling_rate", "best", "eased", *_FLAGS)}
        about |= {"framing": asdict(self.framing), "rewards": asdict(self.rewards)}
        about["alarm_frames"] = self.detector.frames
        arrays = forest_arrays("detector", self.detector.trees, self.detector.shares) | self.experience.arrays
        if self.promising:
            arrays |= forest_arrays("promising", self.promising.trees, self.promising.table)
        return replace(self.policy, scope=None, schedule=None, use={"pacing": about}, use_arrays=arrays)

    @classmethod
    def of(cls, policy: Policy, source: object = "The policy") -> "Pacing":
        if "pacing" not in policy.use:
            raise PolicyFileError(f"{source} was not learned from recordings. Give one from `titra epilepsy study`.")
        try:
            about, rates = dict(policy.use["pacing"]), np.array(policy.actions, float)
            best, eased = float(about["best"]), about.get("eased")
            frames = int(about.get("alarm_frames", 1))
            if plan := about.get("easing"):
                eased = round(best - plan["share"] * (best - plan["rate"]), 6)
            sound = (
                set(policy.columns) <= set(_PLACES)
                and policy.encoder.width + len(policy.restricted) == len(policy.columns)
                and np.all((rates >= 0) & (rates < _FASTEST))
                and best in rates
                and frames >= 1
                and (eased is None or 0 <= eased <= best)
            )
            if not sound:
                raise ValueError("inconsistent contents")
            promising = None
            if "promising.nodes" in policy.use_arrays:
                forest = stored_forest(policy.use_arrays, "promising", len(policy.columns), 2 * len(rates))
                promising = Layer(*forest, shrinkage=0.0)
            return cls(
                policy,
                float(about["sampling_rate"]),
                Framing(**{key: float(value) for key, value in about["framing"].items()}),
                best,
                Detector(*stored_forest(policy.use_arrays, "detector", len(NAMES), 1), frames),
                Rewards(**{key: float(value) for key, value in about.get("rewards", {}).items()}),
                Experience.stored(policy.use_arrays),
                eased=None if eased is None else float(eased),
                promising=promising,
                **{name: bool(about.get(name)) for name in _FLAGS},
            )
        except DAMAGE as error:
            raise PolicyFileError(f"{source} is damaged. Copy it again, or run the study again.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Pacing":
        return cls.of(load(path), path)
