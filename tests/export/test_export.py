"""onnxruntime against titra, on the inputs where an export is likeliest to differ."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

import titra
from tables import sign_task, steps
from titra.data.encoding import Encoder, StateColumn
from titra.export import graph
from titra.forest.trees import Trees
from titra.learn.rules.improvement import ActionValues, Caution, Layer

STORED = Path(__file__).parents[1] / "stored"
POLICIES = sorted(STORED.glob("format-*.titra"))

pytestmark = pytest.mark.filterwarnings("ignore::titra.DataWarning")


def forests(rule):
    values = getattr(rule, "proposer", rule)
    parts = [rule, getattr(rule, "usual_care", None), *getattr(values, "layers", ())]
    return [part.trees for part in parts if hasattr(part, "trees")]


def awkward_rows(policy, rows):
    """Values on thresholds, a float32 to either side, doubles that round to them, gaps and odd spellings."""
    rng = np.random.default_rng(0)
    nodes = np.concatenate([np.empty((0, 3), np.int32), *(trees.nodes for trees in forests(policy.rule))])
    frame = {"episode": np.arange(rows) // 3, "time": np.arange(rows) % 3}
    for column, span in zip(policy.encoder.columns, policy.encoder.spans, strict=True):
        if column.levels:
            odd = ["", "NA", "n/A", "nan", "never seen", "1", "1.0", "TRUE", "no", column.levels[0].upper()]
            frame[column.name] = rng.choice([*column.levels * 3, *odd], rows)
            continue
        cuts = nodes[(nodes[:, 2] >= 0) & (nodes[:, 0] // 2 == span.start), 1].view(np.float32)
        on = rng.choice(np.append(cuts[np.abs(cuts) < 1e30], np.float32(0)), rows)
        above, below, exact = np.nextafter(on, np.inf), np.nextafter(on, -np.inf), on.astype(float)
        near = [exact * (1 + 1e-9), exact * (1 - 1e-9), (exact + above) / 2]
        kinds = [exact, exact, above, below, *near, np.nan, rng.normal(size=rows), rng.normal(0, 30, rows)]
        frame[column.name] = np.choose(rng.integers(len(kinds), size=rows), kinds)
    allowed = rng.random((rows, len(policy.actions))) < 0.85
    allowed[~allowed.any(axis=1), -1] = True
    return pd.DataFrame(frame), allowed


def session_of(policy, folder):
    titra.export_onnx(policy, folder / "policy.onnx")
    onnx.checker.check_model(folder / "policy.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "policy.onnx", options)


def feed_of(policy, frame):
    step = "step_" if "step" in policy.columns else "step"
    return {name: frame[name].to_numpy() for name in policy.columns} | (
        {step: frame.time.to_numpy()} if policy.encoder.step else {}
    )


def assert_same_advice(policy, folder, rows):
    frame, allowed = awkward_rows(policy, rows)
    flags = {f"allowed_{label}": column for label, column in zip(policy.actions, allowed.T, strict=True)}
    feed = feed_of(policy, frame) | {"allowed": allowed}
    if policy.needs_previous:
        count = len(policy.actions)
        taken = np.random.default_rng(1).choice(count + 1, rows, p=[0.9 / count] * count + [0.1])
        frame["action"] = np.array([*policy.actions, "unheard of"])[taken]
        feed["previous"] = np.where(frame.time == 0, -1, np.roll(taken, 1))
    if policy.needs_history:
        feed["history"] = policy.history(frame)
    advice = replace(policy, hold=1).recommend(pd.concat([frame, pd.DataFrame(flags)], axis=1))
    session = session_of(policy, folder)
    probabilities, action = session.run(None, feed)
    left = advice.defer.to_numpy() == 1
    np.testing.assert_array_equal(action[~left], advice.action[~left])
    assert set(action[left]) <= {json.loads(session.get_modelmeta().custom_metadata_map.get("defer", "null"))}
    assert not set(action[left]) & set(policy.actions)
    np.testing.assert_allclose(probabilities, advice.filter(like="p_"), atol=1e-12)
    assert not probabilities[~allowed].any()
    return probabilities


@pytest.mark.parametrize("path", POLICIES, ids=lambda path: path.stem)
def test_every_stored_policy_gives_the_same_actions(path, tmp_path):
    policy = titra.load(path)
    assert_same_advice(policy, tmp_path, 100_000 if len(policy.columns) < 20 else 5_000)


@pytest.fixture(scope="module")
def mixed():
    """Indicators, a ranked code, flags, an empty column, and a column that is named like an input of the model."""
    frame, rng = sign_task(400), np.random.default_rng(0)
    return frame.assign(
        x=frame.x.mask(rng.random(len(frame)) < 0.2),
        site=rng.choice([f"Zürich {number}" for number in range(40)], len(frame)),
        coded=pd.Categorical(rng.integers(3, size=len(frame))),
        step=rng.normal(size=len(frame)),
        empty=np.nan,
        action=frame.action.map({"a": 0.5, "b": 2.0}),
    )


def test_a_cautious_policy_defers_in_the_same_rows(mixed, tmp_path):
    policy = titra.FittedQ(trees=8, iterations=2, caution=2).fit(titra.read(mixed))
    certain = assert_same_advice(policy, tmp_path, 100_000).max(axis=1) == 1
    assert policy.encoder.step
    assert 0.3 < certain.mean() < 0.99


@pytest.mark.parametrize("actions", [3, 8, 25, 150])
def test_values_that_differ_only_by_rounding_have_the_same_winner(actions, tmp_path):
    """Every action's mean is 1/3 in every leaf. The second tree is a single leaf."""
    rng, cuts = np.random.default_rng(actions), np.linspace(-2, 2, 200, dtype=np.float32).view(np.int32)
    nodes = [node for at, cut in enumerate(cuts) for node in ([0, cut, 2 * at + 1], [0, 0, ~at])]
    trees = Trees(np.array([*nodes, [0, 0, ~200], [0, 0, ~201]], np.int32), np.array([0, 401], np.int32))
    sums = rng.integers(0, 4, (202, actions)) * 2.0 ** rng.integers(-60, 0, (202, actions))
    layer = Layer(trees, np.hstack([sums, 3 * sums], dtype=np.float32), 1e-6)
    policy = replace(
        titra.load(STORED / "format-1-greedy.titra"),
        actions=tuple(range(actions)),
        encoder=Encoder((StateColumn("x"),), step=False),
        restricted=(),
        rule=ActionValues((layer,), 0.0, Caution(0, 0), None),
    )
    assert assert_same_advice(policy, tmp_path, 2_000).any(axis=0).sum() > 2


