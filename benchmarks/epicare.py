"""The true return of titra's policy on EpiCare, from the symptoms alone, beside d3rlpy's CQL on stacked frames.

Run it as `python -m benchmarks.epicare`. In the peer's Python, which has no titra, this file is a script.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

FRAMES, EPISODES = 8, 10_000


def peer(shared: str, environment: int, size: int, seed: int, steps: int) -> None:
    """A frame is the symptoms and the previous action. The other settings are d3rlpy's defaults."""
    sys.path[0] = str(Path(shared) / "processes")
    import d3rlpy
    import torch
    from epicare import EpiCare

    def frames(row: dict[str, np.ndarray]) -> np.ndarray:
        return np.column_stack([*(row[f"symptom{at}"] for at in range(8)), np.eye(17)[row["previous"], :16]]).astype(
            "f"
        )

    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    model, stacks = EpiCare(environment), np.zeros((max(size, EPISODES), FRAMES, 24), "f")

    def stacked(row: dict[str, np.ndarray]) -> np.ndarray:
        earlier = stacks[row["episode"], :-1] * (row["time"] > 0)[:, None, None]
        stacks[row["episode"]] = np.concatenate([frames(row)[:, None], earlier], axis=1)
        return stacks[row["episode"]].reshape(len(earlier), -1)

    log = model.run(model.smart, size, seed)
    states = np.vstack([stacked({k: v[log["time"] == at] for k, v in log.items()}) for at in np.unique(log["time"])])
    order = np.lexsort([log["time"], log["episode"]])
    data = d3rlpy.dataset.MDPDataset(
        states[order], log["action"][order], log["reward"][order] / 100, log["terminal"][order]
    )
    learner = d3rlpy.algos.DiscreteCQLConfig(gamma=1.0).create()
    learner.fit(data, steps, steps, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    print(model.value(lambda row: np.eye(16)[learner.predict(stacked(row))], EPISODES))


def main() -> None:
    import titra

    from .truth.outside import Care

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_048, 16_384, 131_072])
    parser.add_argument("--environments", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--logs", type=int, default=3)
    parser.add_argument("--fit", action="store_true", help="fitted Q iteration alone, in place of a whole study")
    parser.add_argument("--peer", metavar="PYTHON", help="the Python of an environment with d3rlpy")
    parser.add_argument("--peer-steps", type=int, default=10_000)
    options = parser.parse_args()
    for size in options.sizes:
        found = []
        for environment, seed in ((each, 1_000 + at) for each in options.environments for at in range(options.logs)):
            process = Care(path=options.shared / "processes/epicare.py", sizes=(), environment=environment)
            data, start = titra.read(process.log(size, seed)), time.process_time()
            policy = titra.FittedQ().fit(data) if options.fit else titra.run_study(data).policy
            seconds = time.process_time() - start
            row = [process.value(process.agent(policy), EPISODES, seed).value]
            if options.peer:
                given = options.shared, environment, size, seed, options.peer_steps
                printed = subprocess.check_output([options.peer, "-P", __file__, "--as-peer", *map(str, given)])
                row.append(float(printed.split()[-1]))
            found.append(row)
            print(
                f"{size:,} episodes, environment {environment}:", np.round(row, 1), f"{seconds:.0f} CPU s", flush=True
            )
        print(f"Mean at {size:,}:", np.mean(found, axis=0).round(1), flush=True)


if __name__ == "__main__":
    peer(sys.argv[2], *map(int, sys.argv[3:])) if sys.argv[1:2] == ["--as-peer"] else main()
