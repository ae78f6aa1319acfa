"""The outcome of a study or an evaluation, and the folder that it is saved as."""

import json
import math
import os
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from titra.atomic import write_files
from titra.data.audit import describe
from titra.data.disclosure import FEWEST_PATIENTS
from titra.data.reading import understood
from titra.data.trajectories import Trajectories
from titra.display import ShowsVerdict
from titra.evaluation.evaluate import Evaluation, as_learned, full_evaluation, require_applicable, scorer_for
from titra.evaluation.method import Method
from titra.evaluation.nuisance.users import Models
from titra.evaluation.subgroups import groups_of
from titra.learn.policy import Policy
from titra.learn.storage import to_bytes
from titra.parallel import workers
from titra.progress import show_progress
from titra.report.sentences import deferral_sentence, verdict_sentence
from titra.report.wording import comparator, figure, outcome_of
from titra.version import __version__

FILES = "report.html", "results.json", "policy.titra"


@dataclass(frozen=True, eq=False, repr=False)
class Result(Evaluation, ShowsVerdict):
    """An evaluation with its data's audit and its settings. `policy` is the one that a study learned.

    A cross-fitted value is the mean of the `fold_policies`, each of which was learned without one fold of patients.
    """

    policy: Policy | None
    fold_policies: tuple[Policy, ...]
    context: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Result: {self.verdict}; value {self.value}, usual care {self.usual_care}, gain {self.gain}>"

    @property
    def summary(self) -> str:
        """The verdict in a plain sentence."""
        if self.diagnostics["patients"] < FEWEST_PATIENTS:
            return str(self.reason)
        if self.gain and self.diagnostics["differences"]["deferred"] == 1 and self.diagnostics["always_defers"]:
            return deferral_sentence(self.usual_care)
        against, outcome = comparator(self.diagnostics["treated_by_chance"]), self.context["outcome"]
        if not (outcome["event"] and self.value and self.gain):
            return verdict_sentence(self.verdict, self.value, self.usual_care, self.gain, self.reason, against)
        value, usual_care = (figure(it._asdict(), risk=True) for it in (self.value, self.usual_care))
        gain = figure(self.gain._asdict(), risk=True, unit=" points")
        return verdict_sentence(self.verdict, value, usual_care, gain, self.reason, against, outcome["name"])

    def to_dict(self) -> dict[str, Any]:
        """What `results.json` holds: aggregates only."""
        evaluation = {field.name: getattr(self, field.name) for field in fields(Evaluation)}
        if self.diagnostics["patients"] < FEWEST_PATIENTS:
            shown = {name: evaluation[name] for name in ("verdict", "reason", "discount", "estimator")}
            evaluation = dict.fromkeys(evaluation) | shown
        return plain({"verdict": self.verdict, "summary": self.summary} | evaluation | self.context)

    def files(self, folder: str | os.PathLike[str]) -> dict[Path, bytes]:
        from titra.report.page import render

        return study_files(folder, self.to_dict(), render, self.policy)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html, results.json and a study's policy.titra. A failure leaves earlier ones whole."""
        write_files(self.files(folder))


def study_files(
    folder: str | os.PathLike[str],
    results: dict[str, Any],
    render: Callable[[dict[str, Any]], str],
    policy: Policy | None,
) -> dict[Path, bytes]:
    report, numbers, stored = (Path(folder) / name for name in FILES)
    files = {} if policy is None else {stored: to_bytes(policy)}
    return files | {report: render(results).encode(), numbers: json_bytes(results)}


def json_bytes(results: dict[str, Any]) -> bytes:
    return (json.dumps(results, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def plain(value: Any) -> Any:
    """As JSON can hold it: named tuples become objects, and what is not finite becomes null."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def versions(*libraries: str) -> dict[str, str]:
    return {"titra": __version__, "python": platform.python_version()} | {name: version(name) for name in libraries}


def context_of(data: Trajectories, policy: object, seed: int) -> dict[str, Any]:
    """What a reader needs to repeat the run."""
    learner = {"method": policy.method, **policy.settings} if isinstance(policy, Policy) else None
    return {
        "data": {"name": Path(data.source).name} | describe(data),
        "learner": learner,
        "seed": int(seed),
        "versions": versions("jax", "numba", "numpy", "pandas", "scipy"),
    }


def evaluate(
    policy: Any,
    data: Trajectories,
    *,
    subgroups: str | Sequence[str] = (),
    discount: float | None = None,
    allow_shift: str | Sequence[str] = (),
    assume: str | None = None,
    models: Models | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
) -> Result:
    """Estimate what a policy is worth, from patients that it was not learned from.

    `policy` is a Policy, or a path or frame of probabilities in the layout that `recommend` writes.
    The discount defaults to the policy's own, and for probabilities to the data's. `subgroups` names state columns,
    within whose groups the gain is also estimated. With `assume` "markov" you vouch that a row holds all that matters,
    and the more precise fitted value leads. `models` replaces titra's models with scikit-learn's. A column that has
    shifted as a whole since the policy was learned is an error, unless `allow_shift` names it.
    """
    method = Method(assume, models or Models(), seed)
    data = understood(data)
    groups = groups_of(data, subgroups)
    if isinstance(policy, Policy):
        require_applicable(policy, data := as_learned(policy, data), allow_shift)
    with workers(jobs), show_progress(progress):
        scorer = scorer_for(policy, data, discount, method)
        evaluation = full_evaluation(scorer, policy if isinstance(policy, Policy) else None, groups)
    return Result(
        **vars(evaluation),
        policy=None,
        fold_policies=(),
        context=context_of(data, policy, seed) | {"outcome": outcome_of(data, evaluation.discount)},
    )
