import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save

import titra
from tables import sign_task
from titra.forest.trees import Trees
from titra.learn.policies.storage import to_bytes

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def frame():
    frame = sign_task(100).assign(patient=lambda it: "MRN-" + it.episode.astype(str), y=1.5)
    return frame.assign(ward=np.where(frame.episode == 3, "burns", "icu"), episode="STAY-" + frame.episode.astype(str))


@pytest.fixture(scope="module")
def policy(frame):
    return titra.FittedQ(trees=5).fit(titra.read(frame))


@pytest.mark.parametrize("name", ["1-fqi", "1-greedy", "1-cloning", "2-actor", "2-two-actors"])
def test_an_old_file_opens_and_gives_its_advice(name):
    stored = titra.load(STORED / f"format-{name}.titra")
    expected = pd.read_csv(STORED / f"format-{name}.csv")
    advice = stored.recommend(STORED / "simulated.csv")
    assert not advice.pop("defer").any() | advice.pop("outside").any()
    pd.testing.assert_frame_equal(advice, expected, check_dtype=False)
    with pytest.raises(titra.SeenPatientsError):
        titra.evaluate(stored, titra.read(STORED / "simulated.csv"))


def test_a_new_process_with_reordered_columns_gives_the_same_advice(policy, frame, tmp_path):
    policy.save(tmp_path / "p.titra")
    frame[frame.columns[::-1]].rename(columns=str.upper).to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-m", "titra", "recommend", "p.titra", "t.csv", "--out", "advice.parquet"]
    subprocess.run(command, cwd=tmp_path, check=True)
    expected = policy.recommend(frame).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "advice.parquet"), expected)


def test_the_file_holds_no_identifier_and_no_rare_level(policy):
    content = to_bytes(policy)
    assert b"icu" in content
    assert not any(word in content for word in (b"MRN-", b"STAY-", b"burns"))


def test_what_is_not_a_whole_policy_gets_a_clear_error(policy, tmp_path):
    whole = to_bytes(policy)
    for content in (b"", b"episode,time\n", pickle.dumps({}), save({"w": np.zeros(2)}), whole[:100], whole[:-1]):
        (tmp_path / "p").write_bytes(content)
        with pytest.raises(titra.PolicyFileError, match="not a titra policy, or it is damaged"):
            titra.load(tmp_path / "p")


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_is_noticed_or_harmless(policy, frame, tmp_path_factory, place, flip):
    content, path = bytearray(to_bytes(policy)), tmp_path_factory.getbasetemp() / "flipped"
    content[int(place**3 * len(content))] ^= flip
    path.write_bytes(content)
    try:
        pd.testing.assert_frame_equal(titra.load(path).recommend(frame), policy.recommend(frame))
    except titra.PolicyFileError as error:
        assert "flipped" in str(error)


@pytest.mark.parametrize(("column", "value"), [(0, 10**6), (0, -2), (2, 0), (2, 10**8), (2, -(10**8))])
def test_trees_that_point_outside_their_arrays_are_refused(policy, tmp_path, column, value):
    model = policy.rule.usual_care
    nodes = model.trees.nodes.copy()
    nodes[0, column] = value
    replace(policy, rule=replace(model, trees=Trees(nodes, model.trees.roots))).save(tmp_path / "p")
    with pytest.raises(titra.PolicyFileError):
        titra.load(tmp_path / "p")


@pytest.mark.parametrize(
    "change",
    [
        lambda it: {"outputs": it.outputs + 5},
        lambda it: {"outputs": it.outputs[1:]},
        lambda it: {"first": it.first[1:]},
        lambda it: {"first": [(np.nan * weights, bias) for weights, bias in it.first]},
        lambda it: {"second": it.first},
        lambda it: {"scaler": replace(it.scaler, spread=0 * it.scaler.centre)},
        lambda it: {"scaler": replace(it.scaler, gappy=np.array([999]))},
    ],
)
def test_networks_that_do_not_fit_together_are_refused(tmp_path, change):
    stored = titra.load(STORED / "format-2-actor.titra")
    replace(stored, rule=replace(stored.rule, **change(stored.rule))).save(tmp_path / "p")
    with pytest.raises(titra.PolicyFileError, match="damaged"):
        titra.load(tmp_path / "p")


@pytest.mark.parametrize("name", ["fqi", "defer", "cql"])
def test_a_file_of_format_4_opens_and_gives_its_advice(name):
    stored, expected = titra.load(STORED / f"format-4-{name}.titra"), pd.read_csv(STORED / f"format-4-{name}.csv")
    advice = stored.recommend(STORED / "simulated-habits.csv")
    assert stored.needs_previous
    habits = pd.read_csv(STORED / "simulated-habits.csv")
    with pytest.raises(titra.TableError, match="'x' runs from"):
        stored.recommend(habits.assign(x=habits.x + 100))
    with pytest.raises(titra.TableError, match="began at time 0"):
        stored.recommend(habits[habits.time > 1])
    with pytest.raises(titra.SeenPatientsError):
        titra.evaluate(stored, titra.read(habits.round({"x": 1})))
    pd.testing.assert_frame_equal(advice.fillna(""), expected.astype({"action": "str"}).fillna(""), check_dtype=False)


@pytest.mark.parametrize("name", ["1-fqi", "2-two-actors", "3-bcq"])
def test_an_old_policy_is_saved_again_in_the_newest_format(name, tmp_path):
    old = titra.load(STORED / f"format-{name}.titra")
    old.save(tmp_path / "p")
    assert rb"{\"format\": 4," in (tmp_path / "p").read_bytes()
    advice = (it.recommend(STORED / "simulated.csv") for it in (old, titra.load(tmp_path / "p")))
    pd.testing.assert_frame_equal(*advice)


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "p").write_bytes(save({"w": np.zeros(1)}, {"titra": json.dumps({"format": 99})}))
    with pytest.raises(titra.PolicyFileError, match=r"format 99.*Upgrade"):
        titra.load(tmp_path / "p")
