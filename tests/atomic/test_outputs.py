"""No output replaces an input or someone else's file, and a command can always replace its own."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import titra
from mimic import Release
from tables import sign_task
from titra.atomic import drafting, require_free, write_files
from titra.cli import main
from titra.data.files import write_table

STORED = Path(__file__).parents[1] / "stored"
QUICK = "--method cloning"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sign_task(60).to_csv("train.csv", index=False)
    sign_task(40, seed=5).to_csv("test.csv", index=False)

    def call(line):
        with pytest.raises(SystemExit) as stop:
            main([word.replace("STORED", str(STORED)) for word in line.split()])
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    return call


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "theirs"),
    [
        ("study train.csv --out out", "out/report.html"),
        ("study train.csv --out out", "out/results.json"),
        ("study train.csv --out out", "out/policy.titra"),
        ("evaluate test.csv --probabilities absent.csv --out out", "out/results.json"),
        ("fit train.csv --out notes.txt", "notes.txt"),
        ("recommend absent.titra test.csv --out mine.csv", "mine.csv"),
        ("recommend absent.titra test.csv --out mine.parquet", "mine.parquet"),
        ("export absent.titra --out mine.onnx", "mine.onnx"),
        ("study train.csv --out out", "out/settings.toml"),
        ("demo --out out", "out/index.html"),
        ("demo --out out", "out/gait/report.html"),
        ("epilepsy simulate --out out", "out/simulation.json"),
        ("epilepsy simulate --out out", "out/simulated_01.edf"),
        ("epilepsy features absent.edf --out mine.csv", "mine.csv"),
        ("epilepsy study absent --out out", "out/report.html"),
        ("icu simulate --out out", "out/simulated.json"),
        ("icu extract absent --out mine.csv", "mine.csv"),
        ("icu study absent --out out", "out/results.json"),
        ("gait features . --out out/mine.csv", "out/mine.csv"),
        ("gait simulate absent.titra --subject a --out new.csv --plot mine.svg", "mine.svg"),
    ],
)
def test_someone_s_file_is_refused_before_any_work(run, line, theirs):
    Path(theirs).parent.mkdir(parents=True, exist_ok=True)
    Path(theirs).write_text(json.dumps({"versions": "mine", "summary": "A year of work"}, indent=2))
    before = contents()
    status, printed = run(line)
    assert (status, printed.count("\n"), contents()) == (2, 1, before)
    assert Path(theirs).name in printed


def test_a_study_s_folder_is_replaced_whole_or_not_at_all(run):
    for seed in (0, 1):
        assert run(f"study train.csv {QUICK} --seed {seed} --out study")[0] == 0
    before = contents()
    for line in ("evaluate test.csv --policy study/policy.titra --out study", "fit test.csv --out study/policy.titra"):
        status, printed = run(line)
        assert (status, "holds a study" in printed) == (2, True)
    policy = titra.load("study/policy.titra")
    with pytest.raises(titra.SettingError, match="holds a study"):
        titra.evaluate(policy, titra.read("test.csv")).save("study")
    policy.save("study/policy.titra")
    assert contents() == before


def test_an_evaluation_may_be_repeated_beside_a_fitted_policy(run):
    for seed in (0, 1):
        assert run(f"fit train.csv {QUICK} --seed {seed} --out policy.titra")[0] == 0
        assert run(f"evaluate test.csv --policy policy.titra --seed {seed} --out .")[0] == 0
    assert json.loads(Path("results.json").read_bytes())["seed"] == 1


@pytest.mark.parametrize(
    ("line", "other"),
    [
        ("recommend STORED/format-2-actor.titra STORED/simulated.csv --out a.csv", None),
        ("recommend STORED/format-2-actor.titra STORED/simulated.csv --out a.parquet", None),
        ("export STORED/format-2-actor.titra --out a.onnx", None),
        ("gait features walks --out a.csv", None),
        ("epilepsy features STORED/simulated-slice.npy --sampling-rate 250 --out a.parquet", None),
        ("epilepsy simulate --slices 1 --minutes 1 --sampling-rate 100 --out a", "--seed 1"),
        ("icu simulate --stays 2 --out a", "--seed 1"),
    ],
)
def test_a_command_replaces_its_own_output(run, line, other):
    titra.gait.write_walkers("walks", each=1)
    assert run(line)[0] == 0
    before = contents()
    assert run(f"{line} {other or ''}")[0] == 0
    assert (contents() != before) == bool(other)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_an_icu_table_is_replaced_by_another_and_not_by_advice(run, name):
    titra.icu.simulate("cohort", 6)
    for step in (240, 480):
        assert run(f"icu extract cohort --step {step} --out {name}")[0] == 0
    status, printed = run(f"recommend STORED/format-2-actor.titra STORED/simulated.csv --out {name}")
    assert status == 2
    assert "is a table that was built from a recipe, not a table of advice" in printed


def test_simulated_strides_replace_their_like_and_not_a_measured_walk(run):
    subject = next(iter(titra.gait.load(STORED / "gait-format-2.titra").subjects))
    line = f"gait simulate STORED/gait-format-2.titra --subject {subject} --plot a.svg --out"
    assert [run(f"{line} a.csv --strides {count}")[0] for count in (5, 9)] == [0, 0]
    assert len(pd.read_csv("a.csv")) == 9
    pd.DataFrame({"stride": np.linspace(1, 1.2, 60).round(4)}).to_csv("measured.csv", index=False)
    assert "is not an output of titra" in run(f"{line} measured.csv")[1]


def test_the_save_methods_have_the_same_guard(run):
    policy, before = titra.load(STORED / "format-1-fqi.titra"), contents()
    with pytest.raises(titra.SettingError, match=r"train\.csv exists, and is not an output of titra"):
        policy.save("train.csv")
    with pytest.raises(titra.SettingError, match="is not an output of titra"):
        write_table(pd.DataFrame({"a": [1]}), Path("train.csv"))
    assert contents() == before
    titra.gait.load(STORED / "gait-format-1.titra").save("a.titra")
    with pytest.raises(titra.SettingError, match="is a gait model, not a policy"):
        policy.save("a.titra")


def test_advice_that_someone_added_to_is_theirs(tmp_path):
    advice = titra.load(STORED / "format-2-actor.titra").recommend(STORED / "simulated.csv")
    advice.assign(notes="checked").to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(titra.SettingError, match="not an output of titra"):
        write_table(advice, tmp_path / "a.csv")


@pytest.mark.parametrize("length", [0, 200])
def test_an_empty_file_or_a_policy_cut_short_is_replaced_and_stays_private(tmp_path, length):
    (path := tmp_path / "a").write_bytes((STORED / "format-1-fqi.titra").read_bytes()[:length])
    path.chmod(0o600)
    require_free([path])
    titra.load(STORED / "format-2-actor.titra").save(path)
    assert titra.load(path).method.endswith("actor-critic")
    assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(titra.SettingError, match="a device or a pipe"):
        write_files({tmp_path / "pipe": b"a"})


def test_an_interruption_leaves_the_earlier_output_and_no_draft(run):
    write_files({Path("a.titra"): (STORED / "format-1-fqi.titra").read_bytes()})
    before = contents()

    def interrupted():
        with drafting() as draft_of:
            draft_of(Path("a.titra")).write_bytes(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert contents() == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
def test_a_draft_is_private_and_a_new_output_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    with drafting() as draft_of:
        draft_of(tmp_path / "out").write_bytes(b"rows")
        assert stat.S_IMODE(draft_of(tmp_path / "out").stat().st_mode) == 0o600
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "usual").stat().st_mode


SIGNALLED = """
import signal, sys
from titra.cli import main
from titra.data import provenance
from titra.recipes.sources import mimic

