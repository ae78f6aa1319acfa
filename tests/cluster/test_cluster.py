"""Against a real scheduler and two worker processes on this machine. Jobs are local functions, sent by value."""

import os
import socket
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

import titra
from tables import observed
from titra import DataWarning, SettingError, TableError, TitraError, cluster, epilepsy, gait, icu
from titra.cli import main
from titra.cluster import on_cluster
from titra.epilepsy.signals import logs
from titra.identity import VERSIONS
from titra.learn.policies.storage import to_bytes
from titra.parallel import distribute, threads
from titra.studies import fits
from titra.studies.fits import Job, fit_all
from titra.synthetic import Dosing

distributed = pytest.importorskip("distributed")
dispatch = pytest.importorskip("titra.cluster.dispatch")


def started(count, processes=True):
    return distributed.LocalCluster(
        n_workers=count,
        threads_per_worker=2,
        processes=processes,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
    )


@pytest.fixture(scope="module")
def client():
    with started(2) as running, distributed.Client(running, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def in_process():
    """Jobs are sent in the same way, but JAX need not compile the networks again for each worker."""
    with started(1, processes=False) as running:
        yield running.scheduler_address


def test_the_data_reach_each_worker_once(client, tmp_path):
    def arrived():
        with (tmp_path / "arrivals").open("a") as file:
            print(os.getpid(), file=file)
        return Data()

    class Data:
        def __reduce__(self):
            return arrived, ()

    def job(data, item):
        return item, os.getpid(), threads()

    data = Data()
    with on_cluster(client):
        found = distribute(job, data, range(9))
        client.amm.run_once()
        found += distribute(job, data, range(9, 11))
    items, processes, counts = zip(*found, strict=True)
    assert items == tuple(range(11))
    assert set(counts) == {2}
    assert len(set(processes[-2:]) - {os.getpid()}) == 2
    assert sorted(map(int, (tmp_path / "arrivals").read_text().split())) == sorted(set(processes))
    assert client.status == "running"


def test_a_client_that_was_not_passed_is_never_used(client):
    with client.as_current():
        assert distribute(lambda *_: os.getpid(), None, range(3)) == [os.getpid()] * 3


def test_errors_and_warnings_reach_the_user(client):
    def job(_, item):
        warnings.warn(f"odd {item}", DataWarning, stacklevel=1)
        time.sleep(0.3 * (item == 0))
        raise TableError(f"row {item} is wrong")

    with on_cluster(client), pytest.warns(DataWarning) as heard, pytest.raises(TableError, match=r"^row 0 is wrong$"):
        distribute(job, None, range(2))
    assert sorted(str(it.message) for it in heard if it.category is DataWarning) == ["odd 0", "odd 1"]


def test_a_worker_with_other_code_is_refused(client, monkeypatch):
    monkeypatch.setitem(VERSIONS, "titra", "99")
    with pytest.raises(SettingError, match=r"has titra .*, and this program has 99"), on_cluster(client):
        pass


def test_a_cluster_with_no_workers_says_so():
    with (
        started(0) as empty,
        pytest.raises(TitraError, match=r"no workers for 0\.2 s"),
        on_cluster(empty.scheduler_address, wait=0.2),
    ):
        pass


def test_an_adaptive_cluster_starts_from_no_workers():
    with started(0, processes=False) as adaptive:
        adaptive.adapt(minimum=0, maximum=1, interval="100ms")
        with on_cluster(adaptive.scheduler_address, wait=20):
            assert distribute(lambda base, item: base + item, 10, range(3)) == [10, 11, 12]
            deadline = time.monotonic() + 20
            adaptive.scale(0)
            while adaptive.workers and time.monotonic() < deadline:
                time.sleep(0.05)
            assert distribute(lambda base, item: base + item, 20, range(3)) == [20, 21, 22]


def test_an_unreachable_scheduler_is_one_message(monkeypatch, capsys):
    monkeypatch.setattr(dispatch, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
    with pytest.raises(SystemExit, match=r"^2$"):
        main(["study", "stays.csv", "--out", "out", "--scheduler", address])
    assert capsys.readouterr().err.startswith(f"Error: Cannot reach a Dask scheduler at {address}")


@pytest.mark.parametrize("scheduler", ["", 8786])
def test_what_is_no_scheduler_is_refused(scheduler):
    with pytest.raises(SettingError, match="must be a Dask Client or an address"), on_cluster(scheduler):
        pass


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "post://127.0.0.1:0", "tls://127.0.0.1:0"])
def test_an_unusable_address_is_refused_without_connecting(address, monkeypatch):
    monkeypatch.setattr(dispatch, "Client", type("NeverMade", (), {}))
    with pytest.raises(SettingError, match=r"invalid literal|unknown address scheme|no TLS"), on_cluster(address):
        pass


