"""titra's forest beside scikit-learn's: one thread, the same settings, simulated data."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor as Peer

from titra.forest import ExtraTreesRegressor

# Rows, features, share of features tried, share of values missing.
SHAPES = [
    (2_000, 13, 1.0, 0.0),
    (50_000, 13, 1.0, 0.0),
    (2_000, 114, 1.0, 0.0),
    (20_000, 114, 1.0, 0.0),
    (50_000, 2, 1.0, 0.0),
    (20_000, 47, 1 / 3, 0.0),
    (20_000, 20, 1.0, 0.3),
]


def sample(rows: int, features: int, missing: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first regression problem, with its five inputs wrapped around when there are fewer."""
    rng = np.random.default_rng(seed)
    x = rng.random((rows, features), dtype=np.float32)
    a, b, c, d, e = (x[:, column % features] for column in range(5))
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=rows)
    x[rng.random(x.shape) < missing] = np.nan
    return x, y


def seconds(call: Callable[[], object]) -> float:
    """The best of up to five runs, stopping after three seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    print("| Rows | Features | Tried | Missing | Fit, s | Times faster | Predict, s | Times faster | RMSE ratio |")
    print("|---|---|---|---|---|---|---|---|---|")
    for rows, features, tried, missing in SHAPES:
        train, (x, y) = sample(rows, features, missing, 0), sample(rows, features, missing, 1)
        measured = []
        for kind in (ExtraTreesRegressor, Peer):
            model = kind(50, max_features=tried, min_samples_split=5, n_jobs=1, random_state=0)
            kind(1).fit(x[:9], y[:9]).predict(x[:9])
            fit, predict = seconds(partial(model.fit, *train)), seconds(partial(model.predict, x))
            measured.append(np.array([fit, predict, np.sqrt(np.mean((model.predict(x) - y) ** 2))]))
        ours, ratio = measured[0], measured[1] / measured[0]
        print(
            f"| {rows:,} | {features} | {tried:.0%} | {missing:.0%} | {ours[0]:.3f} | {ratio[0]:.1f} "
            f"| {ours[1]:.4f} | {ratio[1]:.1f} | {1 / ratio[2]:.3f} |"
        )


if __name__ == "__main__":
    main()
