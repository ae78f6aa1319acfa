"""titra's forest beside scikit-learn's and its Intel extension's: the same settings, simulated data."""

import argparse
import importlib
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

OURS, SKLEARN, INTELEX = "titra.forest", "sklearn.ensemble", "sklearnex.ensemble"


class Shape(NamedTuple):
    rows: int
    features: int
    trees: int
    kind: str = ""


SHAPES = [
    Shape(1_000, 13, 50),
    Shape(1_000, 114, 50),
    Shape(50_000, 2, 50),
    Shape(50_000, 13, 20),
    Shape(20_000, 114, 20),
    Shape(10_000, 500, 10),
    Shape(50_000, 13, 20, "a third tried"),
    Shape(20_000, 114, 20, "a third tried"),
    Shape(50_000, 20, 20, "ties and binary"),
    Shape(50_000, 20, 10, "30% missing"),
    Shape(2_000_000, 13, 2),
]


class Result(NamedTuple):
    fit: float
    predict: float
    error: float
    megabytes: float


def sample(shape: Shape, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first regression problem, with its five inputs wrapped around when there are fewer."""
    rng = np.random.default_rng(seed)
    x = rng.random((rows, shape.features), dtype=np.float32)
    if shape.kind == "ties and binary":
        x[:, ::2], x[:, 1::2] = np.round(4 * x[:, ::2]) / 4, x[:, 1::2] < 0.3
    a, b, c, d, e = (x[:, column % shape.features] for column in range(5))
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=rows)
    if shape.kind == "30% missing":
        for column in x.T:
            column[rng.random(rows) < 0.3] = np.nan
    return x, y


def seconds(call: Callable[[], object]) -> float:
    """The best of up to five runs, stopping after a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(library: str, shape: Shape, threads: int) -> Result:
    """Memory is what the first fit adds to the peak of a process that already holds the data."""
    forest = importlib.import_module(library).ExtraTreesRegressor
    train, (x, y) = sample(shape, shape.rows, 0), sample(shape, min(max(shape.rows, 10_000), 200_000), 1)
    tried = 1 / 3 if shape.kind == "a third tried" else 1.0
    model = forest(shape.trees, max_features=tried, min_samples_split=5, n_jobs=threads, random_state=0)
    model.fit(x[:99], y[:99]).predict(x[:99])
    # The extension hands what it cannot do to scikit-learn, without a word.
    if library == INTELEX and not hasattr(model, "_onedal_estimator"):
        return Result(*[np.nan] * 4)
    before, peaks = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize(), []

    def fit() -> None:
        model.fit(*train)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)

    times = seconds(fit), seconds(lambda: model.predict(x))
    return Result(*times, np.sqrt(np.mean((model.predict(x) - y) ** 2)), (peaks[0] - before) / 1e6)


def apart(python: str | None, library: str, case: int, threads: int = 1) -> Result:
    """`measure` in a process of its own, or NaN without the interpreter or the cores."""
    if python is None or threads > len(os.sched_getaffinity(0)):
        return Result(*[np.nan] * 4)
    command = [python, __file__, "--measure", library, str(case), str(threads)]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1]
    return Result(*map(float, printed.split()))


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |".replace("nan", "-")


def table(header: str, rows: list[str]) -> str:
    return "\n".join([f"| {header} |", "|---" * (header.count("|") + 1) + "|", *rows, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON", help="the Python of an environment made from peers.txt")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        library, case, threads = options.measure
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(threads) :])
        return print(*measure(library, SHAPES[int(case)], int(threads)))

    fits, others, ratios = [], [], []
    for case, shape in enumerate(SHAPES):
        ours, doubled = apart(sys.executable, OURS, case), apart(sys.executable, OURS, case, threads=2)
        peers = apart(options.peer or sys.executable, SKLEARN, case), apart(options.peer, INTELEX, case)
        name = f"{shape.rows:,} x {shape.features}, {shape.kind}".removesuffix(", ")
        ratios.append([other.fit / ours.fit for other in peers] + [ours.fit / doubled.fit])
        faster = (f"{ratio:.1f}" for ratio in ratios[-1])
        errors = (f"{ours.error / peer.error:.3f}" for peer in peers)
        fits.append(row(name, str(shape.trees), f"{ours.fit:.3f}", *faster, *errors))
        faster = (f"{peer.predict / ours.predict:.1f}" for peer in peers)
        others.append(row(name, f"{ours.predict:.4f}", *faster, *(f"{it.megabytes:.0f}" for it in (ours, *peers))))
    means = np.exp(np.ma.masked_invalid(np.log(ratios)).mean(axis=0).filled(np.nan))
    fits.append(row("Geometric mean", "", "", *(f"{mean:.1f}" for mean in means), "", ""))
    versus = "Times scikit-learn | Times intelex"
    errors = "Error over scikit-learn's | Error over intelex's"
    print(table(f"Rows x features | Trees | Fit, s | {versus} | Two threads, times one | {errors}", fits))
    print(table(f"Rows x features | Predict, s | {versus} | Fit, MB | scikit-learn, MB | intelex, MB", others))
    return None


if __name__ == "__main__":
    main()