def test_dask_is_an_extra(monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda _: None)
    with pytest.raises(SettingError, match=r"titra\[cluster\]"), on_cluster("given"):
        pass
    program = "import sys, titra.cluster as it\nwith it.on_cluster(None): sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.fixture
def slices(tmp_path):
    schedule, tissue = epilepsy.Schedule(minutes=10, period=60), epilepsy.Tissue(sampling_rate=250)
    epilepsy.Simulation(slices=2, schedule=schedule, tissue=tissue).write(tmp_path / "slices")
    for note in (tmp_path / "slices").glob("*.json"):
        note.unlink()
    return tmp_path / "slices"


def test_the_epilepsy_study_is_the_local_one(client, slices, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    local, spread = (epilepsy.run_study("slices", epilepsy.Method(trees=3), scheduler=it) for it in (None, client))
    assert spread.to_dict() == local.to_dict()
    assert to_bytes(spread.policy) == to_bytes(local.policy)


def test_recordings_that_differ_on_the_workers_are_read_here(client, slices, monkeypatch):
    paths, read_here, read_log, stamps = sorted(slices.glob("*.edf")), [], logs.read_log, logs._stamps
    monkeypatch.setattr(logs, "read_log", lambda path, reading: read_here.append(path) or read_log(path, reading))
    monkeypatch.setattr(logs, "_stamps", lambda path: [(1, 1)] if path == paths[1] else stamps(path))
    with on_cluster(client):
        found = logs.read_logs(paths)
    assert read_here == [paths[1]]
    assert all(np.array_equal(log.features, read_log(path).features) for log, path in zip(found, paths, strict=True))


@pytest.mark.filterwarnings("ignore::titra.ConvergenceWarning")
def test_the_gait_study_is_the_local_one(in_process, tmp_path, monkeypatch):
    monkeypatch.setattr("titra.gait.paper.training._descend", lambda start, *_: start)
    gait.write_walkers(tmp_path, each=2)
    cohort, search = gait.read(tmp_path), gait.Search(population=16, generations=2)
    local, spread = (gait.run_study(cohort, protocol="paper", search=search, scheduler=it) for it in (None, in_process))
    assert spread.to_dict() == local.to_dict()


def test_the_icu_study_is_the_local_one(in_process, tmp_path, monkeypatch):
    icu.simulate(tmp_path, 30)
    monkeypatch.setattr("titra.icu.study.is_simulated", lambda _: False)
    settings = {"learner": titra.SupervisedActorCritic(steps=5), "seeds": 2, "sweep": ()}
    local, spread = (
        icu.run_study(tmp_path, icu.Design(step=240), scheduler=it, **settings) for it in (None, in_process)
    )
    assert spread.to_dict() == local.to_dict()
    assert to_bytes(spread.policy) == to_bytes(local.policy)


@pytest.mark.parametrize("deaths", [1, 2])
def test_fits_are_the_local_ones_though_workers_are_killed_midway(client, tmp_path, monkeypatch, deaths):
    """With two, every copy of the data is lost, and the rest is done by workers that arrive later."""
    data, fit = titra.read(observed(Dosing().log(60, 0))), fits._fit
    learners = titra.FittedQ(trees=3, iterations=2, caution=None), titra.Cloning(trees=3)
    jobs = [Job(np.arange(data.episodes) % 5 != fold, learners) for fold in range(5)]
    local = fit_all(data, jobs)
    client.wait_for_workers(2, timeout=60)
    doomed = list(client.run(os.getpid).values())[:deaths]

    def fit_or_die(data, job):
        if os.getpid() in doomed:
            Path(tmp_path, str(os.getpid())).touch()
            os._exit(9)
        return fit(data, job)

    monkeypatch.setattr(fits, "_fit", fit_or_die)
    with on_cluster(client, wait=120):
        spread = fit_all(data, jobs)
    assert len(list(tmp_path.iterdir())) == deaths
    assert [list(map(to_bytes, it)) for it in spread] == [list(map(to_bytes, it)) for it in local]
