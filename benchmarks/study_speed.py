"""The CPU time of `titra study` on ICU-Sepsis, beside one CQL fit and one fitted Q evaluation in d3rlpy."""

import argparse
import os
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import cost_of, titra_cost

STEPS = 10_000


def peer(path: str) -> None:
    """Default settings, from arrays that are ready."""
    import d3rlpy
    import torch

    torch.set_num_threads(1)
    given = np.load(path)
    data = d3rlpy.dataset.MDPDataset(*(given[name] for name in ("states", "action", "reward", "terminal")))
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    learner = d3rlpy.algos.DiscreteCQLConfig(gamma=1.0).create()
    learner.fit(data, STEPS, STEPS, **quiet)
    d3rlpy.ope.DiscreteFQE(learner, d3rlpy.ope.FQEConfig(gamma=1.0)).fit(data, STEPS, STEPS, **quiet)


def main() -> None:
    from truth.processes import Sepsis

    from titra import load
    from titra.synthetic import FiniteProcess

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dynamics", type=Path, default=Path("../shared/data/icu-sepsis/dynamics.npz"))
    parser.add_argument("--peer", metavar="PYTHON", type=os.path.abspath, required=True)
    parser.add_argument("--episodes", type=int, default=20_000)
    parser.add_argument("--noises", type=float, nargs="+", default=[0, 0.1])
    options, script = parser.parse_args(), Path(__file__).resolve()
    process, dynamics = FiniteProcess.icu_sepsis(options.dynamics), options.dynamics.resolve()
    print("| Noise | Command | CPU seconds | Against d3rlpy | Seconds | Peak MB |\n" + "|---" * 6 + "|")
    with TemporaryDirectory() as folder, chdir(folder):
        for noise in options.noises:
            log = replace(process, noise=noise).log(options.episodes, 100).drop(columns="propensity")
            log.to_csv("log.csv", index=False, float_format="%.6g")
            arrays = {name: log[name].to_numpy() for name in ("action", "reward", "terminal")}
            np.savez("log.npz", states=log.filter(regex=r"^x\d").to_numpy("f"), **arrays)
            costs = {"d3rlpy": cost_of([options.peer, script, "--as-peer", "log.npz"])}
            costs["`study`"] = titra_cost("study log.csv --out out --jobs 1")
            for name, (seconds, cpu, megabytes) in costs.items():
                ratio = cpu / costs["d3rlpy"].cpu_seconds
                print(
                    f"| {noise:g} | {name} | {cpu:.0f} | {ratio:.2f} | {seconds:.0f} | {megabytes:,.0f} |", flush=True
                )
            truth = Sepsis(path=dynamics, noise=noise, sizes=())
            print(
                f"True survival: {truth.usual_care().value + truth.mean_gain([load('out/policy.titra')], 0).value:.3f}"
            )


if __name__ == "__main__":
    peer(sys.argv[2]) if sys.argv[1:2] == ["--as-peer"] else main()
