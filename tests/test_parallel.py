import subprocess
import sys
import threading
import time

import pytest
from threadpoolctl import ThreadpoolController

from titra import SettingError
from titra.parallel import distribute, parallel_map, workers

PATIENCE = 20


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_nested_maps_keep_their_order_and_their_threads(jobs):
    used = set()

    def leaf(value):
        used.add(threading.get_ident())
        return value

    def tree(path):
        return leaf(path) if len(path) == 4 else parallel_map(tree, [f"{path}{it}" for it in "012"])

    with workers(jobs):
        found = tree("")
    assert found == [[[[a + b + c + d for d in "012"] for c in "012"] for b in "012"] for a in "012"]
    assert len(used) <= jobs


@pytest.mark.parametrize(("jobs", "long", "short"), [(2, 1, 2), (8, 3, 0)])
def test_idle_threads_help_the_jobs_that_are_left(jobs, long, short):
    deadline = time.monotonic() + PATIENCE

    def job(_, is_long):
        used = set()
        while is_long and len(used) < 2 and time.monotonic() < deadline:
            used = set(parallel_map(lambda _: time.sleep(0.005) or threading.get_ident(), range(2)))
        return len(used)

    with workers(jobs):
        assert distribute(job, None, [False] * short + [True] * long) == [0] * short + [2] * long


def test_large_jobs_take_turns_with_the_threads_inside():
    running, together = [], threading.Barrier(4, timeout=PATIENCE)

    def job(_, item):
        running.append(item)
        parallel_map(lambda _: together.wait(), range(4))
        return running.copy(), running.pop()

    with workers(4):
        assert distribute(job, None, "abc", memory=6 << 30) == [([it], it) for it in "abc"]


def test_matrix_products_use_one_thread_and_get_theirs_back():
    import numpy

    blas = ThreadpoolController().select(user_api="blas").lib_controllers
    if not (own := [it for it in blas if numpy.__name__ in it.filepath]):
        pytest.skip("NumPy has no BLAS of its own")
    with ThreadpoolController().limit(limits=2):
        with workers(2):
            with workers(None):
                pass
            assert own[0].num_threads == 1
        assert own[0].num_threads == 2


def test_each_job_is_announced_as_it_ends():
    first_told = threading.Event()
    with workers(2):
        found = distribute(
            lambda _, item: item or first_told.wait(PATIENCE), None, [0, "b"], finished=lambda *_: first_told.set()
        )
    assert found == [True, "b"]


def test_the_earliest_error_is_raised_and_later_jobs_never_start():
    started, failed = [], threading.Event()

    def job(item):
        started.append(item)
        if item == 0:
            failed.wait(PATIENCE)
        failed.set()
        raise SettingError(f"item {item}")

    with workers(2), pytest.raises(SettingError, match="item 0"):
        parallel_map(job, range(9))
    assert sorted(started) == [0, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_running_jobs():
    program = """
import os, signal, time
from titra.parallel import distribute, parallel_map, workers

def job(_, item):
    if item == 1:
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGINT)
    while True:
        parallel_map(time.sleep, [0.01] * 2)

signal.signal(signal.SIGINT, signal.default_int_handler)
with workers(2):
    distribute(job, None, range(5))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert ended.stderr.strip().endswith("KeyboardInterrupt")
