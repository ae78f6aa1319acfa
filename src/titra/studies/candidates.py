"""The methods and settings that a study compares unless it is told otherwise."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from titra.data.trajectories import Trajectories
from titra.errors import SettingError
from titra.learn.actor_critic import ActorCritic, SupervisedActorCritic
from titra.learn.deep_q import BatchConstrainedQ, ConservativeQ
from titra.learn.fitted_q import FittedQ
from titra.learn.learner import Cloning, Learner

# In order of preference.
METHODS: dict[str, type[Learner]] = {
    kind.method: kind
    for kind in (FittedQ, Cloning, ConservativeQ, BatchConstrainedQ, SupervisedActorCritic, ActorCritic)
}

_HOLDS = 2, 4, 8, 16, 32
_CAUTIOUS = 1.5
# A study fits each network several times, and small networks have settled by then.
_STEPS = 5_000


def learners(method: str | None, **settings: Any) -> list[Learner]:
    """The method named, or else all of them, each with the settings that it takes."""
    if method is not None and method not in METHODS:
        raise SettingError(f"There is no method {method!r}. Choose one of {', '.join(METHODS)}.")
    kinds = {
        kind: {it.name for it in fields(kind) if it.init} for name, kind in METHODS.items() if method in (None, name)
    }
    if unused := settings.keys() - set().union(*kinds.values()):
        raise SettingError(f"--{min(unused).replace('_', '-')} does not apply to {method}. Leave it out.")
    return [kind(**{key: settings[key] for key in names & settings.keys()}) for kind, names in kinds.items()]


def default_candidates(data: Trajectories, method: str | None = None, **settings: Any) -> list[Learner]:
    """`learners`, and fitted Q iteration again with more caution and with longer holds, unless those are set."""
    first, *others = learners(method, **({"steps": _STEPS} if method is None else {}) | settings)
    if not isinstance(first, FittedQ):
        return [first, *others]
    # The longest hold that leaves a typical episode three decisions, and a quarter of it.
    holds = [hold for hold in _HOLDS if 3 * hold <= np.median(data.lengths)][::-2][:2]
    variants: list[dict[str, Any]] = [{"caution": _CAUTIOUS}, *({"hold": hold} for hold in sorted(holds))]
    return [first, *(replace(first, **it) for it in variants if not it.keys() & settings.keys()), *others]


def names(candidates: list[Learner]) -> list[str]:
    """Each method, with the settings that tell it from the first candidate of its kind."""
    found = []
    for learner in candidates:
        first = next(it for it in candidates if type(it) is type(learner))
        own = ((it.name, getattr(learner, it.name)) for it in fields(learner))
        changes = [f"{name} {value}" for name, value in own if value != getattr(first, name)]
        found.append(", ".join([learner.method, *changes]))
    return found
