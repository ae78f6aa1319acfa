"""Training on a GPU beside the same machine's CPU: how far the advice agrees, and from which size the GPU pays."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from commands import Shape, log

# Hidden layers, batch size, seeds trained at once, and steps.
CASES = [
    ([20], 32, 1, 5_000),
    ([20], 32, 25, 2_000),
    ([64, 64], 128, 1, 3_000),
    ([256, 256], 32, 1, 2_000),
    ([256, 256], 256, 1, 1_000),
    ([1024, 1024], 1024, 1, 100),
]


def measure(path: str) -> None:
    """Each case's steps a second by the clock, after compiling, and its policy's probabilities."""
    import titra

    frame, found = log(Shape(20_000), 0), {}
    data = titra.read(frame)
    for at, (hidden, batch, seeds, steps) in enumerate(CASES):
        learner, seconds = titra.SupervisedActorCritic(hidden=hidden, batch_size=batch, history="none"), []
        for count in 1, 1, steps + 1:
            start = time.perf_counter()
            policies = titra.fit_many([replace(learner, steps=count, seed=seed) for seed in range(seeds)], data)
            seconds.append(time.perf_counter() - start)
        found[f"speed{at}"] = seeds * steps / (seconds[2] - seconds[1])
        found[f"advice{at}"] = policies[0].recommend(frame[:2_000]).filter(like="p_").to_numpy()
    np.savez(path, **found)


def main() -> None:
    with TemporaryDirectory() as folder:
        paths = {platform: Path(folder) / f"{platform}.npz" for platform in ("cpu", "cuda")}
        for platform, path in paths.items():
            subprocess.run([sys.executable, __file__, path], env=os.environ | {"JAX_PLATFORMS": platform}, check=True)
        cpu, gpu = (dict(np.load(path)) for path in paths.values())
    print("| Hidden | Batch | Seeds | CPU steps/s | GPU steps/s | Mean gap in probability | Same action |")
    for at, (hidden, batch, seeds, _) in enumerate(CASES):
        ours, theirs = cpu[f"advice{at}"], gpu[f"advice{at}"]
        speeds = " | ".join(f"{side[f'speed{at}']:,.0f}" for side in (cpu, gpu))
        gap, same = np.abs(ours - theirs).mean(), np.mean(ours.argmax(axis=1) == theirs.argmax(axis=1))
        print(f"| {', '.join(map(str, hidden))} | {batch} | {seeds} | {speeds} | {gap:.1g} | {same:.1%} |")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
