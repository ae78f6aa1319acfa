"""The methods and settings that a study compares unless it is told otherwise."""

from dataclasses import fields, replace
from pkgutil import resolve_name
from typing import Any

from titra.errors import SettingError
from titra.learn.catalogue import METHODS
from titra.learn.forests.fitted_q import FittedQ
from titra.learn.learner import Cloning, Deferral, Learner
from titra.learn.networks.actor_critic import ActorCritic
from titra.learn.networks.deep_q import BatchConstrainedQ
from titra.learn.networks.network_learner import NetworkLearner

# The others never won clearly on a process of the benchmark.
_RIVALS = FittedQ, Cloning, BatchConstrainedQ, ActorCritic
_CAUTIOUS = 1.5
# A study fits each network several times, and small networks have settled by then.
_STEPS = 5_000


def learners(method: str | None, **settings: Any) -> list[Learner]:
    """The method named, or else all of them, each with the settings that it takes."""
    if method is not None and method not in METHODS:
        raise SettingError(f"There is no method {method!r}. Choose one of {', '.join(METHODS)}.")
    named = (resolve_name(path) for name, path in METHODS.items() if method in (None, name))
    kinds = {kind: {it.name for it in fields(kind) if it.init} for kind in named}
    if unused := settings.keys() - set().union(*kinds.values()):
        raise SettingError(f"--{min(unused).replace('_', '-')} does not apply to {method}. Leave it out.")
    return [kind(**{key: settings[key] for key in names & settings.keys()}) for kind, names in kinds.items()]


def default_candidates(method: str | None = None, **settings: Any) -> list[Learner]:
    """The method named. Without one, fitted Q iteration, its rivals, and any other method that a setting is for.

    Fitted Q iteration comes again with more caution, unless that is set. Where the methods are compared, deferring
    stands in for cloning, and networks keep to the clinicians' actions.
    """
    first, *others = learners(method, **({"steps": _STEPS} if method is None else {}) | settings)
    usual = {field.name for kind in _RIVALS for field in fields(kind) if field.init}
    others = [other for other in others if type(other) in _RIVALS or vars(other).keys() & settings.keys() - usual]
    others = [replace(other, supported=True) if isinstance(other, NetworkLearner) else other for other in others]
    cautious = [replace(first, caution=_CAUTIOUS)] if isinstance(first, FittedQ) and "caution" not in settings else []
    return with_fallback([first, *cautious, *others])


def with_fallback(candidates: list[Learner]) -> list[Learner]:
    """A clone that is not the preferred candidate is there to stand for usual care, and deferring does that exactly."""
    return candidates[:1] + [Deferral(**vars(it)) if type(it) is Cloning else it for it in candidates[1:]]


def names(candidates: list[Learner]) -> list[str]:
    """Each method, with the settings that tell it from the first candidate of its kind."""
    found = []
    for learner in candidates:
        first = next(it for it in candidates if type(it) is type(learner))
        own = ((it.name, getattr(learner, it.name)) for it in fields(learner))
        changes = [f"{name} {value}" for name, value in own if value != getattr(first, name)]
        found.append(", ".join([learner.method, *changes]))
    return found
