"""The paper's study, and what it lacks: baselines, verdicts, and on simulated stays the truth."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from titra.atomic import write_files
from titra.cluster import Scheduler, on_cluster
from titra.data.reading import read
from titra.data.trajectories import Trajectories
from titra.display import ShowsVerdict
from titra.errors import SettingError, require_whole
from titra.evaluation.evaluate import Verdict, scorer_for, verdict
from titra.evaluation.intervals import Interval
from titra.evaluation.method import Method
from titra.icu import findings, truth
from titra.icu.design import Design
from titra.icu.extraction import Rule, extract
from titra.icu.findings import CLONING, FITTED_Q, PLAIN, SUPERVISED
from titra.icu.models import Models
from titra.icu.simulation import is_simulated
from titra.learn.actor_critic import SupervisedActorCritic
from titra.learn.fitted_q import FittedQ
from titra.learn.learner import Origin
from titra.learn.policy import Policy
from titra.parallel import distribute, workers
from titra.progress import show_progress, stage
from titra.report.sentences import verdict_sentence
from titra.studies.cache import resumable
from titra.studies.fits import Job, fit_all
from titra.studies.result import context_of, plain, study_files

_FEWEST_FOR_A_CONCLUSION = 200


@dataclass(frozen=True, eq=False, repr=False)
class Study(ShowsVerdict):
    """The verdict is on `policy`: the supervised actor-critic of the first seed, whatever the others came to."""

    verdict: Verdict
    reason: str | None
    value: Interval | None
    usual_care: Interval
    gain: Interval | None
    policy: Policy
    flow: tuple[Rule, ...]
    details: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Study: {self.verdict}; value {self.value}, usual care {self.usual_care}, gain {self.gain}>"

    @property
    def summary(self) -> str:
        sentence = verdict_sentence(self.verdict, self.value, self.usual_care, self.gain, self.reason)
        if self.details["design"]["protocol"] == "paper" and self.value:
            return f"{sentence} That rests on states fitted to the future, and says nothing of a policy in use."
        return sentence

    def to_dict(self) -> dict[str, Any]:
        """What `results.json` holds: aggregates, and a real stay's timeline only if one was asked for."""
        headline = {
            name: getattr(self, name) for name in ("verdict", "summary", "reason", "value", "usual_care", "gain")
        }
        return plain(headline | self.details)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html, results.json and policy.titra. A failure leaves earlier ones whole."""
        from titra.report.icu import render

        write_files(study_files(folder, self.to_dict(), render, self.policy))


def run_study(
    folder: str | os.PathLike[str],
    design: Design | None = None,
    *,
    learner: SupervisedActorCritic | None = None,
    seeds: int = 5,
    sweep: Sequence[float] = (0.25, 0.75),
    test_share: float = 0.3,
    forest_rows: int = 300_000,
    timeline: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = True,
) -> Study:
    """Extract a MIMIC release, train both models for each seed and supervision weight, and judge the policies.

    The weights are 0, 1, the learner's own and those in `sweep`. Fitted Q iteration and the verdicts each use whole
    patients, drawn at random, up to `forest_rows` decisions. `timeline` is the id of a stay to draw.
    """
    design, learner = design or Design(), learner or SupervisedActorCritic()
    require_whole("seeds", seeds, 1, 100)
    require_whole("forest_rows", forest_rows, 1_000)
    if learner.discount not in (None, design.step_discount):
        raise SettingError("The discount also sets what a death costs. Give it in the Design, not in the learner.")
    published: dict[str, Any] = {"optimizer": "sgd", "signal": "td"} if design.as_published else {}
    learner = replace(learner, discount=design.step_discount, seed=seed, **published)
    named = {SUPERVISED: learner.supervision, PLAIN: 0.0, CLONING: 1.0}
    weights = sorted({SupervisedActorCritic(supervision=it).supervision for it in (*named.values(), *sweep)})
    require_whole("The number of weights in the sweep", len(weights), 1, 50)
    runs = {weight: [(seed + offset, weight) for offset in range(seeds)] for weight in weights}
    folder, lead = Path(folder).expanduser(), (seed, learner.supervision)
    simulated = is_simulated(folder)

    with workers(jobs), show_progress(progress), on_cluster(scheduler), resumable():
        cohort = extract(folder, design, progress=False)
        if timeline is not None and timeline not in cohort.stays.index:
            raise SettingError(
                f"Stay {timeline} is not in the cohort. `titra icu extract` lists its stays as episodes."
            )
        with stage("Auditing the table"):
            data = read(cohort.decisions, state=cohort.features)
        # Stays of one length are no staged trial, and the simulator gives a policy no step number.
        data = replace(data, source=str(folder.resolve()), staged=False)
        train, test = data.split(test_share, seed)
        everything = [run for weight in weights for run in runs[weight]]
        models = Models.fit(learner, train, test, everything, runs[learner.supervision] + runs[0.0])
        origin = Origin.of(train, models.encoder, models.encoder.encode_all(train))
        policy = learner.policy(train, origin, models.rule(lead))
        policies = {run: replace(policy, rule=models.rule(run)) for run in everything}

        learned_from, judged_on = (_some_patients(part, forest_rows, seed) for part in (train, test))
        whole = Job(
            np.ones(learned_from.episodes, bool), (FittedQ(discount=learner.discount, seed=seed, history="none"),)
        )
        ((rival,),) = fit_all(learned_from, [whole], FITTED_Q)
        judged = {name: policies[seed, weight] for name, weight in named.items()} | {FITTED_Q: rival}
        verdicts = _verdicts(judged, judged_on, seed)
        obstacle, true_values = truth.obstacle(design) if simulated else None, None
        if simulated and not obstacle:
            true_values = findings.true_values(policies, rival, runs, named, design, seed)
        with stage("Comparing with the clinicians"):
            group = findings.groups_of(cohort, test)
            agreement = findings.agreement(models, test, group, runs, named)

    if timeline is None and simulated:
        timeline = int(test.episode_ids[np.argmax(group == "multiple")])
    details = {
        "discount": learner.discount,
        "simulated": simulated,
        "too_few_patients": data.patients < _FEWEST_FOR_A_CONCLUSION,
        "design": design.describe(),
        "cohort": {"release": cohort.release, "flow": cohort.flow, "deaths": cohort.stays["died"].sum()},
        "study": {
            "seeds": seeds,
            "test_share": test_share,
            "training_patients": train.patients,
            "test_patients": test.patients,
            "forest_training_patients": learned_from.patients,
            "forest_test_patients": judged_on.patients,
        },
        "policies": verdicts,
        "simulated_truth": true_values,
        "no_truth_because": obstacle,
        "training": findings.training(models, {name: runs[named[name]] for name in (SUPERVISED, PLAIN)}),
        **agreement,
        "timeline": None if timeline is None else findings.timeline(models, data, timeline, lead, design),
    }
    headline = {name: verdicts[SUPERVISED][name] for name in ("verdict", "reason", "value", "usual_care", "gain")}
    return Study(**headline, policy=policy, flow=cohort.flow, details=details | context_of(data, policy, seed))


def _some_patients(data: Trajectories, most_rows: int, seed: int) -> Trajectories:
    order = np.random.default_rng(seed).permutation(data.patients)
    count = np.searchsorted(np.cumsum(np.bincount(data.row_patient)[order]), most_rows, side="right")
    return data if count == data.patients else data.select(np.isin(data.patient, order[: max(count, 1)]))


def _verdicts(policies: dict[str, Policy], test: Trajectories, seed: int) -> dict[str, dict[str, Any]]:
    judge, label = partial(_verdict, seed), "Evaluating the policies"
    found = distribute(judge, test, policies.values(), label=label, memory=test.working_memory)
    return dict(zip(policies, found, strict=True))


def _verdict(seed: int, test: Trajectories, policy: Policy) -> dict[str, Any]:
    scorer = scorer_for(policy, test, None, Method(seed=seed))
    return scorer.result._asdict() | {
        "verdict": verdict(scorer.result.gain),
        "usual_care": scorer.usual.interval,
        "hidden_drivers": scorer.usual.hidden_drivers,
        "follows_usual_care": policy.follows_usual_care,
    }
