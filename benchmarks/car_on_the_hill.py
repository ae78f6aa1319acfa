"""Fitted Q iteration on five logs of car on the hill. With --peer, also the same method on scikit-learn's forest."""

import argparse
import time

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

import titra
from titra.synthetic import CarOnTheHill, following


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--logs", type=int, default=5)
    options, car = parser.parse_args(), CarOnTheHill()
    published = {"discount": car.discount, "iterations": 50, "caution": None}
    learners = {
        "As published": titra.FittedQ(trees=50, per_action=True, min_samples_split=2, **published),
        "Defaults": titra.FittedQ(discount=car.discount),
    }
    if options.peer:
        learners["scikit-learn"] = titra.FittedQ(
            regressor=ExtraTreesRegressor(50, n_jobs=-1, random_state=0), **published
        )

    print("| Settings | Mean score | Each log | Seconds a fit |\n|---|---|---|---|")
    for name, learner in learners.items():
        scores, seconds = [], []
        for seed in range(options.logs):
            data, start = titra.read(car.log(1000, seed)), time.perf_counter()
            policy = learner.fit(data)
            seconds.append(time.perf_counter() - start)
            scores.append(car.value(following(policy.recommend, (0, 1))))
        each = ", ".join(f"{score:.3f}" for score in scores)
        print(f"| {name} | {np.mean(scores):.3f} | {each} | {np.median(seconds):.0f} |", flush=True)


if __name__ == "__main__":
    main()
