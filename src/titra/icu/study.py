"""The paper's study, and what it lacks: baselines, verdicts, and on simulated stays the truth."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from titra.atomic import write_files
from titra.cluster import Scheduler, on_cluster
from titra.data.reading import read
from titra.data.trajectories import Trajectories
from titra.display import ShowsVerdict
from titra.errors import SettingError, require_whole
from titra.evaluation.evaluate import Verdict, verdict
from titra.evaluation.intervals import Interval
from titra.evaluation.method import Method
from titra.evaluation.scoring import Scorer
from titra.evaluation.target import Target
from titra.icu import findings, truth
from titra.icu.design import Design
from titra.icu.extraction import Rule
from titra.icu.findings import CLONING, FITTED_Q, PLAIN, SAVED, SUPERVISED
from titra.icu.models import Models
from titra.icu.pace import paced_cohort
from titra.icu.simulation import is_simulated
from titra.learn.forests.fitted_q import FittedQ
from titra.learn.learner import Origin
from titra.learn.networks.actor_critic import SupervisedActorCritic
from titra.learn.policies.policy import Policy
from titra.parallel import workers
from titra.progress import show_progress, stage
from titra.report import tables
from titra.report.gallery import Gallery, HasFigures, gallery
from titra.report.sentences import verdict_sentence
from titra.studies.cache import resumable
from titra.studies.fits import Job, fit_all
from titra.studies.result import Result, context_of, plain, study_files
from titra.studies.study import run_study as run_core_study

_FEWEST_FOR_A_CONCLUSION = 200
_HEADLINE = "verdict", "reason", "value", "usual_care", "gain"


@dataclass(frozen=True, eq=False, repr=False)
class Study(ShowsVerdict, HasFigures):
    """What an ICU study found.

    Attributes
    ----------
    verdict, summary, reason, value, usual_care, gain, figures
        As in `titra.Result`.
    policy : titra.Policy
        The best supported policy. With the paper's protocol, it is the supervised actor-critic of the first seed.
    flow : tuple
        The cohort's rules, each with the stays that it removed and left.
    evaluation : titra.Result or None
        The cross-fitted study behind the verdict, with all its checks. The paper's protocol has none.
    details : dict
        The rest of `results.json`: the paper's tables and curves, and any true values.
    """

    verdict: Verdict
    reason: str | None
    value: Interval | None
    usual_care: Interval
    gain: Interval | None
    policy: Policy
    flow: tuple[Rule, ...]
    evaluation: Result | None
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
        """Give what results.json holds.

        Returns
        -------
        dict
            Aggregates, and a real stay's timeline only if one was asked for.
        """
        headline = {name: getattr(self, name) for name in ("verdict", "summary", *_HEADLINE)}
        return plain(headline | self.details)

    def to_frame(self) -> pd.DataFrame:
        """Give each policy's estimates as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each `policy`, with its `verdict`, `value`, `usual_care`, `gain` and `reason`. An interval takes
            three columns, such as `gain`, `gain_low` and `gain_high`.
        """
        return tables.frame(self.to_dict(), "policies", tables.OF_SEVERAL_POLICIES)

    def _gallery(self) -> Gallery:
        from titra.report.icu import drawings

        return gallery(drawings(), self.to_dict())

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html, results.json, policy.titra and the folder evaluation. A failure loses nothing.

        Parameters
        ----------
        folder : path
            It is made if it does not exist. Only titra's own earlier outputs are replaced.
        """
        from titra.report.icu import render

        checks = replace(self.evaluation, policy=None).files(Path(folder) / "evaluation") if self.evaluation else {}
        write_files(checks | study_files(folder, self.to_dict(), render, self.policy))


