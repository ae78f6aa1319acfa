"""Each command and its API call, on a small and a large simulated table, with warm caches."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from tempfile import TemporaryDirectory

import titra
from titra.synthetic import Dosing

JOBS: dict[str, Callable[[], object]] = {
    "check a.csv": lambda: titra.read("a.csv"),
    "fit a.csv --out p.titra": lambda: titra.FittedQ().fit(titra.read("a.csv")),
    "recommend p.titra b.csv --out advice.csv": lambda: titra.load("p.titra").recommend("b.csv"),
    "evaluate b.csv --policy p.titra --out e": lambda: titra.evaluate(titra.load("p.titra"), titra.read("b.csv")),
    "study a.csv --out s": lambda: titra.run_study(titra.read("a.csv")),
}


def main() -> None:
    print("| Rows | Command | Seconds | API, seconds |\n|---|---|---|---|")
    titra.run_study(titra.read(Dosing().log(300, 9)), progress=False)
    with TemporaryDirectory() as folder, chdir(folder):
        for episodes in (300, 10_000):
            for seed, name in enumerate(["a.csv", "b.csv"]):
                (log := Dosing().log(episodes, seed)).drop(columns="propensity").to_csv(name, index=False)
            for line, call in JOBS.items():
                start = time.perf_counter()
                subprocess.run([sys.executable, "-m", "titra", *line.split()], check=True, stdout=subprocess.DEVNULL)
                middle = time.perf_counter()
                call()
                seconds = f"{middle - start:.1f} | {time.perf_counter() - middle:.2f}"
                print(f"| {len(log):,} | `{line.split()[0]}` | {seconds} |", flush=True)


if __name__ == "__main__":
    main()
