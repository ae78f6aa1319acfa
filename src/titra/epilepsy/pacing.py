"""A core policy together with what it takes to apply it to a signal."""

import os
from dataclasses import asdict, dataclass, replace

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.detector import Detector
from titra.epilepsy.easing import Plan
from titra.epilepsy.features import NAMES, Framing
from titra.epilepsy.logs import RECENT_NAMES
from titra.errors import PolicyFileError
from titra.learn.policies.policy import Policy, load
from titra.learn.rules.shelf import forest_arrays, stored_forest
from titra.sealed import DAMAGE

_PLACES = {name: place for place, name in enumerate(NAMES + RECENT_NAMES)}


def choose(policy: Policy, state: Floats) -> Floats:
    """A fresh decision in Hz for each state: the features, then the recent rates."""
    x, allowed = state[:, [_PLACES[name] for name in policy.columns]], np.ones((len(state), len(policy.actions)), bool)
    return np.array(policy.actions, float)[policy.decide(x, allowed).argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class Pacing:
    """`best` is the best fixed rate in the logs that `policy` was learned from."""

    policy: Policy
    sampling_rate: float
    framing: Framing
    best: float
    detector: Detector
    easing: Plan | None

    @property
    def stored(self) -> Policy:
        """One file serves the controller, and `titra recommend` on a table of features."""
        about = {
            "sampling_rate": self.sampling_rate,
            "framing": asdict(self.framing),
            "best": self.best,
            "easing": self.easing and self.easing._asdict(),
        }
        arrays = forest_arrays("detector", self.detector.trees, self.detector.shares)
        return replace(self.policy, scope=None, schedule=None, use={"pacing": about}, use_arrays=arrays)

    @classmethod
    def of(cls, policy: Policy, source: object = "The policy") -> "Pacing":
        if "pacing" not in policy.use:
            raise PolicyFileError(f"{source} was not learned from recordings. Give one from `titra epilepsy study`.")
        try:
            about = policy.use["pacing"]
            detector = Detector(*stored_forest(policy.use_arrays, "detector", len(NAMES), 1))
            easing = about["easing"] and Plan(**{key: float(value) for key, value in about["easing"].items()})
            rates = np.array(policy.actions, float)
            sound = (
                set(policy.columns) <= set(_PLACES)
                and policy.encoder.width + len(policy.restricted) == len(policy.columns)
                and np.all((rates >= 0) & (rates < np.inf))
                and float(about["best"]) in rates
                and (not easing or easing.rate in rates)
            )
            if not sound:
                raise ValueError("inconsistent contents")
            framing = Framing(**{key: float(value) for key, value in about["framing"].items()})
            return cls(policy, float(about["sampling_rate"]), framing, float(about["best"]), detector, easing)
        except DAMAGE as error:
            raise PolicyFileError(f"{source} is damaged. Copy it again, or run the study again.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Pacing":
        return cls.of(load(path), path)
