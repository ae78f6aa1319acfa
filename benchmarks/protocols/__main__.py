"""python -m benchmarks.protocols [coverage] [lmtp] [forests] [speed] [million] [learning]"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import titra

from ..truth.catalogue import SHARED
from . import learning
from .peer import COLUMNS, lmtp
from .processes import QUESTIONS, Question

_EPISODES, _FIRST_SEED = 2_000, 10**6
_BESIDE_LMTP = "threshold", "shift", "two-drugs", "survival"


def _row(*cells: object) -> None:
    print("| " + " | ".join(f"{it:.3g}" if isinstance(it, float) else str(it) for it in cells) + " |", flush=True)


def _seconds(work: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def _ours(question: Question, logs: int) -> pd.DataFrame:
    runs = []
    for seed in range(_FIRST_SEED, _FIRST_SEED + logs):
        data, start = question.read(question.log(_EPISODES, seed)), time.process_time()
        found = titra.compare(data, {"p": question.protocol}, seed=seed, jobs=1, progress=False).protocols["p"]
        none = (np.nan,) * 3
        runs.append([*(found.value or none), time.process_time() - start, *(found.gain or none)[1:]])
    return pd.DataFrame(runs, columns=[*COLUMNS, "gain_low", "gain_high"])


def _accuracy(runs: pd.DataFrame, truth: float) -> list[Any]:
    held = (runs["low"] <= truth) & (truth <= runs["high"])
    error = float(np.sqrt(np.mean((runs["estimate"] - truth) ** 2)))
    return [f"{held.sum()} of {len(runs)}", error, (runs["high"] - runs["low"]).median(), runs["seconds"].median()]


def coverage(options: argparse.Namespace) -> None:
    _row("Question", "True gain", "Value held", "RMSE", "Width", "CPU s", "Gain held")
    for name in options.questions or QUESTIONS:
        (value, usual), runs = QUESTIONS[name].truth(), _ours(QUESTIONS[name], options.logs or 100)
        held = (runs["gain_low"] <= value - usual) & (value - usual <= runs["gain_high"])
        _row(name, value - usual, *_accuracy(runs, value), held.sum())


def beside_lmtp(learner: str, logs: int, options: argparse.Namespace) -> None:
    _row("Question", "Tool", "Value held", "RMSE", "Width", "CPU s")
    for name in options.questions or _BESIDE_LMTP:
        question, count = QUESTIONS[name], options.logs or logs
        tables, value = [question.log(_EPISODES, _FIRST_SEED + at) for at in range(count)], question.truth()[0]
        _row(name, "titra", *_accuracy(_ours(question, count), value))
        _row(name, f"lmtp, {learner}", *_accuracy(lmtp(options.rscript, question, tables, learner), value))


def _family(name: str, count: int) -> dict[str, str]:
    rule = "fluid - {}" if name == "shift" else "CASE WHEN severity > {} THEN 1 ELSE 0 END"
    return {f"p{at}": rule.format(0.5 - at / 25) for at in range(count)}


def speed(options: argparse.Namespace) -> None:
    """Wall time with every core, the best of three."""
    _row("Question", "One protocol, s", "Ten, s", "lmtp on one, s")
    for name in "threshold", "shift":
        data = QUESTIONS[name].read(log := QUESTIONS[name].log(_EPISODES, _FIRST_SEED))
        works = (partial(titra.compare, data, _family(name, count), progress=False) for count in (1, 10))
        ours = [min(_seconds(work) for _ in range(3)) for work in works]
        _row(name, *ours, lmtp(options.rscript, QUESTIONS[name], [log])["seconds"][0] if options.rscript else "")


def million(_: argparse.Namespace) -> None:
    data, rules = titra.read(QUESTIONS["threshold"].log(200_000, _FIRST_SEED)), _family("threshold", 5)
    _row("Five protocols, CPU s", _seconds(partial(titra.compare, data, rules, progress=False), time.process_time))
    _row("A study, CPU s", _seconds(partial(titra.run_study, data, progress=False), time.process_time))


def learned(options: argparse.Namespace) -> None:
    for seed in range(_FIRST_SEED, _FIRST_SEED + (options.logs or 3)):
        _row("A continuous dose: share of the way, and verdict", *learning.share_of_the_way(_EPISODES, seed))
        _row(
            "ICU-Sepsis: gain with the grid, and without",
            *learning.with_and_without_the_grid(options.shared, 5_000, seed),
        )


PARTS = {
    "coverage": coverage,
    "lmtp": partial(beside_lmtp, "SL.glm", 20),
    "forests": partial(beside_lmtp, "SL.ranger", 2),
    "speed": speed,
    "million": million,
    "learning": learned,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--questions", nargs="+", choices=QUESTIONS)
    parser.add_argument("--logs", type=int, help="in place of each part's own number")
    parser.add_argument("--rscript", help="the Rscript of an R that has lmtp and ranger")
    parser.add_argument("--shared", type=Path, default=SHARED)
    options = parser.parse_args()
    if {"lmtp", "forests"} & set(options.parts) and not options.rscript:
        parser.error("lmtp needs --rscript.")
    for part in options.parts:
        PARTS[part](options)
