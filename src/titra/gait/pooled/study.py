"""From a cohort's walks to the shared network, its test on held-out strides, and what it expects of treatments."""

from typing import Any

import numpy as np

from titra.gait.features import named
from titra.gait.pooled.findings import dopamine_findings, what_ifs
from titra.gait.pooled.fitting import fit_model
from titra.gait.pooled.held_out import forecasts, scored
from titra.gait.pooled.model import PooledModel
from titra.gait.roles import Role
from titra.progress import stage
from titra.studies.result import versions


def study(roles: list[Role], settings: dict[str, Any]) -> tuple[PooledModel, dict[str, Any]]:
    """The model is fitted to the whole walks. A second one, which sees only their first halves, is the one tested."""
    seed = settings["seed"]
    with stage("Fitting the network"):
        model = fit_model(roles, settings)
    found, tables, subjects = forecasts(roles, seed), {}, []
    for role, (typical, _), drift in zip(roles, model.population.dopamine, model.population.drift, strict=True):
        table, records = scored(role, found)
        ages = [walk.age for walk in role.walks if walk.age is not None]
        tables[role.name] = (
            role.described()
            | table
            | {"dopamine": np.exp(typical), "drift": drift, "age": np.mean(ages) if ages else None}
        )
        subjects += [
            walk.audit
            | {"role": role.name, "age": walk.age, "stage": walk.stage, "real": named(features)}
            | model.subjects[walk.subject].parameters()
            | what_ifs(model, walk.subject)
            | {"second_half": records.get(walk.subject)}
            | {
                "series": {
                    "real": walk.strides,
                    "simulated": model.simulate(walk.subject, seed=seed),
                }
            }
            for walk, features in zip(role.walks, role.features, strict=True)
        ]
    shared = {"direct_sensitivity": model.network.sensitivity[0], "loss": model.loss}
    return model, {
        "roles": tables,
        "network": shared,
        "dopamine": dopamine_findings(model, roles, seed),
        "subjects": subjects,
        "settings": settings,
        "versions": versions("jax", "numpy", "scipy"),
    }
