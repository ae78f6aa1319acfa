"""Each table command and its API call, on simulated tables of many shapes, with warm caches."""

import argparse
import time
from collections.abc import Callable
from contextlib import chdir
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from measuring import titra_cost

import titra

JOBS: dict[str, Callable[[], object]] = {
    "check a.parquet": lambda: titra.read("a.parquet"),
    "fit a.parquet --out p.titra": lambda: titra.FittedQ().fit(titra.read("a.parquet")),
    "recommend p.titra b.parquet --out advice.parquet": lambda: titra.load("p.titra").recommend("b.parquet"),
    "export p.titra --out p.onnx": lambda: titra.export_onnx(titra.load("p.titra"), "p.onnx"),
    "evaluate b.parquet --policy p.titra --out e": lambda: titra.evaluate(
        titra.load("p.titra"), titra.read("b.parquet")
    ),
    "study a.parquet --out s": lambda: titra.run_study(titra.read("a.parquet")),
}


class Shape(NamedTuple):
    rows: int = 10_000
    features: int = 20
    actions: int = 3
    length: int = 10
    kind: str = ""


SHAPES = {
    "1,000 rows": Shape(1_000),
    "10,000 rows": Shape(),
    "100,000 rows": Shape(100_000),
    "2 features": Shape(features=2),
    "500 features": Shape(features=500),
    "25 actions": Shape(actions=25),
    "ties and binary": Shape(kind="ties"),
    "30% missing": Shape(kind="missing"),
    "episodes of 500": Shape(length=500),
}


def log(shape: Shape, seed: int) -> pd.DataFrame:
    """The first feature drifts, a dose pushes it, and each row costs its square. The other features are noise."""
    rng, episodes = np.random.default_rng(seed), shape.rows // shape.length
    x = rng.standard_normal((episodes, shape.length, shape.features), np.float32)
    action, doses = np.empty(x.shape[:2], np.int8), np.linspace(-1, 1, shape.actions)
    for step in range(shape.length):
        liking = -((doses + 0.2 * x[:, step, :1]) ** 2) + rng.gumbel(size=(episodes, shape.actions))
        action[:, step] = liking.argmax(axis=1)
        if step + 1 < shape.length:
            x[:, step + 1, 0] = 0.7 * x[:, step, 0] + 0.5 * doses[action[:, step]] + 0.5 * x[:, step + 1, 0]
    reward = -(x[:, :, 0] ** 2) - 0.2 * doses[action] ** 2 + rng.normal(size=action.shape)
    if shape.kind == "ties":
        x[:, :, ::2], x[:, :, 1::2] = np.round(2 * x[:, :, ::2]), x[:, :, 1::2] > 0.5
    if shape.kind == "missing":
        x[rng.random(x.shape) < 0.3] = np.nan
    episode, step = np.divmod(np.arange(action.size), shape.length)
    ends = (step == shape.length - 1) * 1
    roles = {"episode": episode, "time": step, "action": action.ravel(), "reward": reward.ravel(), "terminal": ends}
    return pd.concat([pd.DataFrame(roles), pd.DataFrame(x.reshape(-1, shape.features)).add_prefix("x")], axis=1)


def beside_api(line: str) -> str:
    cost, start = titra_cost(line), time.perf_counter()
    JOBS[line]()
    return f"{cost.seconds:.1f} / {time.perf_counter() - start:.2f} / {cost.megabytes:,.0f}"


def work(line: str) -> str:
    cost = titra_cost(line)
    return f"{cost.cpu_seconds:,.1f} / {cost.megabytes:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", help="these sizes in place of the shapes, and without the API")
    parser.add_argument("--commands", nargs="+", default=[line.split()[0] for line in JOBS])
    options = parser.parse_args()
    shapes = {f"{rows:,} rows": Shape(rows) for rows in options.rows} if options.rows else SHAPES
    lines, cell = [line for line in JOBS if line.split()[0] in options.commands], work if options.rows else beside_api
    print(f"Each cell: the command's {'CPU seconds' if options.rows else 'seconds, the API seconds'}, and peak MB.\n")
    print("| Table |", *(f"`{line.split()[0]}` |" for line in lines), "\n" + "|---" * (len(lines) + 1) + "|")
    titra.run_study(titra.read(log(Shape(3_000), 9)), progress=False)
    with TemporaryDirectory() as folder, chdir(folder):
        for name, shape in shapes.items():
            for seed, path in enumerate(["a.parquet", "b.parquet"]):
                log(shape, seed).to_parquet(path)
            print(f"| {name} |", *(f"{cell(line)} |" for line in lines), flush=True)


if __name__ == "__main__":
    main()
