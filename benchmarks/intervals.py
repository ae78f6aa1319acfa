"""How often the 95% intervals hold the truth, for one fixed policy on fresh simulated logs."""

import argparse

import numpy as np

import titra
from titra.evaluation.evaluate import scorer_for
from titra.synthetic import Dosing, following

# The process, the episodes in a log, and the rows after which an episode is censored.
CASES = {
    "Dosing, 300 stays": (Dosing(), 300, 30),
    "Dosing, 1,500 stays": (Dosing(), 1500, 30),
    "Dosing, censored after 4 rows": (Dosing(), 1500, 4),
    "No effect, sicker patients treated more": (Dosing(effect=0), 1000, 30),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=50)
    repeats = parser.parse_args().repeats
    policy = titra.FittedQ().fit(titra.read(Dosing().log(2000, 999).drop(columns="propensity")))
    print("| Process | Answered | Bias | RMSE | Median width | Value held | Gain held |\n|---|---|---|---|---|---|---|")
    for name, (ward, episodes, limit) in CASES.items():
        truth = ward.value(following(policy.recommend, ward.actions), 200_000)
        gain = truth - ward.value(ward.usual_care, 1_000_000) if ward.effect else 0.0
        scores = []
        for seed in range(1000, 1000 + repeats):
            data = titra.read(ward.log(episodes, seed, limit).drop(columns="propensity"))
            scorer = scorer_for(policy, data, None, seed)
            if (score := scorer.result).value:
                scores.append([np.subtract(score.value, truth), np.subtract(score.gain, gain)])
        error, low, high = np.transpose(scores)
        held = ((low <= 0) & (high >= 0)).mean(axis=1)
        print(
            f"| {name} | {len(scores)} of {repeats} | {error[0].mean():.4f} | {np.sqrt(np.mean(error[0] ** 2)):.4f} "
            f"| {np.median(high[0] - low[0]):.3f} | {held[0]:.0%} | {held[1]:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
