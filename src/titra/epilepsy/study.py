"""From a folder of labelled recordings to a pacing policy, and how far the logs vouch for it."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from titra.atomic import write_files
from titra.cluster import Scheduler, on_cluster
from titra.display import ShowsVerdict
from titra.epilepsy import easing, traces
from titra.epilepsy.comparison import Comparison, Finding, Scale
from titra.epilepsy.controller import Controller
from titra.epilepsy.decisions import Decisions
from titra.epilepsy.detector import Detector, held_out_agreement, teachers
from titra.epilepsy.folds import POLICY, Folds
from titra.epilepsy.logs import Log, Reading, read_logs
from titra.epilepsy.pacing import Pacing
from titra.epilepsy.protocols import Method
from titra.epilepsy.recordings import find_recordings
from titra.epilepsy.simulation import Simulation
from titra.epilepsy.truth import EASED, Truth
from titra.errors import DataWarning, RecordingError, require_whole
from titra.evaluation.evaluate import verdict
from titra.evaluation.intervals import Interval
from titra.learn.policies.policy import Policy
from titra.parallel import workers
from titra.progress import show_progress
from titra.report.sentences import verdict_sentence
from titra.studies.cache import resumable
from titra.studies.result import plain, study_files, versions

MOST_RATES = 12
_EASING_UNTRIED = "It eases the pacing for single frames, which no log did."


@dataclass(frozen=True, eq=False, repr=False)
class Result(ShowsVerdict):
    """`usual_care` is the best fixed rate. `details` holds the rest of results.json."""

    verdict: str
    summary: str
    reason: str | None
    value: Interval | None
    usual_care: Interval | None
    gain: Interval | None
    policy: Policy
    details: dict[str, Any]

    _comparator = "Best fixed rate"

    def __repr__(self) -> str:
        return f"<Result: {self.verdict}; value {self.value}, best fixed rate {self.usual_care}, gain {self.gain}>"

    def to_dict(self) -> dict[str, Any]:
        return plain({name: it for name, it in vars(self).items() if name not in ("policy", "details")} | self.details)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html, results.json and policy.titra. A failure leaves earlier ones whole."""
        from titra.report.epilepsy import render

        write_files(study_files(folder, self.to_dict(), render, self.policy))


def run_study(
    folder: str | os.PathLike[str],
    method: Method | None = None,
    reading: Reading | None = None,
    *,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = True,
) -> Result:
    """Learn a policy from every recording in `folder`, and estimate it by leaving out one at a time."""
    require_whole("seed", seed, 0)
    folder, method = Path(folder).expanduser(), method or Method()
    if len(paths := find_recordings(folder)) < 2:
        raise RecordingError(f"{folder} holds one slice, {paths[0].name}. Leaving one out needs at least two.")
    simulation = Simulation.behind(folder, [path.stem for path in paths])
    with workers(jobs), show_progress(progress), on_cluster(scheduler), resumable():
        return _study(folder, read_logs(paths, reading), simulation, method, seed)


