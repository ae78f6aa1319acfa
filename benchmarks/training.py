"""Gradient steps a CPU second on one core, beside d3rlpy's discrete learners at the same sizes."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from titra import Trajectories
    from titra.learn.networks.network_learner import NetworkLearner

ROWS, FEATURES, ACTIONS, LENGTH = 100_000, 13, 4, 100
# Hidden layers, batch size, and our steps and the peer's in one timing.
CASES = [([20], 32, 40_000, 600), ([20], 256, 15_000, 300), ([256, 256], 32, 3_000, 400), ([256, 256], 256, 800, 150)]


def log() -> tuple[np.ndarray, ...]:
    """Random states, actions, rewards and endings. What they hold does not change the time."""
    rng = np.random.default_rng(0)
    states = rng.normal(size=(ROWS, FEATURES)).astype(np.float32)
    return states, rng.integers(ACTIONS, size=ROWS), rng.normal(size=ROWS), np.arange(ROWS) % LENGTH == LENGTH - 1


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def peer(case: int, share: float) -> None:
    """Its sampling and update alone, without the logging of its `fit`."""
    import d3rlpy
    import torch

    torch.set_num_threads(1)
    (hidden, batch, _, steps), data = CASES[case], d3rlpy.dataset.MDPDataset(*log())
    steps = max(1, round(share * steps))
    layers, speeds = d3rlpy.models.VectorEncoderFactory(hidden), []
    for config in (
        d3rlpy.algos.DiscreteSACConfig(batch_size=batch, actor_encoder_factory=layers, critic_encoder_factory=layers),
        d3rlpy.algos.DiscreteCQLConfig(batch_size=batch, encoder_factory=layers),
        d3rlpy.algos.DiscreteBCQConfig(batch_size=batch, encoder_factory=layers),
    ):
        learner = config.create()
        learner.build_with_dataset(data)

        def work(learner: object = learner) -> None:
            for _ in range(steps):
                learner.update(data.sample_transition_batch(batch))

        speeds.append(steps / min(seconds(work) for _ in range(3)))
    print(*speeds)


def ours(learner: "NetworkLearner", data: "Trajectories", runs: int) -> tuple[float, float]:
    """The seconds to compile, and then the steps a second, summed over `runs` seeds trained at once."""
    from titra import fit_many

    def fit(steps: int) -> float:
        return seconds(lambda: fit_many([replace(learner, steps=steps, seed=seed) for seed in range(runs)], data))

    steps = max(1, learner.steps // runs)
    first, idle = fit(1), min(fit(1) for _ in range(3))
    return first - idle, runs * steps / (min(fit(steps + 1) for _ in range(3)) - idle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON", help="the Python of an environment with d3rlpy")
    parser.add_argument("--share", type=float, default=1.0, help="the share of the steps to take, for a quick try")
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)), help="which sizes, from 0")
    parser.add_argument("--runs", type=int, default=8, help="how many seeds to train at once; 0 leaves that out")
    parser.add_argument("--as-peer", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if options.as_peer is not None:
        return peer(options.as_peer, options.share)

    # Or the compiling time would be that of reading an earlier run's loops.
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    import pandas as pd

    import titra

    states, action, reward, terminal = log()
    frame = pd.DataFrame(states).add_prefix("x").assign(action=action, reward=reward, terminal=terminal)
    data = titra.read(frame.assign(episode=frame.index // LENGTH, time=frame.index))
    titra.SupervisedActorCritic(hidden=1, steps=1).fit(data)
    kinds = {"SAC": titra.SupervisedActorCritic, "CQL": titra.ConservativeQ, "BCQ": titra.BatchConstrainedQ}
    header = ["Method", "Hidden", "Batch", "Compiling, s", "Steps/s", f"{options.runs} seeds at once"]
    print("|", " | ".join([*header, "d3rlpy", "Its steps/s", "Times faster"]), "|\n" + "|---" * 9 + "|")
    for case in options.cases:
        (hidden, batch, steps, _), theirs = CASES[case], [np.nan] * len(kinds)
        if options.peer:
            command = [options.peer, __file__, "--as-peer", str(case), "--share", str(options.share)]
            printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1]
            theirs = [float(it) for it in printed.split()]
        for (name, kind), other in zip(kinds.items(), theirs, strict=True):
            learner = kind(hidden=hidden, batch_size=batch, steps=max(1, round(options.share * steps)))
            compiling, speed = ours(learner, data, 1)
            together = f"{ours(learner, data, options.runs)[1]:,.0f}" if options.runs else ""
            own = f"{kind.method} | {', '.join(map(str, hidden))} | {batch} | {compiling:.1f} | {speed:,.0f}"
            beside = f"{name} | {other:,.0f} | {speed / other:.1f}" if options.peer else " | | "
            print(f"| {own} | {together} | {beside} |", flush=True)
    return None


if __name__ == "__main__":
    main()
