"""From a cohort's walks to a network for every subject, and the paper's table with controls."""

import warnings
from dataclasses import asdict
from typing import Any

import numpy as np

from titra.cluster import Scheduler, on_cluster
from titra.errors import ConvergenceWarning, SettingError, require_whole
from titra.gait.cohort import Cohort
from titra.gait.features import named
from titra.gait.fitting import fit_base, fit_subject, score
from titra.gait.model import Base, Fitted, Model
from titra.gait.result import Result
from titra.gait.roles import FEWEST_FOR_SD, Role, assign
from titra.gait.search import LONG_RUN
from titra.gait.settings import Search
from titra.gait.walk import Walk
from titra.gait.weights import Weights
from titra.parallel import distribute, workers
from titra.progress import show_progress
from titra.studies.result import plain, versions


def run_study(
    cohort: Cohort,
    *,
    search: Search | None = None,
    healthy: str | None = None,
    patients: str | None = None,
    healthy_base: str | None = None,
    patient_base: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = True,
) -> Result:
    """Train a network on one healthy person and one on a patient, then adjust them to everyone in their groups.

    `healthy` and `patients` name the groups, by default the controls and Parkinson's disease. Each base is by
    default the subject whose features are nearest the rest of the group's.
    """
    if not isinstance(cohort, Cohort):
        raise SettingError(f"run_study takes what titra.gait.read returns, not {type(cohort).__name__}.")
    require_whole("seed", seed, 0)
    search = search or Search()
    roles, left_out = assign(
        cohort, {"healthy": healthy, "patients": patients}, {"healthy": healthy_base, "patients": patient_base}
    )
    with workers(jobs), show_progress(progress), on_cluster(scheduler):
        trained = distribute(_fit_base, seed, [role.base for role in roles], label="Training the base networks")
        bases = {role.name: Base(role.base.subject, it) for role, (it, _) in zip(roles, trained, strict=True)}
        members = [(walk, role) for role in roles for walk in role.walks]
        shared = members, bases, search, seed
        fits = distribute(_fit_member, shared, range(len(members)), label="Fitting the subjects")

    settings = plain(asdict(search) | {"foot": cohort.foot, "seed": seed})
    fitted = {
        walk.subject: Fitted(str(walk.group), role.name, len(walk.strides), weights)
        for (walk, role), (weights, _) in zip(members, fits, strict=True)
    }
    model = Model(bases, fitted, settings)
    subjects = [record | {"dopamine_response": model.dopamine_response(record["subject"])} for _, record in fits]
    for subject in (it["subject"] for it in subjects if not it["steady"]):
        message = f"The variance of {subject}'s network drifts over {LONG_RUN:,} strides. Try another seed or base."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    results = {
        "roles": {
            role.name: _role(role, [it for it in subjects if it["role"] == role.name]) | {"base": record}
            for role, (_, record) in zip(roles, trained, strict=True)
        },
        "subjects": subjects,
        "data": {"name": cohort.name, "groups": _groups(cohort), "left_out": [*cohort.left_out, *left_out]},
        "settings": settings | {"long_run": LONG_RUN},
        "versions": versions("jax", "numpy", "optax", "pymoo"),
    }
    return Result(model, plain(results))


def _fit_base(seed: int, walk: Walk) -> tuple[Weights, dict[str, Any]]:
    return fit_base(walk, seed)


def _fit_member(
    study: tuple[list[tuple[Walk, Role]], dict[str, Base], Search, int], at: int
) -> tuple[Weights, dict[str, Any]]:
    members, bases, search, seed = study
    walk, role = members[at]
    return fit_subject(walk, role, bases[role.name].weights, search, seed)


def _role(role: Role, subjects: list[dict[str, Any]]) -> dict[str, Any]:
    """The paper's Table 1, for the search and for each control."""

    def table(members: list[dict[str, Any]]) -> dict[str, Any]:
        rows = {}
        for method in subjects[0]["methods"]:
            differences = [list(it["methods"][method]["differences"].values()) for it in members]
            rows[method] = score(np.mean(differences, axis=0), role.scale)
        return rows

    others = [it for it in subjects if it["subject"] != role.base.subject]
    responses = [it["dopamine_response"] for it in subjects]
    return {
        "groups": list(dict.fromkeys(walk.group for walk in role.walks)),
        "subjects": len(subjects),
        "scale": named(role.scale),
        "few_subjects": len(subjects) < FEWEST_FOR_SD,
        "methods": table(subjects),
        "error_without_base": table(others)["genetic"]["error"] if others else None,
        "dopamine_response": {
            name: np.ma.median(np.ma.masked_invalid([it[name] for it in responses]), axis=0).filled(np.nan)
            for name in responses[0]
        },
    }


def _groups(cohort: Cohort) -> list[dict[str, Any]]:
    """Every group that was read, whether or not it was fitted."""
    sums = {name: (name, "sum") for name in ("strides", "outliers", "unusable")}
    groups = cohort.features().groupby("group", sort=False)
    table = groups.agg(subjects=("subject", "size"), **sums, mean=("mean", "mean"), cv=("cv", "mean"))
    return table.reset_index().to_dict("records")
