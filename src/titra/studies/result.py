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
import pandas as pd

from titra.atomic import write_files
from titra.data.audit import describe
from titra.data.disclosure import FEWEST_PATIENTS
from titra.data.files import FRAME
from titra.data.reading import understood
from titra.data.trajectories import Trajectories
from titra.display import ShowsVerdict
from titra.evaluation.evaluate import Evaluation, as_learned, full_evaluation, require_applicable, scorer_for
from titra.evaluation.method import Method
from titra.evaluation.nuisance.users import Models
from titra.evaluation.subgroups import groups_of
from titra.learn.policies.policy import Policy
from titra.learn.policies.storage import to_bytes
from titra.parallel import workers
from titra.progress import show_progress
from titra.report import tables
from titra.report.gallery import Gallery, HasFigures, gallery
from titra.report.sentences import deferral_sentence, verdict_sentence
from titra.report.wording import comparator, figure, outcome_of
from titra.version import __version__

FILES = "report.html", "results.json", "policy.titra"


@dataclass(frozen=True, eq=False, repr=False)
class Result(Evaluation, ShowsVerdict, HasFigures):
    """What `run_study` or `evaluate` found.

    A value is the expected discounted sum of an episode's rewards. With an event it is the risk of that event, so a
    gain below zero is `better`.

    Attributes
    ----------
    verdict : {"better", "worse", "unclear", "unsupported"}
        Whether the gain's interval lies on the good side of zero, lies on the bad side, holds zero, or cannot be had.
    summary : str
        The verdict in a plain sentence.
    reason : str or None
        Why the verdict is `unsupported`.
    value : Interval or None
        The policy's value. It is None if the verdict is `unsupported`, and so is the gain.
    usual_care : Interval
        The value of the care that was given.
    gain : Interval or None
        The paired difference between those two.
    policy : Policy or None
        The policy that a study learned. It is None after `evaluate`.
    fold_policies : tuple of Policy
        Each was learned without one fold of patients. A cross-fitted value is the mean of theirs.
    discount : float
        The discount of the values.
    estimator : str
        The name of the estimator that gave the verdict.
    estimators : dict of str to `titra.results.Score`
        Each estimator's answer.
    checks : dict of str to `titra.results.Score`
        The same for a clone of usual care, whose gains should be zero.
    baselines : dict of str to `titra.results.Baseline`
        The scores of a clone, of random actions and of each constant action.
    sensitivity : `titra.results.Sensitivity` or None
        How much hidden confounding would erase the gain.
    subgroups : list of `titra.results.Subgroup`
        The estimates within each group.
    short_rule : `titra.results.ShortRule`
        A small decision tree that imitates the policy, with its own verdict.
    outcomes : dict of str to `titra.results.Outcome`
        Each further outcome, by its column.
    curves : dict of str to `titra.results.Curve`, or None
        With an event, its risk by each time under "usual_care" and under the "policy".
    effective_sample_size : float
        The number of patients that the estimate is worth, given its weights.
    diagnostics : `titra.results.Diagnostics`
        The checks on the table, and the data behind the figures.
    context : dict
        The audit of the `data`, the `learner`'s settings, a `study`'s candidates, the `seed` and the `versions`.
    figures : list of str
        The names that `figure` takes.
    """

    policy: Policy | None
    fold_policies: tuple[Policy, ...]
    context: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Result: {self.verdict}; value {self.value}, usual care {self.usual_care}, gain {self.gain}>"

    @property
    def summary(self) -> str:
        """The verdict in a plain sentence."""
        if self.diagnostics.patients < FEWEST_PATIENTS:
            return str(self.reason)
        if self.gain and self.diagnostics.differences.deferred == 1 and self.diagnostics.always_defers:
            return deferral_sentence(self.usual_care)
        against, outcome = comparator(self.diagnostics.treated_by_chance), self.context["outcome"]
        if not (outcome["event"] and self.value and self.gain):
            return verdict_sentence(self.verdict, self.value, self.usual_care, self.gain, self.reason, against)
        value, usual_care = (figure(it._asdict(), risk=True) for it in (self.value, self.usual_care))
        gain = figure(self.gain._asdict(), risk=True, unit=" points")
        return verdict_sentence(self.verdict, value, usual_care, gain, self.reason, against, outcome["name"])

    def to_dict(self) -> dict[str, Any]:
        """Give what results.json holds.

        Returns
        -------
        dict
            Aggregates only. With fewer than ten patients, the estimates are left out.
        """
        evaluation = {field.name: getattr(self, field.name) for field in fields(Evaluation)}
        if self.diagnostics.patients < FEWEST_PATIENTS:
            shown = {name: evaluation[name] for name in ("verdict", "reason", "discount", "estimator")}
            evaluation = dict.fromkeys(evaluation) | shown
        return plain({"verdict": self.verdict, "summary": self.summary} | evaluation | self.context)

    def to_frame(self, table: str = "estimates") -> pd.DataFrame:
        """Give the estimates as a table.

        Parameters
        ----------
        table : {"estimates", "estimators", "subgroups"}
            The first has a row for usual care, the policy, its short rule and each baseline, and two for each further
            outcome. The others give the policy's estimates by each estimator, and within each subgroup.

        Returns
        -------
        pandas.DataFrame
            An interval takes three columns, such as `gain`, `gain_low` and `gain_high`.
        """
        return tables.frame(self.to_dict(), table, tables.OF_A_POLICY)

    def _gallery(self) -> Gallery:
        from titra.report.figures import drawings

        return gallery(drawings(results := self.to_dict()), results)

    def files(self, folder: str | os.PathLike[str]) -> dict[Path, bytes]:
        from titra.report.page import render

        return study_files(folder, self.to_dict(), render, self.policy)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html, results.json and a study's policy.titra. A failure leaves earlier ones whole.

        Parameters
        ----------
        folder : path
            It is made if it does not exist. Only titra's own earlier outputs are replaced.
        """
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
    name = data.provenance.title if data.provenance and data.source == FRAME else Path(data.source).name
    return {
        "data": {"name": name} | describe(data),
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
    """Estimate what a policy is worth, from patients that it was not learned from. This is off-policy evaluation.

    Parameters
    ----------
    policy : Policy, path or frame
        A path or a frame holds any tool's probabilities, with the columns `episode`, `time` and ``p_<action>``.
    data : Trajectories
        From `read` or `build`.
    subgroups : str or sequence of str
        State columns within whose groups the gain is also estimated. ``"age:50:65"`` cuts a number at those edges.
    discount : float, optional
        The default is the policy's own, and for probabilities the table's.
    allow_shift : str or sequence of str
        Columns that may differ as a whole from those that the policy learned from. Any other such shift is an error.
    assume : {"markov"}, optional
        Vouches that a row holds all that matters. Fitted Q evaluation then leads, and the interval is narrower.
    models : Models, optional
        Your own scikit-learn estimators, in place of titra's nuisance models.
    seed : int
        Fixes the result.
    jobs : int, optional
        Threads. The default is every core, and their number never changes the result.
    progress : bool
        Whether to draw progress bars in a terminal or a notebook.

    Returns
    -------
    Result

    Raises
    ------
    SeenPatientsError
        If the policy was learned from some of these patients.

    Examples
    --------
    >>> import titra
    >>> train, test = titra.read(titra.synthetic.Dosing().log(300, seed=0)).split(0.5)
    >>> result = titra.evaluate(titra.Cloning(trees=5).fit(train), test)
    >>> result.verdict  # a clone of the clinicians has nothing to gain
    'unclear'
    >>> result.to_frame()["policy"].tolist()[:2]
    ['(usual care)', 'Policy']
    >>> figure = result.figure("values")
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