def run_study(
    folder: str | os.PathLike[str],
    design: Design | None = None,
    *,
    learner: SupervisedActorCritic | None = None,
    seeds: int = 5,
    sweep: Sequence[float] = (0.25, 0.75),
    test_share: float = 0.3,
    forest_rows: int = 1_000_000,
    timeline: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = True,
) -> Study:
    """Learn when to ventilate and how much propofol to give, and judge that policy beside the paper's networks.

    Parameters
    ----------
    folder : path
        That of a MIMIC-III or MIMIC-IV release.
    design : Design, optional
        Unless it gives a step or a discount, the step is chosen from how often treatment changes.
    learner : titra.SupervisedActorCritic, optional
        The settings of the paper's two networks.
    seeds : int
        How many times each network is trained.
    sweep : sequence of float
        Supervision weights to try besides 0, 1 and the learner's own.
    test_share : float
        The share of the patients that the networks are judged on.
    forest_rows : int
        The most decisions for the saved policy, and for the verdicts. Whole patients are drawn at random.
    timeline : int, optional
        The id of a stay to draw. The results then hold its rows.
    seed, jobs, scheduler, progress
        As for `titra.run_study`.

    Returns
    -------
    Study
    """
    design, learner = design or Design(), learner or SupervisedActorCritic()
    require_whole("seeds", seeds, 1, 100)
    require_whole("forest_rows", forest_rows, 1_000)
    if learner.discount not in (None, design.step_discount):
        raise SettingError("The discount also sets what a death costs. Give it in the Design, not in the learner.")
    published: dict[str, Any] = {"optimizer": "sgd", "signal": "td", "history": "none"} if design.as_published else {}
    named = {SUPERVISED: learner.supervision, PLAIN: 0.0, CLONING: 1.0}
    weights = sorted({SupervisedActorCritic(supervision=it).supervision for it in (*named.values(), *sweep)})
    require_whole("The number of weights in the sweep", len(weights), 1, 50)
    runs = {weight: [(seed + offset, weight) for offset in range(seeds)] for weight in weights}
    folder, lead = Path(folder).expanduser(), (seed, learner.supervision)
    simulated = is_simulated(folder)

    with workers(jobs), show_progress(progress), on_cluster(scheduler), resumable():
        cohort, paces = paced_cohort(folder, design)
        design = cohort.design
        learner = replace(learner, discount=design.step_discount, seed=seed, **published)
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
        policy = replace(learner.policy(train, origin, models.rule(lead)), needs_previous=bool(models.running))
        policies = {run: replace(policy, rule=models.rule(run)) for run in everything}

        judged = {name: policies[seed, weight] for name, weight in named.items()}
        learned_from = _some_patients(train if design.as_published else data, forest_rows, seed)
        judged_on, core, verdicts = _some_patients(test, forest_rows, seed), None, dict[str, dict[str, Any]]()
        if design.as_published:
            rival = FittedQ(discount=learner.discount, seed=seed, history="none")
            ((judged[FITTED_Q],),) = fit_all(learned_from, [Job(np.ones(learned_from.episodes, bool), (rival,))])
            others = {FITTED_Q: judged[FITTED_Q]}
        else:
            core = run_core_study(learned_from, discount=learner.discount, history=learner.history, seed=seed)
            assert core.policy
            others, verdicts[SAVED] = {SAVED: (policy := core.policy)}, _headline(core, policy)
        verdicts |= _verdicts(judged, judged_on, seed)
        obstacle, true_values = truth.obstacle(design) if simulated else None, None
        if simulated and not obstacle:
            folds = core.fold_policies if core else ()
            true_values = findings.true_values(policies, others, folds, runs, named, design, seed)
        with stage("Comparing with the clinicians"):
            group = findings.groups_of(cohort, test)
            agreement = findings.agreement(models, test, group, runs, named)

    if timeline is None and simulated:
        timeline = int(test.episode_ids[np.argmax(group == "multiple")])
    details = {
        "discount": learner.discount,
        "simulated": simulated,
        "too_few_patients": data.patients < _FEWEST_FOR_A_CONCLUSION,
        "design": design.describe() | {"changes_by_step": {str(step): share for step, share in paces.items()}},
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
    headline = {name: next(iter(verdicts.values()))[name] for name in _HEADLINE}
    details |= context_of(data, policy, seed) | {"networks": policies[lead].settings}
    return Study(**headline, policy=policy, flow=cohort.flow, evaluation=core, details=details)


def _some_patients(data: Trajectories, most_rows: int, seed: int) -> Trajectories:
    order = np.random.default_rng(seed).permutation(data.patients)
    count = np.searchsorted(np.cumsum(np.bincount(data.row_patient)[order]), most_rows, side="right")
    return data if count == data.patients else data.select(np.isin(data.patient, order[: max(count, 1)]))


def _headline(core: Result, policy: Policy) -> dict[str, Any]:
    flags = {"hidden_drivers": core.diagnostics.hidden_drivers, "habits": core.diagnostics.habits}
    return {name: getattr(core, name) for name in _HEADLINE} | flags | {"follows_usual_care": policy.follows_usual_care}


def _verdicts(policies: dict[str, Policy], test: Trajectories, seed: int) -> dict[str, dict[str, Any]]:
    """The policies read the same features, so they share one set of models."""
    first, found = next(iter(policies.values())), {}
    with stage("Evaluating the policies", len(policies)) as advance:
        shared = Scorer.of(test, Target.of_policy(first, test), first.discount, Method(seed=seed))
        for name, policy in policies.items():
            score = shared.beside(Target.of_policy(policy, test)).result
            found[name] = score._asdict() | {
                "verdict": verdict(score.gain),
                "usual_care": shared.usual.interval,
                "hidden_drivers": shared.usual.hidden_drivers,
                "habits": bool(shared.usual.habits),
                "follows_usual_care": policy.follows_usual_care,
            }
            advance()
    return found
