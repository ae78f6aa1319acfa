"""A quick, seeded slice of the truth benchmark, and its bookkeeping."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import titra

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.truth import folder as storage
from benchmarks.truth.catalogue import SHARED, processes
from benchmarks.truth.command import main
from benchmarks.truth.plan import PEERS, plan
from benchmarks.truth.scores import HEADLINE, rmse, scores
from benchmarks.truth.summary import summary
from benchmarks.truth.targets import targets

from titra.synthetic.episodes import Agent


def run(out, options):
    status = main([*options.split(), "--out", str(out)])
    return status, storage.Folder(out / "development").records()


def headlines(records):
    return scores(records).query("estimator == @HEADLINE", local_dict={"HEADLINE": HEADLINE})


def record(value=None, **fields):
    """A study of a policy that is truly worth 0.85, where usual care is worth 0.8."""
    return {
        "process": "dosing", "size": 3_000, "kind": "study", "repeat": 0, "seeds": "development", "source": "a",
        "usual": {"value": 0.8, "error": 0, "spread": 0.4, "optimum": 0.9}, "seconds": {}, "method": "fqi", "hold": 1,
        "true_gain": [0.05, 0], "saved_gain": [0.08, 0], "verdict": "unclear" if value else "unsupported",
        "value": value, "gain": value and [it - 0.8 for it in value],
    } | fields  # fmt: skip


@pytest.mark.slow
def test_intervals_hold_the_truth_and_verdicts_follow_it(tmp_path):
    status, records = run(tmp_path, "--processes no-effect trial censored --kinds fixed --sizes 500 --repeats 12")
    runs = headlines(records)
    assert (status, len(runs)) == (0, 36)
    assert runs["answered"].mean() > 0.9
    # Loose enough that honest 95% intervals would pass on nearly any seeds.
    assert (runs[["value_held", "gain_held"]].mean() > 0.8).all()
    assert (runs.groupby("process")["value_held"].mean() > 0.6).all()
    verdicts = Counter(zip(runs["process"], runs["verdict"], strict=True))
    assert verdicts["no-effect", "unclear"] >= 9
    assert verdicts["trial", "better"] >= 8


def test_untried_actions_are_unsupported(tmp_path):
    _, records = run(tmp_path, "--processes dosing --kinds untried --sizes 400 --repeats 2")
    assert [it["verdict"] for it in records] == ["unsupported"] * 2


def test_a_study_is_scored_against_both_truths(tmp_path):
    status, records = run(tmp_path, "--processes trial --kinds study --sizes 400 --repeats 1")
    (study,) = headlines(records).itertuples()
    assert status == 0
    assert study.saved_gain > -0.2 and study.true_gain > -0.2
    assert abs(study.error) < 1


def test_resuming_repeats_only_what_failed_and_names_mixed_sources(tmp_path, monkeypatch, capsys):
    options, process, seeds = "--processes trial --kinds fixed --sizes 60 --repeats", processes(SHARED)["trial"], []

    def log(size, seed, real=process.log):
        seeds.append(seed)
        if len(seeds) == 2:
            raise MemoryError("no room")
        return real(size, seed)

    monkeypatch.setattr(process, "log", log)
    status, before = run(tmp_path, f"{options} 2")
    printed = capsys.readouterr().out
    assert status == 1 and "FAILED" in printed and "MIXED" not in printed

    monkeypatch.setattr(storage, "SOURCE", "changed")
    status, after = run(tmp_path, f"{options} 3")
    assert (status, len(after), after[0]) == (0, 3, before[0])
    assert seeds == [after[at]["seed"] for at in (0, 1, 1, 2)]
    assert "MIXED SOURCES" in capsys.readouterr().out


def test_cells_advance_together_on_seeds_of_their_own():
    runs = plan(processes(), ["fixed", "untried", "study"], "development")
    whole, half = (Counter(it[:3] for it in part) for part in (runs, runs[: len(runs) // 2]))
    assert all(abs(half[cell] - count / 2) <= 1 for cell, count in whole.items())
    assert len({it.seed for it in runs}) == len(runs)
    assert max(it.seed for it in runs) < min(it._replace(seeds="published").seed for it in runs)
    assert {it.seed for it in plan(processes(), PEERS, "development")} <= {it.seed for it in runs if it.kind == "study"}


def test_scores_by_hand():
    records = [record([0.84, 0.81, 0.87]), record([0.92, 0.87, 0.97]), record(saved_gain=[-0.03, 0])]
    runs = headlines(records)
    assert rmse(runs) == pytest.approx(0.05)
    np.testing.assert_array_equal(runs[["value_held", "saved_gain_held"]], [[1, 0], [0, 1], [np.nan] * 2])
    assert runs["harmful"].tolist() == [False, False, True]
    printed = summary(records)
    assert "| dosing | 3000 | study | 3 | 67% | +0.0300 | 0.0500 | 50% | 50% | 0.080 |" in printed
    assert "to the optimum | at least 95.0% | 43.3% | 3 | **missed** |" in printed
    assert "true survival | at least 0.8050 |  | 0 | not measured |" in printed


def test_the_peer_is_compared_on_the_same_logs():
    cell = {"process": "sepsis", "size": 5_000}
    ours = [record(repeat=0, saved_gain=[0.03, 0], **cell), record(repeat=1, saved_gain=[0.09, 0], **cell)]
    theirs = [record(kind=kind, steps=10_000, saved_gain=[0.005 * at, 0], **cell) for at, kind in enumerate(PEERS, 1)]
    target = next(it for it in targets(scores(ours + theirs)) if "d3rlpy" in it.claim)
    assert (target.measured, target.least, target.outcome) == (0.03, 0.04, "**missed**")


def test_a_policy_runs_in_a_simulator_as_it_advises():
    process = processes()["trial"]
    log = process.log(200, 0)
    policy = titra.Cloning(trees=5).fit(titra.read(log))
    advice = policy.recommend(log)[[f"p_{action}" for action in process.actions]]
    np.testing.assert_allclose(process.agent(policy).advise(log), advice)


@pytest.mark.parametrize("name", ["slices", "icu"])
def test_the_simulators_give_tables_that_titra_accepts(name):
    log = processes()[name].log(10, 0)
    assert not [it for it in titra.read(log).findings if it.level == "stop"]
    assert (log["reward"] <= 0).all() and log["action"].nunique() >= 4


def test_icu_sepsis_has_its_published_values(real_data):
    plain, noisy = (processes(real_data("icu-sepsis").parents[1])[name] for name in ("sepsis", "noisy-sepsis"))
    usual, random = plain.usual_care(), Agent(lambda seen: np.full((len(seen), 25), 0.04))
    found = usual.value, usual.optimum, usual.value + noisy.gain(random, 0, 0.1).value
    assert found == pytest.approx((0.7818, 0.8751, 0.7801), abs=1e-4)


@pytest.mark.parametrize("name", ["oberst", "epicare", "intro", "toxic", "tumour", "censored", "dosing"])
@pytest.mark.parametrize("hold", [1, 2])
@pytest.mark.slow
def test_always_deferring_gains_nothing(name, hold, real_data):
    process = processes(real_data("../processes").resolve().parent if processes()[name].path else SHARED)[name]
    gain = process.gain(Agent(lambda seen: np.zeros((len(seen), len(process.actions))), hold), 0, 0.25)
    assert gain.value == pytest.approx(0, abs=4 * gain.error + 1e-5)


def test_a_dosing_policy_that_remembers_is_simulated():
    process = processes()["dosing"]
    gain = process.gain(Agent(process.ward.usual_care, 1, True), 0, 0.05)
    assert gain.value == pytest.approx(0, abs=4 * gain.error)


def test_the_exact_gain_on_the_sepsis_model_is_its_authors(real_data):
    process = processes(real_data("../processes").resolve().parent)["oberst"]
    usual = process.usual_care()
    gain = process.gain(Agent(lambda seen: process._model.best), 0).value
    assert (usual.value, usual.value + gain) == pytest.approx((0.317, usual.optimum), abs=1e-3)


@pytest.mark.parametrize("name", ["first-reading", "rare-deaths", "dropout", "bedside"])
@pytest.mark.slow
def test_a_useless_drug_is_seldom_called_better(name, tmp_path):
    _, records = run(tmp_path, f"--processes {name} --kinds fixed --repeats 8")
    assert {tuple(it["true_gain"]) for it in records} == {(0, 0)}
    assert sum(it["verdict"] == "better" for it in records) <= 1
