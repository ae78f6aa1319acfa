"""From a folder of labelled recordings to a pacing policy, and how far the logs vouch for it."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from titra.cluster import Scheduler, on_cluster
from titra.epilepsy.control.recorder import decisions_file
from titra.epilepsy.signals.logs import Log, Reading, read_logs
from titra.epilepsy.signals.recordings import find_recordings
from titra.epilepsy.simulation.experiment import Simulation
from titra.epilepsy.study.learning import Learned, from_runs, from_schedule
from titra.epilepsy.study.measures import Scale
from titra.epilepsy.study.method import Method
from titra.epilepsy.study.result import Result
from titra.epilepsy.study.runs import Run
from titra.errors import DataWarning, RecordingError, SettingError, require_whole
from titra.evaluation.evaluate import verdict
from titra.parallel import workers
from titra.progress import show_progress
from titra.report.sentences import verdict_sentence
from titra.studies.cache import resumable
from titra.studies.result import versions

MOST_RATES = 12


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
    """Learn the pacing policy that a folder's recordings support, and compare it with the best fixed rate.

    Parameters
    ----------
    folder : path
        A labelled recording for each slice, made under a preset schedule or by `Controller.recording`.
    method : Method, optional
    reading : Reading, optional
    seed : int
    jobs : int, optional
        Threads.
    scheduler : str or distributed.Client, optional
        A Dask cluster.
    progress : bool

    Returns
    -------
    Result
    """
    require_whole("seed", seed, 0)
    folder, method = Path(folder).expanduser(), method or Method()
    if len(paths := find_recordings(folder)) < 2:
        raise RecordingError(f"{folder} holds one slice, {paths[0].name}. A study needs at least two.")
    simulation = Simulation.behind(folder, [path.stem for path in paths])
    with workers(jobs), show_progress(progress), on_cluster(scheduler), resumable():
        logs = read_logs(paths, reading)
        _require_distinct(logs)
        framing = logs[0].framing
        scale = Scale(method.rewards.at(framing), framing.step, method.discount_at(framing))
        if runs := [Run.of(log) for log in logs if decisions_file(log.recording.path).is_file()]:
            _require_alike(folder, runs, method)
            others = [log for log in logs if all(log is not run.log for run in runs)]
            learned = from_runs(runs, others, method, scale, seed)
        else:
            _require_usable(folder, logs, method)
            learned = from_schedule(logs, method, scale, simulation, seed)
    return _result(learned, folder, logs, method, scale, seed)


def _summary(learned: Learned) -> str:
    found, comparator = learned.finding, f"the best fixed rate ({learned.pacing.best:g} Hz)"
    if found.gain == (0, 0, 0):
        return (
            f"The policy keeps to {comparator}, and so gains nothing. With a 95% interval, its return is {found.value}."
        )
    said = verdict_sentence(verdict(found.gain), found.value, found.usual_care, found.gain, found.reason, comparator)
    if learned.details["runs"] and verdict(found.gain) != "better":
        more = " More runs would narrow the interval." * (verdict(found.gain) == "unclear")
        return f"{said} The saved policy therefore titrates only when told to learn.{more}"
    return said


def _result(learned: Learned, folder: Path, logs: Sequence[Log], method: Method, scale: Scale, seed: int) -> Result:
    pacing, found, agreement, experiment = learned.pacing, learned.finding, learned.agreement, learned.experiment
    slices = [_about(log) for log in logs]
    details = {"best_rate": pacing.best, "kind": learned.kind} | learned.details
    details |= {
        "experience": pacing.experience.to_frame().round(4).to_dict("list"),
        "experiment": {"question": experiment.question, "slices": experiment.slices} | asdict(experiment.schedule),
        "detector": agreement and agreement.to_frame().to_dict("records")[0] | {"summary": str(agreement)},
        "data": {"name": folder.resolve().name, "sampling_rate": logs[0].recording.sampling_rate, "slices": slices},
        "protocol": method.protocol,
        "learner": {"method": pacing.policy.method, **pacing.policy.settings},
        "framing": asdict(pacing.framing),
        "rewards": scale.worth,
        "discount": scale.discount,
        "seed": seed,
        "versions": versions("numba", "numpy", "pandas", "scipy"),
    }
    return Result(
        verdict=verdict(found.gain),
        summary=_summary(learned),
        policy=pacing.stored,
        details=details,
        schedule=experiment.to_frame(),
        **found._asdict(),
    )


def _require_distinct(logs: Sequence[Log]) -> None:
    for one, other in combinations(logs, 2):
        if np.array_equal(one.features[:8], other.features[:8]):
            raise RecordingError(f"{one.recording.path} and {other.recording.path} hold the same signal. Keep one.")


def _require_alike(folder: Path, runs: Sequence[Run], method: Method) -> None:
    if method.paper:
        raise SettingError(f"{folder} holds a controller's runs, and the paper's method is for preset schedules.")
    if len(runs) < 2:
        raise RecordingError(f"{folder} holds one run, {runs[0].log.name}. Record another slice, or move it away.")
    for run in runs:
        if run.pacing.best != runs[0].pacing.best:
            raise RecordingError(
                f"{run.log.recording.path} had a safe rate of {run.pacing.best:g} Hz, and {runs[0].log.name} one of "
                f"{runs[0].pacing.best:g} Hz. Study the runs of each policy in a folder of their own."
            )
        if (framing := run.pacing.framing) != run.log.framing:
            raise SettingError(
                f"{run.log.recording.path} was run with other frames. Give --window {framing.window:g} "
                f"--step {framing.step:g}."
            )


def _require_usable(folder: Path, logs: Sequence[Log], method: Method) -> None:
    rates = np.unique(np.concatenate([log.rate[np.roll(log.continues, 1)] for log in logs]))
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
    for log in logs:
        log.require_like(logs[0], portable=not method.paper)
        if not log.seizure.any():
            message = f"{log.recording.path} has no seizure marked, and is taken to have had none."
            warnings.warn(message, DataWarning, stacklevel=2)


def _about(log: Log) -> dict[str, Any]:
    return {
        "name": log.name,
        "channel": log.recording.channel,
        "sampling_rate": log.recording.sampling_rate,
        "minutes": log.duration / 60,
        "episodes": log.episode[-1] + 1,
        "frames": len(log.time),
        "seizures": len(log.labels.seizures),
        "seizure_share": log.seizure.mean(),
        "model_labelled": log.labels.model_labelled,
    }
