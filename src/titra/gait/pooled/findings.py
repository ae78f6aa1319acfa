"""What fitted dopamine says beside the stride's CV, and what the model expects of treatments."""

from typing import Any

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.gait.pooled.model import PooledModel
from titra.gait.roles import FEWEST_FOR_SD, Role
from titra.gait.treatments import USUAL_DOSE

_RESAMPLES = 2_000
_BLOCKED = np.linspace(0, 1, 11)


def dopamine_findings(model: PooledModel, roles: list[Role], seed: int) -> dict[str, Any]:
    """Here each walker is fitted without the group's label, which would otherwise help dopamine and not the CV."""
    random, walks = np.random.default_rng(seed), [walk for role in roles for walk in role.walks]
    blind = np.array([model.walker(walk.strides, None).estimates[1] for walk in walks])
    cv, is_patient = np.array([walk.cv for walk in walks]), np.array([walk in roles[-1].walks for walk in walks])
    stage, age = (np.array([getattr(walk, fact) for walk in walks], float) for fact in ("stage", "age"))
    staged = is_patient & ~np.isnan(stage) & (roles[-1].name == "patients")
    aged = staged & ~np.isnan(age)
    return {
        "with_cv": _spearman(blind, cv) if len(walks) >= FEWEST_FOR_SD else None,
        "groups": _groups(blind, cv, is_patient, random) if len(roles) > 1 else None,
        "stage": _stage(blind[staged], cv[staged], stage[staged], random),
        "age": _age(blind[aged], age[aged], stage[aged]),
        "gap": _gap(model) if len(roles) > 1 else None,
    }


def what_ifs(model: PooledModel, subject: str) -> dict[str, Any]:
    """The subject's expected CV through the usual dose of levodopa, and at each strength of stimulation."""
    walker, course = model.subjects[subject], model.levodopa_response(subject)
    return {
        "levodopa": {
            "dose": USUAL_DOSE,
            "minutes": course.minutes.tolist(),
            "cv": course.cv.tolist(),
        },
        "stimulation": {"blocked": _BLOCKED, "cv": [model.expected_cv(walker, None, share) for share in _BLOCKED]},
    }


def _gap(model: PooledModel) -> dict[str, float]:
    """The groups' mean expected CV, and the healthy walkers' at the patients' median dopamine."""
    healthy, patients = ([one for one in model.subjects.values() if one.role == role] for role in model.roles)
    level = np.median([walker.estimates[1] for walker in patients])
    return {
        "dopamine": float(level),
        "healthy": float(np.mean([model.expected_cv(walker) for walker in healthy])),
        "moved": float(np.mean([model.expected_cv(walker, level) for walker in healthy])),
        "patients": float(np.mean([model.expected_cv(walker) for walker in patients])),
    }


def _groups(dopamine: Floats, cv: Floats, is_patient: Flags, random: np.random.Generator) -> dict[str, Any] | None:
    """The ratio of the groups' dopamine, and the area under the ROC curve of each measure."""
    sides = np.flatnonzero(~is_patient), np.flatnonzero(is_patient)
    if min(map(len, sides)) < FEWEST_FOR_SD:
        return None
    healthy, patients = (side[_resamples(len(side), random)] for side in sides)

    def area(worse: Floats) -> Floats:
        ranks = _ranks(np.hstack([worse[patients], worse[healthy]]))[:, : len(sides[1])]
        return (ranks.mean(axis=1) - (len(sides[1]) + 1) / 2) / len(sides[0])

    ratio = np.exp(np.log(dopamine)[patients].mean(axis=1) - np.log(dopamine)[healthy].mean(axis=1))
    return {"ratio": _interval(ratio)} | _compared(area(-dopamine), area(cv))


def _stage(dopamine: Floats, cv: Floats, stage: Floats, random: np.random.Generator) -> dict[str, Any] | None:
    """Rank correlations with the stage, of the loss of dopamine and of the CV."""
    if len(stage) < FEWEST_FOR_SD or np.ptp(stage) == 0:
        return None
    rows = _resamples(len(stage), random)
    return {"subjects": len(stage)} | _compared(
        _spearman(-dopamine[rows], stage[rows]), _spearman(cv[rows], stage[rows])
    )


def _age(dopamine: Floats, age: Floats, stage: Floats) -> dict[str, Any] | None:
    """Rank correlations of the loss of dopamine: with age, and with the stage once age is held fixed."""
    if len(age) < FEWEST_FOR_SD or np.ptp(age) == 0 or np.ptp(stage) == 0:
        return None
    with_age, with_stage, between = _spearman(-dopamine, age), _spearman(-dopamine, stage), _spearman(age, stage)
    with np.errstate(invalid="ignore", divide="ignore"):
        partial = (with_stage - with_age * between) / np.sqrt((1 - with_age**2) * (1 - between**2))
    return {"dopamine": with_age, "stage_given_age": partial}


def _resamples(count: int, random: np.random.Generator) -> Integers:
    """Rows of positions: the sample itself, then its bootstrap resamples."""
    return np.vstack([np.arange(count), random.integers(count, size=(_RESAMPLES, count))])


def _compared(dopamine: Floats, cv: Floats) -> dict[str, Any]:
    return {"dopamine": _interval(dopamine), "cv": _interval(cv), "added": _interval(dopamine - cv)}


def _interval(resampled: Floats) -> dict[str, float]:
    low, high = np.nanquantile(resampled[1:], [0.05, 0.95])
    return {"estimate": resampled[0], "low": low, "high": high}


def _ranks(values: Floats) -> Floats:
    return pd.DataFrame(np.atleast_2d(values)).rank(axis=1).to_numpy().reshape(values.shape)


def _spearman(first: Floats, second: Floats) -> Floats:
    """Along the last axis. NaN where either is constant."""
    left, right = (_ranks(values) - (values.shape[-1] + 1) / 2 for values in (first, second))
    with np.errstate(invalid="ignore"):
        return np.vecdot(left, right) / np.sqrt(np.vecdot(left, left) * np.vecdot(right, right))
