"""From either kind of log to the policy that it supports: a preset schedule's, or a controller's own runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from titra.epilepsy.control.controller import Controller
from titra.epilepsy.control.experience import Experience, Ledger, identifier
from titra.epilepsy.control.pacing import Pacing
from titra.epilepsy.signals.detector import Detector, held_out_agreement, teachers
from titra.epilepsy.signals.logs import MOST_FOLDS, Log
from titra.epilepsy.signals.recordings import stated
from titra.epilepsy.signals.scoring import Agreement
from titra.epilepsy.simulation.experiment import Simulation
from titra.epilepsy.study import traces
from titra.epilepsy.study.design import Experiment, next_experiment
from titra.epilepsy.study.learners import Forecast
from titra.epilepsy.study.measures import Finding, Scale
from titra.epilepsy.study.method import Method
from titra.epilepsy.study.preset import Preset
from titra.epilepsy.study.runs import Run, Runs
from titra.epilepsy.study.steps import Steps, replayed, table_of
from titra.epilepsy.study.truth import Truth
from titra.evaluation.evaluate import verdict
from titra.learn.policies.policy import Policy
from titra.learn.rules.improvement import ActionValues
from titra.studies.fits import Job, fit_all

POLICY = "policy"
# An adaptive policy that is not shown to be better is still worth trying if it seems to save this share of the cost.
_PROMISE = 0.1


class Learned(NamedTuple):
    """`kind` is steady, adaptive, titrating, paper or other. `details` go to results.json."""

    pacing: Pacing
    kind: str
    finding: Finding
    experiment: Experiment
    agreement: Agreement | None
    details: dict[str, Any]


def _ledger(log: Log, policy: Policy, best: float) -> Ledger:
    ledger, at_risk = Ledger(), np.append(True, replayed(policy, log)[:-1] >= best)
    for time, hertz, seizing, risky in zip(
        *(each.tolist() for each in (log.time, log.rate, log.seizure, at_risk)), strict=True
    ):
        ledger.note(time, log.step, hertz, seizing, risky)
    return ledger


def _with_logs(experience: Experience, logs: Sequence[Log], policy: Policy, best: float) -> Experience:
    for log in logs:
        slice_id = int(stated(log.recording.path, "Slice") or identifier(log.features[0]))
        experience = experience.including(slice_id, _ledger(log, policy, best))
    return experience


def from_schedule(
    logs: Sequence[Log], method: Method, scale: Scale, simulation: Simulation | None, seed: int
) -> Learned:
    """The default saves its adaptive policy only if held-out slices show it to be better, and else the best rate."""
    steps, framing = Steps.of(logs), logs[0].framing
    preset, rates = Preset(steps, scale), np.unique(steps.rate)
    best = steps.periods.best(scale.worth.of(steps.seizure, steps.rate * steps.step), steps.step)
    learner = method.learner(framing, best, seed)
    data = table_of(logs, method.rewards if method.paper else replace(method.rewards, pulse=0), recent=not method.paper)
    fold = data.folds(count := min(len(logs), MOST_FOLDS), np.random.default_rng(seed))[data.first]
    jobs = [Job(fold != left_out, (learner,)) for left_out in range(count)]
    unseen = [policy for (policy,) in fit_all(data, jobs, "Leaving out each slice")]
    episode_slice = steps.slice[steps.periods.first][np.array(data.episode_ids, int)]
    slice_fold = dict(zip(episode_slice.tolist(), fold.tolist(), strict=True))
    chosen = [replayed(unseen[slice_fold[number]], log)[log.continues] for number, log in enumerate(logs)]

    finding, measures = preset.following(np.concatenate(chosen), best)
    kind, declined, learners = "paper" if method.paper else "adaptive", None, [learner]
    if isinstance(learner, Forecast) and verdict(finding.gain) != "better":
        kind, declined = "steady", {"verdict": verdict(finding.gain), "gain": finding.gain, "reason": finding.reason}
        promises = (
            finding.gain and finding.usual_care and finding.gain.estimate > -_PROMISE * finding.usual_care.estimate
        )
        learners = [replace(learner, adapts=False), *[learner] * bool(promises)]
        finding, measures, chosen = preset.keeping(best), None, [np.full(len(own), best) for own in chosen]
    ((policy, *promising),) = fit_all(data, [Job(fold >= 0, tuple(learners))], "Learning from every slice")
    pacing = Pacing(
        policy,
        logs[0].recording.sampling_rate,
        framing,
        best,
        Detector.fit(teachers(logs) or logs, seed),
        method.rewards,
        portable=not method.paper,
        guarded=kind == "adaptive",
        promising=cast(ActionValues, promising[0].rule).layers[0] if promising else None,
    )
    if not method.paper:
        pacing = replace(pacing, experience=_with_logs(Experience(), logs, pacing.when_titrating, best))

    fixed = {rate: preset.fixed(rate) for rate in rates.tolist()}
    rows: dict[float | str, dict[str, Any]] = {rate: {"observed": found} for rate, found in fixed.items()}
    rows[POLICY] = {"observed": fixed[best]} if kind == "steady" else {"estimated": measures}
    if method.paper:
        rows[POLICY]["rejection"] = preset.rejection_sampling(np.concatenate(chosen))
    truth = simulation and Truth.of(simulation, pacing, list(fixed), kind != "steady", seed)
    if simulation and truth:
        for name, row in rows.items():
            row["closed_loop"] = truth.policy if isinstance(name, str) else truth.fixed[name]
        trace = traces.closed_loop_trace(Controller(pacing), simulation.unseen(0, seed))
    else:
        shown = int(np.argmax([log.seizure.sum() for log in logs]))
        trace = traces.held_out_trace(logs[shown], chosen[shown])
    details = {
        "declined": declined and declined | {"promising": bool(promising)},
        "simulated": bool(simulation),
        "simulated_truth": truth and truth.summary(scale),
        "policies": _summaries(rows, scale),
        "rates": rates,
        "trace": trace,
        "runs": None,
    }
    at_best = None if preset.keeping(best).reason else fixed[best]
    experiment = next_experiment(rates, best, at_best and at_best.seizure.value, seed)
    return Learned(pacing, kind, finding, experiment, held_out_agreement(teachers(logs), seed), details)


def from_runs(runs: Sequence[Run], others: Sequence[Log], method: Method, scale: Scale, seed: int) -> Learned:
    """The saved policy is the most experienced run's. It titrates of its own accord only if the runs were better.

    The runs' accounts are made again from their labels, which a person may have corrected. The `others` add theirs.
    """
    latest = max((run.pacing for run in runs), key=lambda pacing: len(pacing.experience.each()))
    logs, best = [run.log for run in runs], latest.best
    experience = _with_logs(latest.experience, [*others, *logs], latest.when_titrating, best)
    finding, measures, fixed = Runs.of(runs, scale, experience).compared()
    confirmed = verdict(finding.gain) == "better"
    titrated = any(np.any(run.chances < 1) for run in runs)
    pacing = replace(latest, rewards=method.rewards, experience=experience, titrates=confirmed and titrated)
    kind = "titrating" if pacing.titrates else _kind(pacing)
    rates = np.unique(np.concatenate([log.rate for log in logs]))
    details = {
        "declined": None,
        "simulated": all(run.simulated for run in runs),
        "simulated_truth": None,
        "policies": _summaries({best: {"estimated": fixed}, POLICY: {"observed": measures}}, scale),
        "rates": rates,
        "trace": None,
        "runs": [{"name": log.name} | traces.course(log) for log in logs],
    }
    checked = [latest.detector.agreement(log) for log in logs if not log.labels.model_labelled]
    lowest = min(rates[rates > 0], default=best)
    question = f"Would one steady rate below {best:g} Hz serve every slice, without titration?"
    experiment = next_experiment(np.array([0.8 * lowest, best]), best, 0.0, seed)._replace(question=question)
    return Learned(pacing, kind, finding, experiment, Agreement.total(checked) if checked else None, details)


def _kind(pacing: Pacing) -> str:
    """Of a policy that does not titrate. One of the paper's, or of 0.3.0, is another kind."""
    return "adaptive" if pacing.guarded else "steady" if pacing.policy.method == Forecast.method else "other"


def _summaries(rows: dict[float | str, dict[str, Any]], scale: Scale) -> list[dict[str, Any]]:
    return [
        {"policy": name} | {source: scale.summary(measures) for source, measures in row.items()}
        for name, row in rows.items()
    ]
