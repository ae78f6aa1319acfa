"""From simulated recordings of fixed rates to titration, and the study of its runs."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from titra.epilepsy.control.controller import Controller
from titra.epilepsy.signals.features import Framing
from titra.epilepsy.signals.rewards import Rewards
from titra.epilepsy.simulation.closed_loop import outcome
from titra.epilepsy.simulation.experiment import Schedule, Simulation
from titra.epilepsy.simulation.slices import Tissue
from titra.epilepsy.study.study import run_study
from titra.report.page import Exhibit
from titra.report.sentences import closed_loop_sentence

_RUNS, _SECONDS, _SAMPLING_RATE = 6, 1_800, 250


def run(folder: Path, seed: int) -> Exhibit:
    """Write the study of the runs into `folder`, and the recordings of fixed rates beside it."""
    recordings, schedule = folder.parent / "simulated_slices", Schedule(minutes=24, period=180)
    simulation = Simulation(slices=3, schedule=schedule, tissue=Tissue(sampling_rate=_SAMPLING_RATE), seed=seed)
    simulation.write(recordings)
    first = run_study(recordings, seed=seed)
    policy, best, totals = first.policy, first.details["best_rate"], np.zeros((2, 2))
    with TemporaryDirectory() as scratch:
        runs = Path(scratch, "simulated_runs")
        for number in range(_RUNS):
            controller, preparation = Controller(policy, learn=True), simulation.unseen(number, seed)
            with controller.recording(runs, simulated=True) as recorder:
                totals[0] += outcome(preparation, controller, _SAMPLING_RATE, _SECONDS)
                recorder.seizures = preparation.seizures
            totals[1] += outcome(simulation.unseen(number, seed), best, _SAMPLING_RATE, _SECONDS)
            policy = controller.policy
        result = run_study(runs, seed=seed)
    result.save(folder)
    titrated, fixed = Rewards().at(Framing()).of(totals[:, 0], totals[:, 1] * Framing.step)
    truth = closed_loop_sentence({"slices": _RUNS, "best_rate": best, "relative_gain": 1 - titrated / fixed})
    return Exhibit("Seizure control in simulated slices", result.verdict, result.summary, truth, recordings.name + "/")
