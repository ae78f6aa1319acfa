import shutil

import pytest

from titra.epilepsy import Controller, Schedule, Simulation, Slice, Tissue, run_study
from titra.epilepsy.simulation.closed_loop import outcome


@pytest.fixture(scope="session")
def simulation():
    return Simulation(slices=3, schedule=Schedule(minutes=24, period=120), tissue=Tissue(sampling_rate=250))


@pytest.fixture(scope="session")
def recordings(simulation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    simulation.write(folder)
    return folder


@pytest.fixture(scope="session")
def study(recordings):
    return run_study(recordings)


@pytest.fixture(scope="session")
def policy_file(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    study.save(folder)
    return folder / "policy.titra"


@pytest.fixture(scope="session")
def recorded_runs(policy_file, tmp_path_factory):
    """Six slices of 20 minutes, each titrated from what the one before left, and labelled by the detector."""
    folder, start = tmp_path_factory.mktemp("runs"), policy_file
    for number in range(6):
        controller = Controller.load(start, learn=True)
        with controller.recording(folder, simulated=True) as run:
            outcome(Slice(Tissue(sampling_rate=250), 10 + number), controller, 250, 1_200)
        start = run.path.with_suffix(".titra")
    return folder


@pytest.fixture
def runs(recorded_runs, tmp_path):
    return shutil.copytree(recorded_runs, tmp_path / "runs")
