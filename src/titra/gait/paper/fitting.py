"""The two steps of fitting, each with its checks: a base network for a role, then a network for each subject."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from titra.arrays import Floats
from titra.data.names import listing
from titra.errors import SettingError
from titra.gait.anatomy import Weights
from titra.gait.baselines import autoregressive
from titra.gait.features import SEARCHED, all_features, named, spectrum
from titra.gait.model import random_for
from titra.gait.paper.network import simulate
from titra.gait.paper.objective import Objective
from titra.gait.paper.search import LONG_RUN, genetic_search, is_steady, random_search
from titra.gait.paper.settings import Search
from titra.gait.paper.training import MEMORISED, train
from titra.gait.paper.weights import ADJUSTABLE, untrained
from titra.gait.roles import Role
from titra.gait.walks.cohort import LeftOut
from titra.gait.walks.walk import Walk

_REPEATS = 16


def r_squared(real: Floats, simulated: Floats) -> float:
    return float(1 - np.mean((real - simulated) ** 2) / real.var())


def choose_base(role: Role, subject: str | None, left_out: Sequence[LeftOut]) -> Walk:
    """The subject named, or else the one whose features are nearest the rest of the group's."""
    by_id = {walk.subject: walk for walk in role.walks}
    if subject is None:
        scaled = (role.features / role.scale)[:, : len(SEARCHED)]
        return role.walks[np.argmin([np.abs(scaled - row).mean() for row in scaled])]
    if subject not in by_id:
        choices = f"Choose one of the {role.name}: {listing(list(by_id), 40)}."
        raise SettingError(f"{subject!r} cannot be the base. {dict(left_out).get(subject, choices)}")
    return by_id[subject]


def fit_base(walk: Walk, seed: int) -> tuple[Weights, dict[str, Any]]:
    """The base network, and its record. A second one sees two thirds of the walk, to test whether it predicts."""
    start, real = untrained(seed), walk.strides[:MEMORISED]
    weights, seen = train(start, real), 2 * len(real) // 3
    simulated, forecast = simulate(weights, len(real)), simulate(train(start, real[:seen]), len(real))
    return weights, {
        "subject": walk.subject,
        "r_squared": r_squared(real, simulated),
        "forecast_r_squared": r_squared(real[seen:], forecast[seen:]),
        "forecast_from": seen,
        "series": {"real": real, "simulated": simulated, "forecast": forecast},
        "spectra": {"real": spectrum(real), "simulated": spectrum(simulated)},
    }


def fit_subject(walk: Walk, role: Role, base: Weights, search: Search, seed: int) -> tuple[Weights, dict[str, Any]]:
    """The subject's network, and its record beside the controls."""
    random = random_for(walk.subject, seed)
    length, real, searched = len(walk.strides), all_features(walk.strides), slice(len(SEARCHED))
    objective = Objective(base, ADJUSTABLE[role.name], search.tolerance, length, real[searched], role.scale[searched])
    weights = genetic_search(objective, search, random)

    long_run = simulate(weights, max(LONG_RUN, (_REPEATS + 1) * length))
    simulated, later = long_run[:length], long_run[length : (_REPEATS + 1) * length]
    walks = {
        "genetic": simulated,
        "later": later.reshape(_REPEATS, length),
        "unadjusted": simulate(base, length),
        "random": simulate(random_search(objective, search, random), length),
        "ar1": autoregressive(walk.strides, length, _REPEATS, random),
    }
    features = {method: all_features(np.atleast_2d(strides)) for method, strides in walks.items()}
    return weights, {
        **walk.audit,
        "role": role.name,
        "real": named(real),
        "methods": {
            method: {"features": named(found.mean(axis=0))} | score(np.abs(found - real).mean(axis=0), role.scale)
            for method, found in features.items()
        },
        "largest_change": max(_change(before, after) for before, after in zip(base, weights, strict=True)),
        "long_run_variance_ratio": long_run[:LONG_RUN].var() / simulated.var(),
        "steady": is_steady(weights, length),
        "series": {"real": walk.strides, "simulated": simulated},
        "spectra": {"real": spectrum(walk.strides), "simulated": spectrum(simulated)},
    }


def score(differences: Floats, scale: Floats) -> dict[str, Any]:
    """Absolute differences in the ten features, the same in units of `scale`, and their means."""
    errors = differences / scale
    return {
        "differences": named(differences),
        "errors": named(errors),
        "error": errors[: len(SEARCHED)].mean(),
        "unseen_error": errors[len(SEARCHED) :].mean(),
    }


def _change(before: Floats, after: Floats) -> float:
    return float(np.abs(after[before != 0] / before[before != 0].astype(float) - 1).max(initial=0))
