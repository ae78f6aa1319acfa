"""Learned dose policies against known truth: a continuous dose, and ICU-Sepsis as a grid of two drugs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import titra

from ..truth.catalogue import processes

_STEPS, _SIDE = 5, 5


def infusions(episodes: int, seed: int, policy: titra.Policy | str | None = None) -> pd.DataFrame:
    """Simulated stays. Severity grows with the square of the dose's miss, so the "best" policy is to never miss.

    Clinicians give too little, overlook the kidneys, and vary widely.
    """
    rng, rows = np.random.default_rng(seed), []
    severity, creatinine = rng.normal(size=episodes), rng.uniform(0.6, 3, episodes)
    for step in range(_STEPS):
        row = pd.DataFrame({"episode": range(episodes), "time": step, "severity": severity, "creatinine": creatinine})
        row["noise"], best = rng.normal(size=episodes), 500 + 120 * np.tanh(severity) - 100 * (creatinine - 1.8)
        row["dose"] = np.maximum(430 + 50 * np.tanh(severity) + rng.normal(0, 150, episodes), 0).round(1)
        if isinstance(policy, titra.Policy):
            advice = policy.recommend(pd.concat([*rows, row], ignore_index=True))
            advised = advice.loc[advice["time"] == step, "dose"].to_numpy(float, na_value=np.nan)
            row["dose"] = np.where(np.isnan(advised), row["dose"], advised)
        elif policy:
            row["dose"] = best
        severity = 0.6 * severity + 0.3 * ((row["dose"].to_numpy() - best) / 170) ** 2 + rng.normal(-0.3, 0.5, episodes)
        rows.append(row.assign(reward=-severity * (step == _STEPS - 1), terminal=1 * (step == _STEPS - 1)))
    return pd.concat(rows, ignore_index=True)


def share_of_the_way(episodes: int, seed: int) -> tuple[float, str]:
    """From usual care to the optimum, by a default study's saved policy, and the study's verdict."""
    result = titra.run_study(titra.read(infusions(episodes, seed), doses="dose"), seed=seed, progress=False)
    usual, best, learned = (infusions(10_000, 2**32, it)["reward"].sum() for it in (None, "best", result.policy))
    return (learned - usual) / (best - usual), result.verdict


def with_and_without_the_grid(shared: Path, episodes: int, seed: int) -> tuple[float, float]:
    """The true gains of two default studies of one ICU-Sepsis log."""
    process = processes(shared)["sepsis"]
    log = process.log(episodes, seed)
    drugs = log.assign(fluid=log["action"] // _SIDE, vasopressor=log["action"] % _SIDE).drop(columns="action")
    tables = titra.read(drugs, doses="fluid,vasopressor"), titra.read(log)
    told, plain = (titra.run_study(it, seed=seed, progress=False).policy for it in tables)
    numbers = tuple(int(np.dot(list(told.treatments(it).values()), [_SIDE, 1])) for it in told.actions)
    told = replace(told, actions=numbers, regimen=None)
    return process.mean_gain([told], seed).value, process.mean_gain([plain], seed).value
