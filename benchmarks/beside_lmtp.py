"""titra beside R's lmtp, on the same simulated logs of ltmle's five-stage vignette, for the policy "always treat".

python -m benchmarks.beside_lmtp --rscript RSCRIPT
"""

import argparse
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import titra

from .truth.catalogue import SHARED, processes
from .truth.plan import Run

# Its sequentially doubly robust estimator with default learners and folds, on each whole history.
_SCRIPT = """
for (path in commandArgs(trailingOnly = TRUE)) {
  set.seed(0)
  table <- read.csv(path)
  seconds <- system.time(fit <- lmtp::lmtp_sdr(
    table, paste0("action", 0:4), "outcome", time_vary = as.list(paste0("L", 0:4)),
    shift = lmtp::static_binary_on, mtp = FALSE
  ))
  found <- lmtp::tidy(fit)
  cat(found$estimate, found$conf.low, found$conf.high, seconds[1] + seconds[2], "\\n")
}
"""
_COLUMNS = ["estimate", "low", "high", "seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", required=True, help="the Rscript of an R that has lmtp")
    parser.add_argument("--shared", type=Path, default=SHARED)
    parser.add_argument("--logs", type=int, default=10)
    options = parser.parse_args()
    process, ours = processes(options.shared)["msm-always"], []
    truth = process.usual_care().value + process.fixed_gain("msm/always", 0).value
    with TemporaryDirectory() as scratch:
        paths = [Path(scratch) / f"{at}.csv" for at in range(options.logs)]
        for at, path in enumerate(paths):
            log = process.log(2_000, seed := Run("msm-always", 2_000, "fixed", at, "published").seed)
            wide = log.pivot(index="episode", columns="time", values=["L", "action"])
            wide.columns = [f"{name}{step}" for name, step in wide.columns]
            wide.assign(outcome=log.groupby("episode")["reward"].sum()).to_csv(path, index=False)
            start, always = time.process_time(), log[["episode", "time"]].assign(p_0=0, p_1=1)
            value = titra.evaluate(always, titra.read(log), seed=seed, jobs=1, progress=False).value
            ours.append([*value, time.process_time() - start])
        printed = subprocess.run([options.rscript, "-e", _SCRIPT, *paths], capture_output=True, text=True, check=True)
    theirs = [list(map(float, line.split())) for line in printed.stdout.splitlines()]
    print("| Tool | Logs | RMSE | Held | Median width of the value | Median CPU s |\n|---|---|---|---|---|---|")
    for name, rows in ("titra", ours), ("lmtp", theirs):
        runs = pd.DataFrame(rows, columns=_COLUMNS)
        error, held = ((runs.estimate - truth) ** 2).mean() ** 0.5, (runs.low <= truth) & (truth <= runs.high)
        width, seconds = (runs.high - runs.low).median(), runs.seconds.median()
        print(f"| {name} | {len(runs)} | {error:.3f} | {held.sum()} | {width:.3f} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
