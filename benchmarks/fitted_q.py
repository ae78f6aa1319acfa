"""100 iterations of fitted Q iteration on one thread, beside the plain loop on scikit-learn's forests."""

import time

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

import titra
from titra.synthetic import CarOnTheHill, Dosing, following
from titra.synthetic.episodes import Chooser

ITERATIONS, TREES = 100, 50
# The process, its actions, the episodes in its log, and the runs that give a true value.
CASES = {"Dosing": (Dosing(), Dosing.actions, 500, 20_000), "Car on the hill": (CarOnTheHill(), (0, 1), 300, 1)}


def plain_loop(log: pd.DataFrame, actions: tuple[object, ...], discount: float) -> Chooser:
    """A forest for each action, refitted at each step (Ernst, Geurts and Wehenkel 2005)."""

    def encoded(frame: pd.DataFrame) -> pd.DataFrame:
        return pd.get_dummies(frame.drop(columns=["episode", "time", "action", "reward", "terminal"], errors="ignore"))

    def q(x: np.ndarray) -> np.ndarray:
        return np.column_stack([forest.predict(x) for forest in forests])

    columns, x, reward = encoded(log).columns, encoded(log).to_numpy("f"), log["reward"].to_numpy()
    goes_on = (log["episode"] == log["episode"].shift(-1)).to_numpy()
    taken = [(log["action"] == action).to_numpy() & (goes_on | (log["terminal"] == 1)) for action in actions]
    forests, targets = [ExtraTreesRegressor(TREES, min_samples_split=5, random_state=0) for _ in actions], reward
    for _ in range(ITERATIONS):
        for forest, rows in zip(forests, taken, strict=True):
            forest.fit(x[rows], targets[rows])
        targets = reward + discount * goes_on * np.roll(q(x).max(axis=1), -1)
    return lambda seen: np.eye(len(actions))[q(encoded(seen).reindex(columns=columns).to_numpy("f")).argmax(axis=1)]


def ours(log: pd.DataFrame, actions: tuple[object, ...], discount: float) -> Chooser:
    learner = titra.FittedQ(trees=TREES, iterations=ITERATIONS, discount=discount)
    return following(learner.fit(titra.read(log), jobs=1).recommend, actions)


def main() -> None:
    print("| Process | Rows | Seconds | The loop | Times faster | True value | The loop's |\n" + "|---" * 7 + "|")
    for name, (process, actions, episodes, repeats) in CASES.items():
        log = process.log(episodes, 100).drop(columns="propensity")
        ours(log[log["episode"] < 30], actions, process.discount)
        found = []
        for learn in ours, plain_loop:
            start = time.process_time()
            policy = learn(log, actions, process.discount)
            found.append((time.process_time() - start, process.value(policy, repeats)))
        (seconds, value), (theirs, their_value) = found
        times = f"{seconds:.2f} | {theirs:.1f} | {theirs / seconds:.0f}"
        print(f"| {name} | {len(log):,} | {times} | {value:.3f} | {their_value:.3f} |", flush=True)


if __name__ == "__main__":
    main()
