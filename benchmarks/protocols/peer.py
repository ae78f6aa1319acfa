"""R's lmtp on the same logs: its sequentially doubly robust estimator, on each whole history."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from .processes import STEPS, Question

COLUMNS = ["estimate", "low", "high", "seconds"]

_SCRIPT = """
given <- commandArgs(trailingOnly = TRUE)
drugs <- strsplit(given[1], ",")[[1]]
for (path in given[-(1:2)]) {
  set.seed(0)
  table <- read.csv(path)
  steps <- seq_along(grep("^severity", names(table))) - 1
  shifted <- read.csv(paste0(path, ".shifted"))
  treatment <- if (length(drugs) > 1) lapply(steps, function(at) paste0(drugs, at)) else paste0(drugs, steps)
  question <- list(outcome = "outcome")
  if ("died0" %in% names(table)) question <- list(
    outcome = paste0("died", steps), compete = paste0("left", steps), cens = paste0("seen", steps),
    outcome_type = "survival"
  )
  seconds <- system.time(fit <- do.call(lmtp::lmtp_sdr, c(question, list(
    data = table, trt = treatment, baseline = "age", time_vary = as.list(paste0("severity", steps)),
    shifted = shifted, learners_trt = given[2], learners_outcome = given[2]
  ))))
  found <- lmtp::tidy(fit)
  cat(found$estimate, found$conf.low, found$conf.high, seconds[1] + seconds[2], "\\n")
}
"""


def _wide(log: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """lmtp loses a patient before a period's outcome, and these logs after it. So a loss gets a period of its own."""
    episodes, columns = log.groupby("episode"), ["severity", *given]
    rows = log.assign(**given)
    if "died" in log:
        between = log[(log["died"] + log["left"] == 0) & (log["time"] < STEPS - 1)]
        stays = 1 * (between["time"] < between["episode"].map(episodes["time"].max()))
        unknown = between["died"].where(stays == 1)
        between = between.assign(time=2 * between["time"] + 1, seen=stays, died=unknown, left=unknown)
        rows, columns = (
            pd.concat([rows.assign(time=2 * log["time"], seen=1), between]),
            [*columns, "seen", "died", "left"],
        )
    wide = rows.pivot(index="episode", columns="time", values=columns).astype(float)
    for name in {"seen", "died", "left"} & set(columns):
        wide[name] = wide[name].ffill(axis=1).where((wide["seen"].ffill(axis=1) == 1) | (name == "seen"))
    wide.columns = [f"{name}{step}" for name, step in wide.columns]
    return wide.assign(age=episodes["age"].first(), outcome=episodes["reward"].sum() if "reward" in log else 0)


def lmtp(rscript: str, question: Question, logs: list[pd.DataFrame], learner: str = "SL.glm") -> pd.DataFrame:
    """A row of COLUMNS for each log."""
    drugs = (question.reading.get("action") or question.reading.get("doses") or "action").split(",")
    with TemporaryDirectory() as scratch:
        paths = [Path(scratch) / f"{at}.csv" for at in range(len(logs))]
        for path, log in zip(paths, logs, strict=True):
            changed = question.change(log["severity"].to_numpy(), log[drugs].to_numpy())
            _wide(log, log[drugs]).to_csv(path, index=False)
            shifted = _wide(log, pd.DataFrame(changed, columns=drugs))
            shifted.assign(**dict.fromkeys(shifted.filter(like="seen"), 1)).to_csv(f"{path}.shifted", index=False)
        command = [rscript, "-e", _SCRIPT, ",".join(drugs), learner, *paths]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    runs = pd.DataFrame([list(map(float, line.split())) for line in printed.splitlines()], columns=COLUMNS)
    # It reports the chance of not having had the event.
    risks = {"estimate": 1 - runs.estimate, "low": 1 - runs.high, "high": 1 - runs.low}
    return runs.assign(**risks) if "event" in question.reading else runs
