"""From a cohort's walks to a network for every subject, and the paper's table with controls."""

import warnings
from dataclasses import asdict
from typing import Any

import numpy as np

from titra.errors import ConvergenceWarning, SettingError
from titra.gait.anatomy import Weights
from titra.gait.features import named
from titra.gait.paper.fitting import choose_base, fit_base, fit_subject, score
from titra.gait.paper.model import Base, Fitted, PaperModel
from titra.gait.paper.search import LONG_RUN
from titra.gait.paper.settings import Search
from titra.gait.roles import Role
from titra.gait.walks.cohort import LeftOut
from titra.gait.walks.walk import Walk
from titra.parallel import distribute
from titra.studies.result import plain, versions


def study(
    roles: list[Role], wanted: dict[str, str | None], left_out: list[LeftOut], search: Search, settings: dict[str, Any]
) -> tuple[PaperModel, dict[str, Any]]:
    """Train a network on one walk in each role, `wanted` or else typical, then adjust it to everyone in that role."""
    for name in wanted.keys() - {role.name for role in roles}:
        if wanted[name] is not None:
            raise SettingError(f"{wanted[name]!r} cannot be the base, since the study has no {name}.")
    chosen = [choose_base(role, wanted[role.name], left_out) for role in roles]
    seed, settings = settings["seed"], plain(asdict(search)) | settings
    trained = distribute(_fit_base, seed, chosen, label="Training the base networks")
    bases = {
        role.name: Base(record["subject"], weights) for role, (weights, record) in zip(roles, trained, strict=True)
    }
    members = [(walk, role) for role in roles for walk in role.walks]
    fits = distribute(_fit_member, (members, bases, search, seed), range(len(members)), label="Fitting the subjects")
    fitted = {
        walk.subject: Fitted(str(walk.group), role.name, len(walk.strides), weights)
        for (walk, role), (weights, _) in zip(members, fits, strict=True)
    }
    subjects = [record for _, record in fits]
    for subject in (it["subject"] for it in subjects if not it["steady"]):
        message = f"The variance of {subject}'s network drifts over {LONG_RUN:,} strides. Try another seed or base."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    results = {
        "roles": {
            role.name: _role(role, [it for it in subjects if it["role"] == role.name], record)
            for role, (_, record) in zip(roles, trained, strict=True)
        },
        "subjects": subjects,
        "settings": settings | {"long_run": LONG_RUN},
        "versions": versions("jax", "numpy", "optax", "pymoo"),
    }
    return PaperModel(bases=bases, subjects=fitted, settings=settings), results


def _fit_base(seed: int, walk: Walk) -> tuple[Weights, dict[str, Any]]:
    return fit_base(walk, seed)


def _fit_member(
    study: tuple[list[tuple[Walk, Role]], dict[str, Base], Search, int], at: int
) -> tuple[Weights, dict[str, Any]]:
    members, bases, search, seed = study
    walk, role = members[at]
    return fit_subject(walk, role, bases[role.name].weights, search, seed)


def _role(role: Role, subjects: list[dict[str, Any]], base: dict[str, Any]) -> dict[str, Any]:
    """The paper's Table 1, for the search and for each control."""

    def table(members: list[dict[str, Any]]) -> dict[str, Any]:
        rows = {}
        for method in subjects[0]["methods"]:
            differences = [list(it["methods"][method]["differences"].values()) for it in members]
            rows[method] = score(np.mean(differences, axis=0), role.scale)
        return rows

    others = [it for it in subjects if it["subject"] != base["subject"]]
    return role.described() | {
        "scale": named(role.scale),
        "methods": table(subjects),
        "error_without_base": table(others)["genetic"]["error"] if others else None,
        "base": base,
    }
