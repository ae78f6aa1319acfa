"""Advice for one row beside scikit-learn forests of the same size, and `titra --help` beside importing NumPy."""

import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

import titra
from titra.synthetic import Dosing

ROWS = 100


def microseconds(call: Callable[[Any], object], rows: Sequence[Any]) -> float:
    """CPU time for a row, in the best of three passes."""
    times = []
    for _ in range(3):
        start = time.process_time()
        for row in rows:
            call(row)
        times.append(time.process_time() - start)
    return 1e6 * min(times) / len(rows)


def peers(policy: titra.Policy, x: np.ndarray) -> list[ExtraTreesRegressor]:
    """For each of the policy's forests, one with as many trees and leaves, and an output for each action."""
    rule, rng = policy.rule, np.random.default_rng(0)
    parts = [rule, getattr(rule, "usual_care", None), *getattr(rule, "layers", ())]
    return [
        ExtraTreesRegressor(len(it.roots), max_leaf_nodes=max(2, it.leaf_count // len(it.roots)), random_state=0).fit(
            x, rng.normal(size=(len(x), len(policy.actions)))
        )
        for it in (part.trees for part in parts if hasattr(part, "trees"))
    ]


def compare(name: str, log: pd.DataFrame, learner: Any) -> None:
    data = titra.read(log)
    policy = learner.fit(data, progress=False)
    rows, x = log[policy.columns].head(ROWS).to_dict("records"), policy.encoder.encode_all(data)
    forests = peers(policy, x)
    ours = microseconds(lambda row: policy.advise(row, step=0), rows)
    theirs = microseconds(lambda row: [forest.predict(row) for forest in forests], x[:ROWS, None])
    print(f"| {name} | {len(policy.columns)} | {len(forests)} | {ours:,.0f} | {theirs:,.0f} | {theirs / ours:.1f} |")


def milliseconds(*command: object) -> float:
    """CPU time, in the best of seven runs."""
    times = []
    for _ in range(7):
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)
    return 1e3 * min(times)


def main() -> None:
    print("| Policy | Columns | Forests | `advise`, µs | scikit-learn, µs | Ratio |\n|---|---|---|---|---|---|")
    log = Dosing().log(int(sys.argv[1]) if sys.argv[1:] else 2_000, seed=0).drop(columns="propensity")
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(log), 100)), log.index).add_prefix("noise_")
    compare("Fitted Q iteration", log, titra.FittedQ())
    compare("Cloning", log, titra.Cloning())
    compare("Cloning", pd.concat([log, noise], axis=1), titra.Cloning())

    shown = milliseconds(shutil.which("titra", path=Path(sys.executable).parent), "--help")
    numpy = milliseconds(sys.executable, "-c", "import numpy")
    print(f"\n`titra --help` takes {shown:.0f} ms, {shown / numpy:.2f} times the {numpy:.0f} ms of importing NumPy.")


if __name__ == "__main__":
    main()