def _study(folder: Path, logs: Sequence[Log], simulation: Simulation | None, method: Method, seed: int) -> Result:
    decisions = Decisions.of(logs)
    rates: list[float] = np.unique(decisions.rate).tolist()
    _require_usable(folder, logs, rates)
    worth = method.rewards.at(logs[0].framing)
    best = decisions.periods.best(worth.of(decisions.seizure, decisions.pulses), decisions.step)
    policy, held_out = Folds(logs, method, best, seed).run()
    agreement = held_out_agreement(teachers(logs), seed)
    if method.ease and not method.paper:
        plan, why = easing.plan(decisions, best, worth, agreement)
    else:
        plan, why = None, "The paper has none." if method.paper else "It was turned off."
    detector = Detector.fit(teachers(logs) or logs, seed)
    pacing = Pacing(policy, logs[0].recording.sampling_rate, logs[0].framing, best, detector, plan)

    scale = Scale(worth, decisions.step, policy.discount)
    comparison = Comparison(held_out, scale, best)
    usual_care, steady = comparison.usual_care, comparison.finding
    leading = Finding(None, None, _EASING_UNTRIED) if plan else steady
    names: list[float | str] = [*rates, POLICY, *[EASED] * bool(plan)]
    rows = {name: comparison.summaries(name) for name in names}
    if simulation:
        truth = Truth.of(simulation, pacing, names, decisions.step, seed)
        rows = {name: row | {"closed_loop": scale.summary(truth.measures[name])} for name, row in rows.items()}
        trace = traces.closed_loop_trace(Controller(pacing), simulation.unseen(0, seed))
    else:
        shown = int(np.argmax([log.seizure.sum() for log in logs]))
        trace = traces.held_out_trace(logs[shown], held_out[shown].chosen)

    def sentence(found: Finding) -> str:
        comparator = f"the best fixed rate ({best:g} Hz)"
        if found.gain == (0, 0, 0):
            return f"The policy keeps to {comparator}, and so has its value. With a 95% interval, that is {usual_care}."
        return verdict_sentence(verdict(found.gain), found.value, usual_care, found.gain, found.reason, comparator)

    switched = decisions.periods.switch
    details = {
        "best_rate": best,
        "without_easing": plan and {"verdict": verdict(steady.gain), "summary": sentence(steady)} | steady._asdict(),
        "easing": {"plan": plan, "evidence": why},
        "simulated_truth": simulation and truth.summary(scale),
        "policies": [{"policy": name} | row for name, row in rows.items()],
        "checks": comparison.checks,
        "rates": rates,
        "switches": [
            [np.sum(switched & (decisions.previous == before) & (decisions.rate == after)) for after in rates]
            for before in rates
        ],
        "detector": agreement and agreement._asdict() | {"summary": str(agreement)},
        "trace": trace,
        "data": {"name": folder.resolve().name, "sampling_rate": pacing.sampling_rate, "slices": [*map(_about, logs)]},
        "protocol": method.protocol,
        "learner": {"method": policy.method, **policy.settings},
        "framing": asdict(pacing.framing),
        "rewards": worth,
        "discount": policy.discount,
        "seed": seed,
        "versions": versions("numba", "numpy", "pandas", "scipy"),
    }
    found = verdict(leading.gain), sentence(leading), leading.reason, leading.value, usual_care, leading.gain
    return Result(*found, pacing.stored, details)


def _require_usable(folder: Path, logs: Sequence[Log], rates: list[float]) -> None:
    if not any(log.seizure.any() for log in logs):
        raise RecordingError(
            f"{folder}: no seizure is labelled. Mark them, or propose them with `titra epilepsy label`."
        )
    if len(rates) < 2:
        raise RecordingError(
            f"{folder}: every frame is at {rates[0]:g} Hz, and a policy needs two rates to choose from. "
            "List each period of stimulation with its frequency."
        )
    if len(rates) > MOST_RATES:
        raise RecordingError(
            f"{folder} has {len(rates)} different rates, and the limit is {MOST_RATES}. Round the frequencies to "
            "the rates that were set."
        )
    for one, other in combinations(logs, 2):
        if np.array_equal(one.features[:8], other.features[:8]):
            raise RecordingError(f"{one.recording.path} and {other.recording.path} hold the same signal. Keep one.")
    for log in logs:
        if not log.seizure.any():
            message = f"{log.recording.path} has no seizure marked, and is taken to have had none."
            warnings.warn(message, DataWarning, stacklevel=2)


def _about(log: Log) -> dict[str, Any]:
    return {
        "name": log.name,
        "channel": log.recording.channel,
        "minutes": log.duration / 60,
        "episodes": log.episode[-1] + 1,
        "frames": len(log.time),
        "seizures": len(log.labels.seizures),
        "seizure_share": log.seizure.mean(),
        "model_labelled": log.labels.model_labelled,
    }
