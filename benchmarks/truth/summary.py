"""The stored runs as Markdown."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from titra.evaluation.method import FITTED

from .folder import Record
from .plan import PEERS
from .scores import HEADLINE, rmse, scores
from .targets import Target, targets

_VERDICTS = "better", "unclear", "worse", "unsupported"


def summary(records: Sequence[Record]) -> str:
    parts, done = list(_provenance(records)), [it for it in records if "failure" not in it]
    if not done:
        return "\n\n".join(parts)
    every = scores(done)
    runs = every[every["estimator"] == HEADLINE]
    peer, study = runs["kind"].isin(PEERS), runs["kind"] == "study"
    sections = {
        "Estimates": _table(runs[~peer], ["process", "size", "kind"], _estimates),
        "With --assume markov": _table(
            every[(every["estimator"] == FITTED) & (every["kind"] != "untried")],
            ["process", "size", "kind"],
            _estimates,
        ),
        "The studies' saved policies": _table(runs[study], ["process", "size"], _policies),
        "Fixed policies": _table(runs[~peer & ~study], ["process", "policy"], _fixed),
        "Estimators, with both sizes and the fixed runs and studies pooled": _table(
            every[every["kind"].isin(["fixed", "study"])], ["process", "estimator"], _accuracy
        ),
        "d3rlpy": _table(runs[peer].astype({"steps": int}), ["process", "size", "kind", "steps"], _peers),
        "Targets": _markdown([_target(it) for it in targets(every)]),
    }
    return "\n\n".join(parts + [f"### {title}\n\n{table}" for title, table in sections.items() if table])


def _provenance(records: Sequence[Record]) -> list[str]:
    sources = Counter(it["source"] for it in records if it["kind"] not in PEERS)
    mixed = "**MIXED SOURCES: these runs are of different code.** " * (len(sources) > 1)
    failures = Counter((it["process"], it["failure"].splitlines()[-1]) for it in records if "failure" in it)
    return [
        f"{mixed}Simulated data, {records[0]['seeds']} seeds. Runs by digest of titra's source: {_counts(sources)}.",
        "Held: the share of answered runs whose 95% interval holds the truth. A study's truth is the mean of its fold "
        "policies, except in the table of saved policies.",
        *(f"**FAILED, and left out: {count} of {name}.** {error}" for (name, error), count in failures.items()),
    ]


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.most_common())


def _shown(value: float, style: str) -> str:
    return "" if np.isnan(value) else format(value, style)


def _markdown(rows: Sequence[Record]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)] if rows else []
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _table(runs: pd.DataFrame, keys: list[str], describe: Callable[[pd.DataFrame], Record]) -> str:
    names = [key.capitalize() for key in keys]
    return _markdown([dict(zip(names, at, strict=True)) | describe(it) for at, it in runs.groupby(keys, sort=False)])


def _accuracy(runs: pd.DataFrame) -> Record:
    return {
        "Runs": len(runs),
        "Answered": _shown(runs["answered"].mean(), ".0%"),
        "Bias": _shown(runs["error"].mean(), "+.4f"),
        "RMSE": _shown(rmse(runs), ".4f"),
        "Value held": _shown(runs["value_held"].mean(), ".0%"),
        "Gain held": _shown(runs["gain_held"].mean(), ".0%"),
        "Gain's median width": _shown(runs["gain_width"].median(), ".3f"),
    }


def _estimates(runs: pd.DataFrame) -> Record:
    return _accuracy(runs) | {
        "Usual care held": _shown(runs["usual_held"].mean(), ".0%"),
        " / ".join(_VERDICTS): " / ".join(str((runs["verdict"] == it).sum()) for it in _VERDICTS),
        "False `better`": int(runs["false"].sum()),
        "Truth's own SE": _shown(runs["truth_error"].mean(), ".4f"),
        "CPU s": _shown(runs["seconds"].median(), ".1f"),
    }


def _policies(runs: pd.DataFrame) -> Record:
    chosen = (f"{it.method} held {it.hold:.0f}" if it.hold > 1 else it.method for it in runs.itertuples())
    return {
        "Usual care": _shown(runs["usual"].mean(), ".3f"),
        "True value": _shown((runs["usual"] + runs["saved_gain"]).mean(), ".3f"),
        "Fold policies": _shown((runs["usual"] + runs["true_gain"]).mean(), ".3f"),
        "Optimum": _shown(runs["optimum"].mean(), ".3f"),
        "Value held": _shown(runs["saved_value_held"].mean(), ".0%"),
        "Gain held": _shown(runs["saved_gain_held"].mean(), ".0%"),
        "Harmful": _shown(runs["harmful"].mean(), ".0%"),
        "Chosen": _counts(Counter(chosen)),
    }


def _fixed(runs: pd.DataFrame) -> Record:
    truths = {"Usual care": _shown(runs["usual"].mean(), ".3f"), "True gain": _shown(runs["true_gain"].mean(), "+.3f")}
    return truths | _accuracy(runs)


def _peers(runs: pd.DataFrame) -> Record:
    return {"Logs": len(runs), "True survival": _shown((runs["usual"] + runs["saved_gain"]).mean(), ".4f")}


def _target(target: Target) -> Record:
    side, limit = ("at most", target.most) if np.isfinite(target.most) else ("at least", target.least)
    return {
        "Claim": target.claim,
        "Target": "" if np.isnan(limit) else f"{side} {limit:{target.style}}",
        "Measured": _shown(target.measured, target.style),
        "Runs": target.runs,
        "Outcome": target.outcome,
    }
