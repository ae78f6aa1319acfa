"""The paper's population beside a NumPy loop, then each gait command and its API call, on simulated walkers."""

import shutil
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

from titra import gait
from titra.gait.anatomy import PATHWAY, STRIATUM, Weights
from titra.gait.paper.network import simulate_population
from titra.gait.paper.objective import Objective
from titra.gait.paper.weights import ADJUSTABLE, untrained

STRIDES = 256


def numpy_walk(weights: Weights) -> np.ndarray:
    """Only the recurrence is a Python loop. The layers after it take all the strides at once."""
    drive, state = weights.cortex @ weights.corticostriatal + weights.striatum_bias, weights.initial_state
    states, snc = np.empty((STRIDES, STRIATUM), np.float32), weights.snc
    for step in range(STRIDES):
        state = states[step] = np.tanh(drive + state @ snc)
    direct = np.tanh(states[:, :PATHWAY] @ weights.direct + weights.direct_bias)
    indirect = np.tanh(states[:, PATHWAY:] @ weights.indirect + weights.indirect_bias)
    output = np.tanh(direct @ weights.direct_output + indirect @ weights.indirect_output + weights.output_bias)
    return output @ weights.readout + weights.readout_bias


def numpy_loop(candidates: list[Weights]) -> list[np.ndarray]:
    return [numpy_walk(it) for it in candidates]


def populations() -> None:
    print("| Role | Candidates | titra, ms | NumPy loop, ms | Times faster |\n|---|---|---|---|---|")
    for role, parts in ADJUSTABLE.items():
        objective = Objective(untrained(0), parts, 0.1, STRIDES, np.zeros(8), np.ones(8))
        for count in (64, 200, 1_000):
            genes = objective.sample(count, np.random.default_rng(0), with_base=True)
            ours = partial(simulate_population, objective.weights(genes), STRIDES)
            loop = partial(numpy_loop, [objective.weights(row) for row in genes])
            np.testing.assert_allclose(np.median(np.abs(ours() - loop())), 0, atol=1e-3)
            fast, slow = (1_000 * np.median(timeit.repeat(it, number=1, repeat=11)) for it in (ours, loop))
            print(f"| {role} | {count:,} | {fast:.1f} | {slow:.0f} | {slow / fast:.1f} |", flush=True)


def timed(size: str, line: str, call: Callable[[], object]) -> None:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "titra", "gait", *line.split()], check=True, stdout=subprocess.DEVNULL)
    middle = time.perf_counter()
    call()
    print(f"| `{line.split()[0]}` | {size} | {middle - start:.1f} | {time.perf_counter() - middle:.3f} |", flush=True)


def commands() -> None:
    print("\n| Command | Input | Seconds | API, seconds |\n|---|---|---|---|")
    gait.write_walkers("few", 2)
    gait.write_walkers("many", 500)
    gait.run_study(gait.read("few"), progress=False)
    timed("4 walks", "features few --out f.csv", lambda: gait.read("few").features())
    timed("1,000 walks", "features many --out f.csv", lambda: gait.read("many").features())
    timed("4 walks", "study few --out s", lambda: gait.run_study(gait.read("few"), progress=False))
    shutil.copy("many/simulated_park9.csv", "new.csv")
    timed(
        "1 walk",
        "fit s/model.titra new.csv --out n.titra",
        lambda: gait.load("s/model.titra").fit(gait.read("new.csv")),
    )
    for count in (300, 1_000_000):
        timed(
            f"{count:,} strides",
            f"simulate s/model.titra --subject simulated_park1 --strides {count} --out a.csv",
            lambda count=count: gait.load("s/model.titra").simulate("simulated_park1", count),
        )


if __name__ == "__main__":
    populations()
    with TemporaryDirectory() as folder, chdir(folder):
        commands()
