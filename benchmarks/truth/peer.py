"""d3rlpy's discrete learners on an ICU-Sepsis log. This file also runs in the peer's Python, which has no titra."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

STEPS = 10_000


def advice(python: str, method: str, steps: int, seed: int, log: Any, actions: int, seen: Any) -> np.ndarray:
    """Learn from the frame `log`, and give the probabilities of the greedy policy in the rows of `seen`."""
    features = log.filter(regex=r"^x\d").columns
    with TemporaryDirectory() as folder:
        np.savez(
            Path(folder) / "given.npz",
            states=log[features].to_numpy(np.float32),
            asked=seen[features].to_numpy(np.float32),
            **{name: log[name].to_numpy() for name in ("action", "reward", "terminal")},
        )
        # -P keeps this package's modules from hiding the peer's.
        command = [python, "-P", __file__, folder, method, str(steps), str(seed), str(actions)]
        if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
            raise RuntimeError(done.stderr)
        return np.eye(actions)[np.load(Path(folder) / "chosen.npy")]


def learn(folder: Path, method: str, steps: int, seed: int, actions: int) -> None:
    """Its default settings, with standardised inputs and the process's discount of 1."""
    import d3rlpy
    import torch

    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    given = np.load(folder / "given.npz")
    data = d3rlpy.dataset.MDPDataset(
        *(given[name] for name in ("states", "action", "reward", "terminal")),
        action_space=d3rlpy.ActionSpace.DISCRETE,
        action_size=actions,
    )
    config = {
        "cloning": d3rlpy.algos.DiscreteBCConfig,
        "cql": d3rlpy.algos.DiscreteCQLConfig,
        "bcq": d3rlpy.algos.DiscreteBCQConfig,
        "double-dqn": d3rlpy.algos.DoubleDQNConfig,
    }[method]
    scaler = d3rlpy.preprocessing.StandardObservationScaler(given["states"].mean(axis=0), given["states"].std(axis=0))
    learner = config(observation_scaler=scaler, gamma=1.0).create()
    learner.fit(data, steps, steps, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    np.save(folder / "chosen.npy", learner.predict(given["asked"]))


if __name__ == "__main__":
    learn(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
