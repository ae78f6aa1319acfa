import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import titra
from mimic import Release
from pages import faults
from titra import icu
from titra.cli import main
from titra.icu import simulation, simulator
from titra.icu.agreement import Agreement, steps_to_reach
from titra.icu.pace import paced_cohort
from titra.icu.truth import advice_of, true_returns
from titra.recipes.weaning import RANGES, Reward

QUICK = "--step 240 --steps 300 --seeds 2 --sweep 0.5"
NORMAL = {"heart_rate": 80, "respiration_rate": 17, "spo2": 100, "mean_bp": 85, "ph": 7.4, "peep": 5, "fio2": 40}


def run(line):
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    return stop.value.code


def results(folder):
    return json.loads((folder / "results.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    assert run(f"icu simulate --stays 120 --out {folder}") == 0
    return folder


@pytest.fixture(scope="module")
def study(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    assert run(f"icu study {release} {QUICK} --out {folder}") == 0
    return folder


def test_the_reward_by_hand():
    before = {name: np.full(4, float(value)) for name, value in NORMAL.items()}
    after = before | {"heart_rate": np.array([80, 80, 140, np.nan]), "fio2": np.full(4, 60.0)}
    was_on, on = np.array([True, False, True, False]), np.array([True, True, False, False])

    def only(name):
        return Reward(*[0] * 9)._replace(**{name: 1}).of_steps(before, after, was_on, on, 0.5).tolist()

    assert only("ventilation") == [-0.5, -0.5, 0, 0]
    assert only("intubation") == [0, -1, 0, 0]
    assert (only("extubation"), only("off"), only("stay")) == ([0, 0, 1, 0], [0, 0, 0, 0.5], [-0.5] * 4)
    assert only("limits") == pytest.approx([0, 0, -0.5 * 2 / 6, 0])
    assert only("jump") == pytest.approx([0, 0, -(0.75 - 0.2) / 3, 0])
    assert only("out_of_range") == pytest.approx([0, 0, -0.5 / len(RANGES), 0], abs=0.02)
    assert only("in_range") == pytest.approx([0.5, 0.5, 0.4, 0.4], abs=0.02)


costs = st.dictionaries(
    st.sampled_from(["out_of_range", "jump", "limits", "ventilation", "intubation", "stay"]), st.floats(0, 50)
)


@given(costs, st.sampled_from([1, 10, 240]), st.none() | st.floats(0, 0.9999), st.integers(0, 999))
def test_neither_an_earlier_death_nor_a_longer_stay_raises_the_return(weights, step, discount, seed):
    design, rng = icu.Design(weights=weights, step=step, discount=discount), np.random.default_rng(seed)
    before, after = ({name: it * rng.choice([0.05, 1, 3, np.nan], 200) for name, it in NORMAL.items()} for _ in "ab")
    rewards = design.reward.of_steps(before, after, *rng.random((2, 200)) < 0.5, design.hours)
    discounts = design.step_discount ** np.arange(200)
    discharged = np.cumsum(discounts * rewards)
    dead = discharged + discounts * design.death
    assert (np.diff(discharged) <= 0).all()
    assert (np.diff(dead) >= 1e-12 * dead.min()).all()
    assert design.death < rewards.min() / (1 - design.step_discount)


def test_agreement_by_hand():
    advised, done, previous = np.array([[0, 1, 3, 2], [0, 1, 1, 1], [0, 0, 1, 3]])
    assert Agreement.of(advised, done, previous) == (0.5, 0.5, 1.25)
    assert steps_to_reach(np.array([[0.5, 0.9, 0.8], [0.5, 0.6, 0.7]]), [1, 10, 100], 0.8) == [10, None]


def test_extraction_recovers_what_the_simulated_clinicians_saw_and_did(tmp_path, monkeypatch):
    seen = []

    def watched(patients, tick, luck):
        on, level = simulator.usual_care(patients, tick, luck)
        if tick >= simulator.FIRST_DAY:
            seen.append(pd.DataFrame(patients.state() | {"stay": patients.number, "code": 4 * on + level}))
        return on, level

    monkeypatch.setattr(simulation, "usual_care", watched)
    icu.simulate(tmp_path, 30)
    expected, cohort = pd.concat(seen).sort_values("stay", kind="stable"), icu.extract(tmp_path)
    np.testing.assert_allclose(cohort.table[cohort.features], expected[cohort.features], rtol=1e-6)
    assert cohort.table.action.cat.codes.tolist() == expected.code.tolist()


def test_the_true_value_of_usual_care_is_the_mean_return_in_the_files(tmp_path):
    icu.simulate(tmp_path, 1_500)
    cohort = icu.extract(tmp_path, design := icu.Design(step=60))
    table = cohort.table
    assert table.episode.is_monotonic_increasing
    assert table.heart_rate.notna().all()
    observed = (table.reward * design.step_discount ** table.groupby("episode").cumcount()).groupby(table.episode).sum()
    assert true_returns([], design, 2_000, 0).mean() == pytest.approx(observed.mean(), abs=3 * observed.sem())
    first_extubations = table[table.action.str.startswith("off")].groupby("episode").first()
    again = cohort.stays.group[first_extubations.index] == "multiple"
    assert again[first_extubations.fio2 > 50].mean() > 0.5 > 0.1 > again[first_extubations.fio2 < 40].mean()


def test_too_much_and_too_little_sedation_do_harm():
    def always(level):
        return lambda state, *_: np.eye(8)[np.full(len(state["age"]), 4 + level)]

    _, none, some, same, most = true_returns([always(it) for it in (0, 1, 1, 3)], icu.Design(step=240), 100, 0)
    assert max(none.mean(), most.mean()) < some.mean()
    assert (some == same).all()


def test_a_seed_fixes_the_files_and_real_ones_are_never_replaced(release, tmp_path):
    icu.simulate(tmp_path, 120)
    assert all(it.read_bytes() == (tmp_path / it.relative_to(release)).read_bytes() for it in release.rglob("*.*"))
    (tmp_path / "simulated.json").unlink()
    with pytest.raises(titra.SettingError, match="no simulated cohort"):
        icu.simulate(tmp_path, 5)


def test_the_study_gives_the_papers_figures_and_what_they_lack(study):
    found, page = results(study), (study / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"<b>((?:Figure|Table) \d)", page) == [
        *("Figure 2", "Figure 3", "Table 1", "Figure 4", "Figure 5", "Table 2", "Table 3")
    ]
    assert page.count("<svg") == 7
    assert "simulated data" in page
    assert found["verdict"] == found["policies"]["Saved policy"]["verdict"] == results(study / "evaluation")["verdict"]
    assert list(found["policies"]) == list(found["simulated_truth"]["policies"])
    assert results(study / "evaluation")["study"]["folds"] == 3
    assert found["sweep"]["weights"] == [0, 0.5, 1]
    groups = found["agreement"]["ventilation"]
    assert groups["all"]["stays"] == sum(groups[it]["stays"] for it in ("expert", "single", "multiple"))
    assert groups["all"]["policies"]["Repeat the last action"]["at_changes"]["mean"] == 0
    assert groups["all"]["policies"]["Cloning"]["accuracy"]["mean"] > 0.85


def test_the_saved_policy_is_the_one_that_was_scored(study, release, tmp_path):
    assert run(f"icu extract {release} --step 240 --out {tmp_path}/t.csv") == 0
    policy, table, found = titra.load(study / "policy.titra"), pd.read_csv(tmp_path / "t.csv"), results(study)
    with pytest.raises(titra.SeenPatientsError):
        titra.evaluate(policy, titra.read(table))
    truth = true_returns([advice_of(policy)], icu.Design(step=240), 500, 0)[1].mean()
    assert truth == pytest.approx(found["simulated_truth"]["value"])
    advice = policy.recommend(table).filter(like="p_")
    np.testing.assert_allclose(advice.sum(axis=1), 1)


def test_the_step_is_the_shortest_at_which_treatment_often_changes(release):
    cohort, shares = paced_cohort(release, icu.Design(weights={"stay": 0.5}))
    assert cohort.design.step == min(step for step, share in shares.items() if share >= 1 / 6) == 120
    assert paced_cohort(release, icu.Design(step=240))[1] == paced_cohort(release, icu.Design(discount=0.9))[1] == {}


@pytest.mark.filterwarnings("ignore::titra.DataWarning")
def test_two_stays_in_which_nothing_changes_reach_a_report(tmp_path):
    folder = Release(tmp_path / "mimic").stay().stay(hours=70).write()
    study = icu.run_study(
        folder, icu.Design(step=240), learner=titra.SupervisedActorCritic(steps=300), seeds=2, sweep=[0.5]
    )
    study.save(tmp_path)
    found = results(tmp_path)
    assert found["verdict"] == study.to_frame()["verdict"][0] == "unsupported"
    assert study.figure("values").axes
    assert found["agreement"]["sedation"]["all"]["policies"]["Cloning"]["at_changes"]["mean"] is None


@pytest.mark.parametrize(("name", "protocol"), [("mimic-iii-demo", "default"), ("mimic-iv-demo", "paper")])
@pytest.mark.slow
def test_a_real_study_holds_no_rows_unless_asked(real_data, tmp_path, name, protocol):
    stays = icu.extract(real_data(name), icu.Design(protocol=protocol, step=240)).stays
    timeline = f"--timeline {stays.index[0]}" * (protocol == "paper")
    assert run(f"icu study {real_data(name)} {QUICK} --protocol {protocol} {timeline} --out {tmp_path}") == 0
    found, page = results(tmp_path), (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (found["verdict"], found["simulated_truth"]) == ("unsupported", None)
    assert "support no conclusion" in page
    assert (found["timeline"] is not None) == ("forbid sharing" in page) == bool(timeline)
    assert ("Fitted Q iteration" in found["policies"]) == (protocol == "paper")
    assert found["networks"]["optimizer"] == ("sgd" if protocol == "paper" else "adam")
    numbers = set(re.findall(r"(?<![\w.])\d+(?![\w.])", json.dumps(found)))
    assert not numbers & set(map(str, stays.index))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("extract nowhere --out t.csv", "nowhere is not a folder"),
        ("extract . --out t.csv", "has no table icustays"),
        ("extract @ --out t.xlsx", ".csv or .parquet"),
        ("extract @ --out @/icu/chartevents.csv", "named like a table"),
        ("extract @ --out t.csv --protocol mine", "'default' or 'paper'"),
        ("extract @ --out t.csv --step 0", "step must be"),
        ("extract @ --out t.csv --doses 40,20", "two rates"),
        ("extract @ --out t.csv --discount 1", "below 1"),
        ("extract @ --out t.csv --weights stay", "names and numbers"),
        ("extract @ --out t.csv --weights luck=1", "no weight 'luck'"),
        ("extract @ --out t.csv --weights stay=-1", "from 0"),
        ("extract @ --out t.csv --weights off=1", "needs --protocol paper"),
        ("study @ --out s --sweep 2", "from 0 to 1"),
        ("study @ --out s --timeline 7", "Stay 7 is not in the cohort"),
        ("simulate --out s --stays 0", "stays must be"),
    ],
)
def test_a_mistake_gives_status_2_and_one_message(release, tmp_path, monkeypatch, capsys, line, message):
    monkeypatch.chdir(tmp_path)
    assert run("icu " + line.replace("@", str(release))) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_report_in_a_browser(study):
    assert faults(study / "report.html") == []
