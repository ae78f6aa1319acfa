"""The default `titra study` on logs simulated from ICU-Sepsis, with each saved policy's exact survival."""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import titra
from titra.synthetic import FiniteProcess, following


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dynamics", type=Path, help="dynamics.npz from the icu-sepsis package")
    parser.add_argument("--episodes", type=int, default=20_000)
    parser.add_argument("--logs", type=int, default=5)
    options = parser.parse_args()
    process = FiniteProcess.icu_sepsis(options.dynamics)
    print(f"Clinicians: {process.value(process.usual_care, 1):.4f}\n")
    print("| Log | True survival | Estimate | Verdict | Seconds |\n|---|---|---|---|---|")
    # Seeds from 100 on were not used in development.
    for seed in range(100, 100 + options.logs):
        with TemporaryDirectory() as folder:
            table = Path(folder) / "log.csv"
            process.log(options.episodes, seed).drop(columns="propensity").to_csv(table, index=False)
            start = time.perf_counter()
            command = [sys.executable, "-m", "titra", "study", str(table), "--out", folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds = time.perf_counter() - start
            results = json.loads((Path(folder) / "results.json").read_text(encoding="utf-8"))
            policy = titra.load(Path(folder) / "policy.titra")
        truth = process.value(following(policy.recommend, range(25))(process.states()), 1)
        estimate = results["value"] and titra.Interval(**results["value"])
        print(f"| {seed} | {truth:.3f} | {estimate} | {results['verdict']} | {seconds:.0f} |", flush=True)
    print(f"\nPeak memory, at most: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