def test_the_mask_is_needed_only_where_actions_were_ever_impossible(tmp_path):
    frame = sign_task(60)
    policy = titra.Cloning(trees=3).fit(titra.read(frame))
    _, action = session_of(policy, tmp_path).run(None, feed_of(policy, frame))
    np.testing.assert_array_equal(action, policy.recommend(frame).action)
    restricted = titra.load(STORED / "format-1-fqi.titra")
    with pytest.raises(ValueError, match="allowed"):
        session_of(restricted, tmp_path).run(None, feed_of(restricted, awkward_rows(restricted, 3)[0]))


def test_a_policy_without_a_state_gives_a_row_for_each_mask(tmp_path):
    policy = titra.Cloning(trees=2).fit(titra.read(steps([1] * 40).drop(columns="x")))
    assert assert_same_advice(policy, tmp_path, 30).shape == (30, 2)


def test_the_model_refuses_what_titra_refuses(tmp_path):
    policy = titra.load(STORED / "format-1-fqi.titra")
    session, (frame, allowed) = session_of(policy, tmp_path), awkward_rows(policy, 3)
    feed = feed_of(policy, frame) | {"allowed": allowed}
    with pytest.raises(Exception, match="allows no action"):
        session.run(None, feed | {"allowed": allowed & [[True], [False], [True]]})
    with pytest.raises(Exception, match="not a finite number"):
        session.run(None, feed | {"x": np.array([0, 1e300, 0])})


def test_the_file_says_how_to_use_it_and_holds_no_fingerprint(tmp_path):
    policy = titra.load(STORED / "format-1-fqi.titra")
    about = session_of(policy, tmp_path).get_modelmeta().custom_metadata_map
    assert (tuple(json.loads(about["actions"])), int(about["hold"])) == (policy.actions, policy.hold)
    private = [
        policy.seen.salt.encode(),
        *(it.tobytes() for it in (*policy.seen.exact.contents, *policy.seen.exact.identified)),
    ]
    content = (tmp_path / "policy.onnx").read_bytes()
    assert len(private) > 10
    assert not any(it in content for it in private)


def test_what_cannot_be_exported_gets_a_clear_error(tmp_path, monkeypatch):
    policy, out = titra.load(STORED / "format-1-fqi.titra"), tmp_path / "policy.onnx"
    with pytest.raises(titra.PolicyFileError, match="another library's regressor"):
        titra.export_onnx(replace(policy, rule=replace(policy.rule, regressors=(DummyRegressor(),))), out)
    with pytest.raises(titra.SettingError, match=r"titra\.load"):
        titra.export_onnx("policy.titra", out)
    monkeypatch.setattr(graph, "MAX_BYTES", 1_000)
    with pytest.raises(titra.PolicyFileError, match="2 GB"):
        titra.export_onnx(policy, out)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(titra.SettingError, match="pip install onnx"):
        titra.export_onnx(policy, out)
    assert not list(tmp_path.iterdir())
