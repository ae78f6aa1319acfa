"""The ICU study on a small simulated cohort, where the truth is known."""

from pathlib import Path

from titra.icu.simulation import simulate
from titra.icu.study import run_study
from titra.learn.networks.actor_critic import SupervisedActorCritic
from titra.report.page import Exhibit
from titra.report.sentences import truth_sentence

_STAYS = 400


def run(folder: Path, seed: int) -> Exhibit:
    """Write the study into `folder`, and the simulated release beside it."""
    simulate(release := folder.with_name("simulated_mimic"), _STAYS, seed=seed)
    study = run_study(release, learner=SupervisedActorCritic(steps=8_000), seeds=3, seed=seed)
    study.save(folder)
    truth = study.details["simulated_truth"]
    return Exhibit(
        title="Ventilation and sedation in a simulated ICU",
        verdict=study.verdict,
        summary=study.summary,
        truth=truth_sentence(truth, 1),
        data=release.name,
    )
