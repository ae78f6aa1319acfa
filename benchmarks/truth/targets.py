"""What the benchmark must show, each with its measured figure."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .peer import STEPS
from .plan import PEERS
from .processes import processes
from .scores import HARM, rmse


class Target(NamedTuple):
    """`measured` is NaN where the runs that it needs are missing."""

    claim: str
    measured: float
    runs: int
    least: float = -np.inf
    most: float = np.inf
    style: str = ".1%"

    @property
    def outcome(self) -> str:
        if np.isnan([self.measured, self.least]).any():
            return "not measured"
        return "met" if self.least <= self.measured <= self.most else "**missed**"


def _share(claim: str, hits: pd.Series, **limit: float) -> Target:
    return Target(claim, hits.astype(float).mean(), hits.count(), **limit)


def targets(runs: pd.DataFrame) -> Iterator[Target]:
    """From the headline rows of `scores`."""
    own, peers = runs[~runs["kind"].isin(PEERS)], runs[runs["kind"].isin(PEERS) & (runs["steps"] == STEPS)]
    studies = own[own["kind"] == "study"]
    yield from _coverage(own)
    yield from _precision(_cell(own, "sepsis", 20_000))
    idle = _cell(studies, "no-effect")["verdict"]
    yield _share("No effect: studies that say `better`", idle == "better", most=0.05)
    yield _share("No effect: studies that say `unclear`", idle == "unclear", least=np.nextafter(0.5, 1))
    untried = own.loc[own["kind"] == "untried", "verdict"]
    yield _share("A policy of untried actions: `unsupported`", untried == "unsupported", least=1)
    yield from _policies(studies, peers)
    yield _share(f"Studies whose policy is over {HARM} SD worse than usual care", studies["harmful"], most=0.05)


def _cell(runs: pd.DataFrame, process: str, size: int | None = None) -> pd.DataFrame:
    return runs[(runs["process"] == process) & ((runs["size"] == size) | (size is None))]


def _coverage(runs: pd.DataFrame) -> Iterator[Target]:
    for interval in "value", "gain":
        held = f"{interval}_held"
        yield _share(f"The {interval}'s interval holds the truth, overall", runs[held], least=0.93)
        each = [_share(name, _cell(runs, name)[held], least=0.9) for name in processes()]
        answered = [it for it in each if it.runs]
        worst = min(answered or each, key=lambda it: it.measured)
        yield worst._replace(claim=f"The same in the worst of {len(answered)} of {len(each)} processes, {worst.claim}")


def _precision(runs: pd.DataFrame) -> Iterator[Target]:
    for kind in "fixed", "study":
        cell, name = runs[runs["kind"] == kind], f"ICU-Sepsis, 20,000, {kind}"
        yield _share(f"{name}: answered", cell["answered"], least=0.95)
        yield Target(f"{name}: RMSE", rmse(cell), cell["error"].count(), most=0.012, style=".4f")
        yield Target(f"{name}: median width", cell["width"].median(), cell["width"].count(), most=0.05, style=".4f")
    yield _share(f"{name}: `better`", cell["verdict"] == "better", least=0.8)


def _policies(studies: pd.DataFrame, peers: pd.DataFrame) -> Iterator[Target]:
    for size, least in (5_000, 0.8), (20_000, 0.825):
        cell = _cell(studies, "sepsis", size)
        survival = (cell["usual"] + cell["saved_gain"]).mean()
        yield Target(f"ICU-Sepsis, {size:,}: true survival", survival, len(cell), least, style=".4f")
    for process, size, times in (
        ("sepsis", 5_000, 2),
        ("sepsis", 20_000, 4),
        ("noisy-sepsis", 5_000, 2),
        ("noisy-sepsis", 20_000, 2),
    ):
        ours, theirs = _cell(studies, process, size), _cell(peers, process, size)
        gains = theirs.pivot(index="repeat", columns="kind", values="saved_gain").reindex(ours["repeat"], columns=PEERS)
        shared = gains.dropna()
        gain = ours.loc[ours["repeat"].isin(shared.index), "saved_gain"].mean()
        claim = f"{process}, {size:,}: true gain, against {times} times d3rlpy's best on the same logs"
        yield Target(claim, gain, len(shared), times * shared.mean().clip(lower=0).max(), style=".4f")
    cell = _cell(studies, "dosing", 3_000)
    way = cell["saved_gain"] / (cell["optimum"] - cell["usual"])
    yield _share("Dosing, 3,000: share of the way from usual care to the optimum", way, least=0.7)
