"""The default `titra icu study` on a simulated cohort of the paper's size: its cost, and what it finds."""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import cost_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the study.")
    parser.add_argument("--stays", type=int, default=8_860)
    parser.add_argument("--seed", type=int, default=100, help="those from 100 on were not used in development")
    options, others = parser.parse_known_args()
    with TemporaryDirectory() as folder:
        icu, cohort = [sys.executable, "-m", "titra", "icu"], Path(folder) / "cohort"
        simulating = cost_of([*icu, "simulate", "--stays", options.stays, "--seed", options.seed, "--out", cohort])
        studying = cost_of([*icu, "study", cohort, "--seed", options.seed, "--out", folder, *others])
        results = json.loads((Path(folder) / "results.json").read_text(encoding="utf-8"))
    print(f"simulate: {simulating}. study: {studying}.")
    print(f"{results['data']['episodes']:,} stays and {results['data']['rows']:,} decisions.")
    for row in results["training"]["steps_to_accuracy"]:
        print(f"Steps to an accuracy of {row['accuracy']:.2%}:", row["steps"])
    for model, groups in results["agreement"].items():
        for name, scores in groups["all"]["policies"].items():
            print(f"{model}, {name}:", {measure: round(score["mean"], 4) for measure, score in scores.items()})
    for name, score in results["policies"].items():
        print(f"{name}: {score['verdict']}, gain {score['gain']}")
    if truth := results["simulated_truth"]:
        print(f"True value of the clinicians: {truth['usual_care']:.1f}, estimated policies: {truth['estimated']:.1f}")
        for name, found in truth["policies"].items():
            print(f"True value of {name}:", found["over_seeds"], f"error {found['error']:.1f}")
        print("True values at the weights", results["sweep"]["weights"], truth["sweep"]["mean"])


if __name__ == "__main__":
    main()
