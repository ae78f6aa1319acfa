"""How well the paper's gait method does on gaitndd, in the folder that `titra gait download --raw` writes."""

import argparse
import time
from pathlib import Path

import numpy as np

from titra import gait
from titra.gait.paper.fitting import r_squared
from titra.gait.paper.network import simulate
from titra.gait.paper.search import LONG_RUN
from titra.gait.paper.training import train
from titra.gait.paper.weights import untrained
from titra.gait.walks.columns import FEET
from titra.gait.walks.heel_strikes import heel_strikes
from titra.gait.walks.records import Reader
from titra.parallel import parallel_map

# The database's own right strides are wrong for these two.
FAILED_RIGHT = "als5", "hunt20"


def strikes(options: argparse.Namespace) -> None:
    for column, foot in enumerate(FEET, start=1):
        agreed = {}
        for header in sorted(options.folder.glob("*.hea")):
            if foot == "left" or header.stem not in FAILED_RIGHT:
                found, published = heel_strikes(*Reader(foot).wfdb_force(header)), np.loadtxt(header.with_suffix(".ts"))
                # A row's time is the left strike that ends its stride. Its right stride ended half a stride before.
                ends = np.abs(found - (published[:, :1] - (foot == "right") * published[:, 1:2] / 2)).argmin(axis=1)
                agreed[header.stem] = np.abs(found[ends] - found[ends - 1] - published[:, column]) <= 0.010
        every = np.concatenate(list(agreed.values()))
        print(f"{foot}: {every.mean():.1%} of {len(every):,} strides within 10 ms")
        print("   ", ", ".join(f"{name} {it.mean():.0%}" for name, it in agreed.items()))


def bases(options: argparse.Namespace) -> None:
    def fit(strides: np.ndarray) -> tuple[float, float]:
        walk = simulate(train(untrained(options.seeds[0]), strides), LONG_RUN)
        return r_squared(strides, walk[: len(strides)]), walk.var() / strides.var()

    walks = gait.read(options.folder).walks
    for group in dict.fromkeys(it.group for it in walks):
        fits, ratios = np.transpose(parallel_map(fit, [it.strides for it in walks if it.group == group]))
        spread = f"long-run variance {ratios.min():.2f} to {ratios.max():.2f}"
        print(f"{group}: {len(fits)} bases, least R^2 {fits.min():.5f}, {spread}", flush=True)


def study(options: argparse.Namespace) -> None:
    print("| Seed | Group | Search | Unadjusted | Random | Later | AR(1) | Unseen: search, unadjusted, AR(1) |")
    for seed in options.seeds:
        start = time.perf_counter()
        found = gait.run_study(
            gait.read(options.folder), protocol="paper", seed=seed, patients=options.patients
        ).to_dict()
        for role in found["roles"].values():
            rows = role["methods"]
            errors = " | ".join(
                f"{rows[it]['error']:.2f}" for it in ("genetic", "unadjusted", "random", "later", "ar1")
            )
            unseen = ", ".join(f"{rows[it]['unseen_error']:.2f}" for it in ("genetic", "unadjusted", "ar1"))
            print(f"| {seed} | {role['groups'][0]} | {errors} | {unseen} |")
        ratios = [it["long_run_variance_ratio"] for it in found["subjects"]]
        print(
            f"Largest change {max(it['largest_change'] for it in found['subjects']):.7f}; long-run variance "
            f"{min(ratios):.2f} to {max(ratios):.2f}; {time.perf_counter() - start:.0f} s; held-out R^2 of the bases",
            *(f"{role['base']['forecast_r_squared']:.2f}" for role in found["roles"].values()),
            flush=True,
        )


if __name__ == "__main__":
    parts = {it.__name__: it for it in (strikes, bases, study)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--patients", help="another group to fit as the patients")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
