"""Stored runs as a frame of errors and hits. Where there is no answer they are missing, so means skip those runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from titra import Interval
from titra.evaluation.scoring import verdict

from .catalogue import processes
from .folder import Record

HEADLINE = "Headline"
# A policy does harm if it is worse than usual care by this many SDs of usual care's returns.
HARM = 0.05
_NONE = (np.nan,) * 3
_ABOUT = "process", "size", "kind", "repeat", "policy", "method", "hold", "steps"


def _holds(interval: Sequence[float] | None, truth: float) -> float:
    return np.nan if interval is None or np.isnan(truth) else float(interval[1] <= truth <= interval[2])


def _row(record: Record, estimator: str, score: Record) -> Record:
    usual, estimate = record["usual"], (score.get("value") or _NONE)[0]
    (gain, error), (saved, _) = (record.get(name, _NONE[:2]) for name in ("true_gain", "saved_gain"))
    process, difference = processes()[record["process"]], score.get("gain") or _NONE
    return {name: record.get(name) for name in _ABOUT} | {
        "verdict": verdict(score.get("gain") and Interval(*difference)),
        "markov": process.markov,
        "confounded": process.confounded,
        "breaker": process.breaker,
        # A study that defers throughout has a gain of exactly 0, which no interval could miss.
        "departs": score.get("gain") is not None and difference[1] < difference[2],
        "false": difference[1] > 0 >= gain,
        "gain_width": difference[2] - difference[1],
        "estimator": estimator,
        "answered": score.get("value") is not None,
        "error": estimate - usual["value"] - gain,
        "value_held": _holds(score.get("value"), usual["value"] + gain),
        "gain_held": _holds(score.get("gain"), gain),
        "saved_value_held": _holds(score.get("value"), usual["value"] + saved),
        "saved_gain_held": _holds(score.get("gain"), saved),
        "usual_held": _holds(record.get("observed"), usual["value"]),
        "true_gain": gain,
        "truth_error": np.hypot(error, usual["error"]),
        "saved_gain": saved,
        "harmful": saved < -HARM * usual["spread"],
        "usual": usual["value"],
        "optimum": usual["optimum"] or np.nan,
        "seconds": record["seconds"].get("titra", np.nan),
    }


def scores(records: Sequence[Record]) -> pd.DataFrame:
    """A row for each run's headline, and one for each of its estimators."""
    order = list(processes())
    records = sorted(records, key=lambda it: (order.index(it["process"]), it["kind"], it["size"], it["repeat"]))
    return pd.DataFrame(
        _row(record, estimator, score)
        for record in records
        for estimator, score in ({HEADLINE: record} | record.get("estimators", {})).items()
    )


def rmse(runs: pd.DataFrame) -> float:
    return (runs["error"] ** 2).mean() ** 0.5
