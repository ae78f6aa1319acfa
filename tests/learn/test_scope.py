"""A policy knows where it applies."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import titra
from tables import steps

pytestmark = pytest.mark.filterwarnings("ignore::titra.DataWarning")


def ward(episodes=400, seed=0):
    """Treatment pays where lactate is high."""
    frame, rng = steps([3] * episodes, seed), np.random.default_rng(seed + 50)
    unit = rng.choice(["medical", "surgical"], episodes).astype(object)
    unit[0] = "burns"
    frame = frame.assign(lactate=rng.lognormal(0.7, 0.5, len(frame)).round(2), unit=unit[frame.episode], site=1)
    frame["male"] = rng.integers(2, size=episodes)[frame.episode]
    return frame.assign(reward=((frame.lactate > 2) == (frame.action == "b")) + rng.normal(0, 0.3, len(frame)))


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    titra.FittedQ(trees=10, iterations=5).fit(titra.read(ward())).save(path := tmp_path_factory.mktemp("p") / "p")
    return titra.load(path)


NEW = ward(150, 1).query("episode > 0").reset_index(drop=True)
SHIFTS = {
    "another unit": ("lactate", NEW.lactate * 9),
    "a smaller unit": ("lactate", NEW.lactate / 9),
    "pounds": ("lactate", NEW.lactate * 2.2),
    "a code for unknown": ("lactate", NEW.lactate.mask(NEW.episode % 3 == 0, -999)),
    "empty": ("lactate", np.nan),
    "swapped": ("lactate", NEW.x),
    "a centred column, shrunk": ("x", NEW.x / 10),
    "recoded, beside a rare level": ("unit", NEW.unit.str[0]),
    "counted from 1": ("male", NEW.male + 1),
}


@pytest.mark.parametrize("kind", SHIFTS)
def test_a_shifted_column_stops_advice_and_evaluation_unless_it_is_meant(policy, kind):
    name, values = SHIFTS[kind]
    frame = NEW.assign(**{name: values})
    for use in policy.recommend, lambda it: titra.evaluate(policy, titra.read(it)):
        with pytest.raises(titra.TableError, match=f"Column '{name}'(.|\n)*--allow-shift '{name}'"):
            use(frame)
    assert len(policy.recommend(frame, allow_shift=name.upper())) == len(frame)


@pytest.mark.parametrize(
    "frame",
    [
        NEW.assign(lactate=NEW.lactate * 1.3, x=NEW.x + 0.6, site=2),
        NEW.assign(lactate=NEW.lactate.mask(NEW.index % 3 > 0)),
        NEW[NEW.episode.isin(NEW.episode[(NEW.time == 0) & (NEW.lactate > 3)])],
        NEW[NEW.male == 1],
        NEW[NEW.episode == 5].assign(lactate=np.nan),
    ],
)
def test_ordinary_differences_pass(policy, frame):
    assert not policy.recommend(frame)["outside"].any()


def test_small_tables_raise_no_false_alarm():
    for seed in range(2, 22):
        titra.Cloning(trees=1).fit(titra.read(ward(15 + seed, seed))).recommend(ward(200, seed + 100))


def test_odd_rows_are_flagged_and_deferred_in_every_kind_of_advice(policy, tmp_path):
    frame = NEW.assign(lactate=NEW.lactate.mask(NEW.index == 4, -999), unit=NEW.unit.mask(NEW.index == 7, "new"))
    with pytest.warns(titra.DataWarning, match="2 of 447 rows.*'lactate', 'unit'"):
        advice = policy.recommend(frame)
    assert advice.index[advice["outside"] == 1].tolist() == [4, 7]
    assert advice["action"][[4, 7]].isna().all()
    pd.testing.assert_frame_equal(advice.drop([4, 7]), policy.recommend(NEW).drop([4, 7]))
    with pytest.warns(titra.DataWarning, match="'lactate'"):
        assert policy.advise(frame.iloc[4], step=1).defer
    titra.export_onnx(policy, tmp_path / "p.onnx")
    inputs = {name: frame[name].to_numpy(object if name == "unit" else float) for name in policy.columns}
    chances, actions = onnxruntime.InferenceSession(tmp_path / "p.onnx").run(
        None, inputs | {"step": frame["time"].to_numpy()}
    )
    assert actions.tolist() == advice["action"].fillna("").tolist()
    np.testing.assert_allclose(chances, advice[["p_a", "p_b"]], atol=1e-5)


def test_an_evaluation_shows_the_shift(policy, run):
    policy.save("p.titra")
    NEW.assign(lactate=NEW.lactate * 2.2).to_csv("new.csv", index=False)
    assert run("evaluate new.csv --policy p.titra --out e")[0] == 2
    assert "'lactat'" in run("recommend p.titra new.csv --out a.csv --allow-shift lactat")[1]
    assert run("evaluate new.csv --policy p.titra --out e --allow-shift lactate")[0] == 0
    columns = json.loads(Path("e/results.json").read_bytes())["diagnostics"]["shift"]["columns"]
    (lactate,) = (it for it in columns if it["shifted"])
    assert "lactate (shifted)" in Path("e/report.html").read_text(encoding="utf-8")
    assert (lactate["learned"]["quartiles"][1], lactate["here"]["quartiles"][1]) == pytest.approx((2, 4.4), rel=0.15)


def test_a_later_stage_gets_its_own_advice_or_a_stop():
    trial = steps([2] * 400).assign(time=lambda it: 4 * it.time + 1)
    trial["reward"] = 1.0 * ((trial.time == 1) == (trial.action == "a"))
    policy, second = titra.FittedQ(trees=10).fit(titra.read(trial)), trial[trial.time == 5]
    assert set(policy.recommend(second)["action"]) == {"b"}
    with pytest.raises(titra.TableError, match="began at time 1"):
        policy.recommend(second.assign(time=2))
    assert set(policy.recommend(second.assign(time=2), allow_shift="time")["action"]) == {"a"}
    assert policy.recommend(trial.assign(time=trial.time * 60))["action"].tolist() == ["a", "b"] * 400
    with pytest.raises(titra.TableError, match="began at time 1"):
        titra.evaluate(policy, titra.read(steps([1] * 50, 3).assign(time=5)))


def test_other_hospitals_pass_and_other_units_do_not(real_data):
    table = pd.read_csv(real_data("eicu-vasopressors/trajectories.csv.gz"))
    here, there = (table[(table.patient < "020") == it] for it in (True, False))
    policy = titra.Cloning(trees=1, history="none").fit(titra.read(here))
    assert policy.recommend(there)["outside"].mean() < 0.02
    for name, factor in {"creatinine": 88.4, "fio2": 0.01, "mean_bp": 0.133, "temperature": 2.66}.items():
        with pytest.raises(titra.TableError, match=name):
            policy.recommend(there.assign(**{name: there[name] * factor}))


def test_the_two_releases_of_mimic_pass_for_each_other(real_data):
    cohorts = [titra.icu.extract(real_data(it), progress=False) for it in ("mimic-iii-demo", "mimic-iv-demo")]
    for learned, other in cohorts, cohorts[::-1]:
        data = titra.read(learned.decisions, state=learned.features)
        assert titra.Cloning(trees=1, history="none").fit(data).recommend(other.decisions)["outside"].mean() < 0.25
