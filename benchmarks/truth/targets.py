"""What the benchmark must show, each with its measured figure."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.evaluation.method import FITTED

from .peer import STEPS
from .plan import PEERS
from .scores import HARM, HEADLINE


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


def targets(every: pd.DataFrame) -> Iterator[Target]:
    """From the rows of `scores`."""
    runs = every[(every["estimator"] == HEADLINE) & ~every["breaker"]]
    own, peers = runs[runs["kind"].isin(["fixed", "study"])], runs[runs["kind"].isin(PEERS) & (runs["steps"] == STEPS)]
    studies = own[own["kind"] == "study"]
    yield from _honesty(own)
    yield from _power(own)
    yield from _markov(every[(every["estimator"] == FITTED) & every["markov"] & (every["kind"] != "untried")])
    untried = runs.loc[runs["kind"] == "untried", "verdict"]
    yield _share("A policy of untried actions: `unsupported`", untried == "unsupported", least=1)
    yield from _policies(studies, peers)
    yield _worst(f"Studies whose policy is over {HARM} SD worse than usual care", studies, "harmful", most=0.05)


def _cell(runs: pd.DataFrame, process: str, size: int, kind: str | None = None) -> pd.DataFrame:
    return runs[(runs["process"] == process) & (runs["size"] == size) & ((runs["kind"] == kind) | (kind is None))]


def _worst(claim: str, runs: pd.DataFrame, column: str, **limit: float) -> Target:
    cells = runs.dropna(subset=column).groupby(["process", "size", "kind"])
    each = [_share(f"{claim}, in the worst cell: {', '.join(map(str, at))}", it[column], **limit) for at, it in cells]
    sign = 1 if "least" in limit else -1
    return min(each, key=lambda it: sign * it.measured, default=_share(claim, runs[column], **limit))


def _honesty(runs: pd.DataFrame) -> Iterator[Target]:
    sound = runs[~runs["confounded"]]
    yield _share("The gain's interval holds the truth, overall", sound["gain_held"], least=0.93)
    yield _share("The same, without the studies that always defer", sound["gain_held"][sound["departs"]], least=0.93)
    yield _worst("The gain's interval holds the truth", sound, "gain_held", least=0.9)
    yield _worst("A false `better`", sound, "false", most=0.05)
    yield _worst("A false `better` under hidden confounding", runs[runs["confounded"]], "false", most=0.1)


def _power(runs: pd.DataFrame) -> Iterator[Target]:
    for process, size, kind, least in (
        ("msm-always", 2_000, "fixed", 0.6),
        ("dosing", 3_000, "fixed", 0.9),
        ("dosing", 3_000, "study", 0.9),
        ("epicare", 16_384, "fixed", 0.9),
        ("epicare", 16_384, "study", 0.9),
        ("sepsis", 60_000, "study", 0.8),
    ):
        verdicts = _cell(runs, process, size, kind)["verdict"]
        yield _share(f"{process}, {size:,}, {kind}: `better`", verdicts == "better", least=least)
    yield from _widths("ICU-Sepsis, 20,000", runs, {"fixed": 0.12, "study": 0.12})


def _widths(name: str, runs: pd.DataFrame, limits: dict[str, float]) -> Iterator[Target]:
    for kind, most in limits.items():
        widths = _cell(runs, "sepsis", 20_000, kind)["gain_width"]
        yield Target(f"{name}, {kind}: median width", widths.median(), widths.count(), most=most, style=".4f")


def _markov(runs: pd.DataFrame) -> Iterator[Target]:
    """With --assume markov, on the processes of which that is true."""
    held = runs.loc[runs["departs"], "gain_held"]
    yield _share("Markov: the gain's interval holds the truth", held, least=0.93)
    yield _share("Markov: and not always", held, most=0.98)
    yield from _widths("Markov, ICU-Sepsis, 20,000", runs, {"fixed": 0.04, "study": 0.044})
    verdicts = _cell(runs, "sepsis", 20_000, "study")["verdict"]
    yield _share("Markov, ICU-Sepsis, 20,000, study: `better`", verdicts == "better", least=0.95)


def _policies(studies: pd.DataFrame, peers: pd.DataFrame) -> Iterator[Target]:
    for size, least in (5_000, 0.805), (20_000, 0.83):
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
    yield _share("Dosing, 3,000: share of the way from usual care to the optimum", way, least=0.95)
    gains = _cell(studies, "oberst", 1_000)["saved_gain"]
    yield Target("Oberst and Sontag, 1,000: true gain", gains.mean(), len(gains), 0.04, style=".3f")