name, handling, during = sys.argv[1:]
signal.signal(signal.Signals[name], signal.Handlers[handling])
owner, function = {"reading": (mimic, "load"), "writing": (provenance.csv, "write_csv")}[during]
work = getattr(owner, function)
setattr(owner, function, lambda *given: (work(*given), signal.raise_signal(signal.Signals[name])))
main("icu extract ../mimic --out decisions.csv".split())
"""


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "case", ["SIGTERM SIG_DFL writing", "SIGHUP SIG_DFL writing", "SIGTERM SIG_DFL reading", "SIGHUP SIG_IGN writing"]
)
def test_a_signal_leaves_no_rows_behind(tmp_path, case):
    Release(tmp_path / "mimic").stay().write()
    (folder := tmp_path / "out").mkdir()
    environment = os.environ | {"TMPDIR": str(folder), "PYTHONPATH": str(Path(titra.__file__).parents[1])}
    ended = subprocess.run([sys.executable, "-c", SIGNALLED, *case.split()], cwd=folder, env=environment, timeout=120)
    expected = (
        (0, ["decisions.csv", "decisions.csv.titra.json"])
        if "SIG_IGN" in case
        else (-signal.Signals[case.split()[0]], [])
    )
    assert (ended.returncode, sorted(it.name for it in folder.iterdir())) == expected
