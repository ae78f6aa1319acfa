"""The test of the model: fitted again on each walk's first half, it foretells the second beside simpler methods."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from titra.arrays import Floats
from titra.gait.baselines import arfima, autoregressive
from titra.gait.features import NAMES, named
from titra.gait.model import random_for
from titra.gait.pooled.fitting import fit_model
from titra.gait.pooled.halves import first_half, halves
from titra.gait.pooled.model import DRAWS, MEASURES, PooledModel, measured, summarised
from titra.gait.roles import FEWEST_FOR_SD, Role
from titra.parallel import distribute

_SERIES: dict[str, Callable[[Floats, int, int, np.random.Generator], Floats]] = {
    "ar1": autoregressive,
    "arfima": partial(arfima, order=0),
    "arfima1": partial(arfima, order=1),
}
# The weight of the walker's own first half in the blend. The group's median has the rest.
_OWN_SHARE = 0.7
_TEN = slice(len(NAMES))


class Forecast(NamedTuple):
    """Of one second half. Each array holds `MEASURES`, and `low` and `high` bound the network's 90% intervals."""

    observed: Floats
    methods: dict[str, Floats]
    low: Floats
    high: Floats


def forecasts(roles: list[Role], seed: int) -> dict[str, Forecast]:
    """By subject. A second half lends only its length, because several features depend on that."""
    walks = {walk.subject: walk for role in roles for walk in role.walks}
    pairs = {subject: pair for subject, walk in walks.items() if (pair := halves(walk.usable))}
    first_halves = [role.cut(first_half) for role in roles]
    model = fit_model(first_halves, {})
    found = distribute(_forecast, (model, pairs, seed), pairs, label="Foretelling the second halves")
    by_subject = dict(zip(pairs, found, strict=True))
    for role in roles:
        members = [by_subject[walk.subject].methods for walk in role.walks if walk.subject in pairs]
        for methods in members:
            methods["median"] = np.median([other["own"] for other in members], axis=0)
            methods["blend"] = _OWN_SHARE * methods["own"] + (1 - _OWN_SHARE) * methods["median"]
    return by_subject


def _forecast(shared: tuple[PooledModel, dict[str, tuple[Floats, Floats]], int], subject: str) -> Forecast:
    model, pairs, seed = shared
    (first, second), random = pairs[subject], random_for(subject, seed)
    network, low, high = model.forecast(subject, len(second), seed=seed).to_numpy().T
    series = {name: summarised(draw(first, len(second), DRAWS, random))["median"] for name, draw in _SERIES.items()}
    methods = {"network": network} | {name: medians.to_numpy() for name, medians in series.items()}
    return Forecast(measured(second), methods | {"own": measured(first)}, low, high)


def scored(role: Role, found: Mapping[str, Forecast]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The role's table of errors, and each subject's record. Errors are in SD between the role's second halves."""
    own = {walk.subject: found[walk.subject] for walk in role.walks if walk.subject in found}
    if not own:
        return {"scored": 0, "methods": {}}, {}
    observed, low, high = (
        np.array([getattr(one, name) for one in own.values()]) for name in ("observed", "low", "high")
    )
    scale, inside = role.scale_of(observed[:, _TEN]), ((low <= observed) & (observed <= high))[:, _TEN]
    differences = {
        method: np.abs([one.methods[method] for one in own.values()] - observed)
        for method in next(iter(own.values())).methods
    }
    errors = {method: (missed[:, _TEN] / scale).mean(axis=1) for method, missed in differences.items()}
    table = {
        method: {
            "differences": named(missed[:, _TEN].mean(axis=0)),
            "errors": named(missed[:, _TEN].mean(axis=0) / scale),
            "error": errors[method].mean(),
            "excess": _paired(errors[method] - errors["network"]),
            "cv_error": missed[:, -1].mean(),
            "cv_excess": _paired(missed[:, -1] - differences["network"][:, -1]),
        }
        for method, missed in differences.items()
    }
    records = {
        subject: {name: dict(zip(MEASURES, getattr(one, name), strict=True)) for name in ("observed", "low", "high")}
        | {"methods": {name: dict(zip(MEASURES, values, strict=True)) for name, values in one.methods.items()}}
        | {"errors": {method: error[row] for method, error in errors.items()}}
        for row, (subject, one) in enumerate(own.items())
    }
    coverage = {"coverage": inside.mean(), "coverage_by_feature": named(inside.mean(axis=0))}
    return {"scored": len(own), "scale": named(scale), "methods": table} | coverage, records


def _paired(excess: Floats) -> dict[str, float] | None:
    """The mean over subjects with its 90% interval, if there are enough of them."""
    if len(excess) < FEWEST_FOR_SD:
        return None
    reach = stdtrit(len(excess) - 1, 0.95) * excess.std(ddof=1) / np.sqrt(len(excess))
    return {"estimate": excess.mean(), "low": excess.mean() - reach, "high": excess.mean() + reach}
