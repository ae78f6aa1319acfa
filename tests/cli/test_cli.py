import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tables import sign_task
from titra import demo


def results(folder):
    return json.loads(Path(folder, "results.json").read_text(encoding="utf-8"))


def test_fit_recommend_and_evaluate_agree(run):
    assert run("fit train.csv --method fqi --trees 10 --out p.titra")[0] == 0
    assert run("recommend p.titra test.csv --out advice.csv")[0] == 0
    assert run("export p.titra --out p.onnx") == (0, "Wrote p.onnx.\n")
    assert "must end in .onnx" in run("export p.titra --out model.csv")[1]
    assert "Verdict: better" in run("evaluate test.csv --policy p.titra --out one")[1]
    assert run("evaluate test.csv --probabilities advice.csv --out two --jobs 1")[0] == 0
    assert results("one")["value"] == pytest.approx(results("two")["value"])
    status, printed = run("evaluate train.csv --policy p.titra --out three")
    assert (status, Path("three").exists()) == (2, False)
    assert "learned from 150 of these 150" in printed


def test_labels_and_identifiers_come_back_as_written(run):
    frame = sign_task(150).replace({"action": {"a": "0.50", "b": "01"}})
    frame.assign(episode=frame.episode.map("{:04}".format)).to_csv("coded.csv", index=False)
    run("fit coded.csv --out p.titra")
    run("recommend p.titra coded.csv --out advice.csv")
    advice = pd.read_csv("advice.csv", dtype=str)
    assert (set(advice.action), advice.episode[0], list(advice)[6:]) == ({"0.50", "01"}, "0000", ["p_0.50", "p_01"])


def test_a_study_takes_mapped_columns_and_settings(run):
    sign_task(150).rename(columns={"episode": "stay"}).drop(columns="terminal").to_csv("raw.csv")
    assert run("study raw.csv --episode stay --ends outcome --hold 2 --discount 0.5 --seed 3 --out out")[0] == 0
    found = results("out")
    assert (found["learner"]["hold"], found["discount"], found["seed"]) == (2, 0.5, 3)


def test_check_says_what_it_understood_and_what_is_wrong(run):
    status, printed = run("check train.csv")
    assert status == 0
    assert "450 rows, 150 episodes (0 censored), 150 patients" in printed
    sign_task(150).assign(mrn=lambda it: it.episode, given=lambda it: it.action).to_csv("leaky.csv")
    status, printed = run("check leaky.csv")
    assert status == 2
    assert "'mrn' looks like an identifier" in printed
    assert "'given' gives away the action" in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check absent.csv", "absent.csv does not exist"),
        ("check .", "cannot be read"),
        ("check train.csv --ignore typo", "no column 'typo'"),
        ("check train.csv --bins low", "--bins takes numbers"),
        ("check train.csv --ends never", "'outcome' or 'cutoff'"),
        ("fit train.csv --method magic --out p", "one of fqi, cloning, cql"),
        ("fit train.csv --method cloning --hold 2 --out p", "--hold does not apply"),
        ("fit train.csv --method actor-critic --supervision 1 --out p", "--supervision does not apply"),
        ("fit train.csv --method actor-critic --hidden wide --out p", "--hidden takes whole numbers"),
        ("fit train.csv --out train.csv", "is an input"),
        ("study train.csv --out test.csv", "is a file"),
        ("study train.csv --out out --discount 2", "discount must be"),
        ("study train.csv --out out --jobs 0", "jobs cannot be 0"),
        ("evaluate test.csv --out out", "either --policy or --probabilities"),
        ("recommend train.csv test.csv --out a.csv", "not a titra policy"),
        ("recommend p test.csv --out a.xlsx", ".csv or .parquet"),
    ],
)
def test_a_mistake_gives_status_2_and_one_message(run, line, message):
    status, printed = run(line)
    assert (status, printed.count("\n")) == (2, 1)
    assert message in printed


@pytest.mark.slow
def test_the_demo_sets_its_estimate_beside_the_truth(run, monkeypatch):
    monkeypatch.setattr(demo, "STUDIES", {"table": demo.STUDIES["table"]})
    assert run("demo --out demo")[0] == 0
    found = results("demo/table")
    assert (
        found["usual_care"]["high"] < found["value"]["low"] < found["simulated_truth"]["folds"] < found["value"]["high"]
    )
    assert 'href="table/report.html"' in Path("demo/index.html").read_text(encoding="utf-8")


def test_help_imports_nothing_heavy():
    code = "import sys, titra.cli; print(sorted({'numba', 'numpy', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_advice_imports_nothing_that_only_learning_or_reports_need(tmp_path):
    stored, heavy = (
        Path(__file__).parents[1] / "stored",
        ["duckdb", "distributed", "jax", "jinja2", "matplotlib", "onnx", "sklearn"],
    )
    line = ["recommend", stored / "format-1-fqi.titra", stored / "simulated.csv", "--out", tmp_path / "advice.csv"]
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "titra", *line], capture_output=True, text=True)
    assert done.returncode == 0
    assert not {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}.intersection(heavy)
