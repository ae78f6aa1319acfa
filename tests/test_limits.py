"""Settings and environments that titra cannot work with end in one message."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import titra

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("line", ["fit train.csv --out p.titra", "epilepsy study . --out out"])
def test_too_many_trees(run, line):
    status, printed = run(f"{line} --trees 100000000")
    assert status == 2
    assert "trees must be a whole number from 1 to 10,000" in printed


def test_running_out_of_memory(run, monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError

    monkeypatch.setattr(titra.epilepsy.Simulation, "write", exhaust)
    status, printed = run("epilepsy simulate --out slices")
    assert (status, printed.count("\n")) == (2, 1)
    assert "more memory" in printed


@pytest.mark.parametrize(
    "line",
    [
        ["fit", STORED / "simulated.csv", "--out", "p.titra"],
        ["recommend", STORED / "format-1-fqi.titra", STORED / "simulated.csv", "--out", "advice.csv"],
        ["epilepsy", "run", STORED / "format-1-pacing.titra", "--simulator"],
    ],
)
def test_numba_s_compiler_turned_off(tmp_path, line):
    line = [tmp_path / it if it in ("p.titra", "advice.csv") else it for it in line]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-m", "titra", *line], env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("Error: NUMBA_DISABLE_JIT is set")
