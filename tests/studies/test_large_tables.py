"""The ways in which a large table saves memory, forced on small ones."""

import gc
import json

import numpy as np
import pandas as pd
import pytest

import titra
from titra.data import reading
from titra.learn.models import bellman, neighbours
from titra.learn.models.neighbours import Sample
from titra.synthetic import Dosing, following


@pytest.fixture
def as_large(monkeypatch):
    for module in bellman, neighbours, reading:
        monkeypatch.setattr(module, "MANY_ROWS", 0)


def test_sweeps_remembered_in_single_precision_reach_the_exact_values(as_large):
    rng = np.random.default_rng(0)
    moves, reward = 0.999 * rng.dirichlet(np.full(200, 0.05), 200), rng.normal(size=200)
    values, settled = bellman.settle(lambda it: reward + moves @ it, np.zeros(200), 1e-10)
    assert settled
    np.testing.assert_allclose(values, np.linalg.solve(np.eye(200) - moves, reward), atol=1e-6)


def test_only_a_majority_of_repeats_is_merged(as_large):
    few, many = (Sample.of(np.array(it, "f")[:, None], np.zeros(4), 1) for it in ([5, 6, 5, 7], [5, 6, 5, 5]))
    assert few.one_to_one
    assert many.states[many.state, 0].tolist() == [5, 6, 5, 5]
    assert len(many.states) == 2


@pytest.mark.parametrize("rows", [[0, 1, 2, 3], [1, 3], [3, 1], [1, 1, 2]])
def test_cells_name_each_rows_state_and_action_once(rows):
    sample = Sample.of(np.arange(4.0)[:, None], np.array([1, 0, 1, 1]), 2)[np.array(rows)]
    cell, state, action = sample.cells
    assert (state[cell].tolist(), action[cell].tolist()) == (sample.state.tolist(), sample.action.tolist())
    assert not pd.MultiIndex.from_arrays([state, action]).has_duplicates


@pytest.mark.slow
def test_the_savings_still_find_the_truth(as_large, tmp_path):
    ward = Dosing()
    log = ward.log(1_500, 3).drop(columns="propensity")
    result = titra.run_study(titra.read(log), candidates=[titra.FittedQ()], progress=False)
    truth = np.mean([ward.value(following(it.recommend, ward.actions), 4_000) for it in result.fold_policies])
    assert result.verdict == "better"
    assert result.value.low < truth < result.value.high
    result.save(tmp_path)
    assert json.loads((tmp_path / "results.json").read_bytes())["verdict"] == "better"


def test_a_study_leaves_no_working_arrays_to_the_garbage_collector():
    data = titra.read(Dosing().log(300, 0))
    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(it, Sample) for it in gc.get_objects())
        titra.run_study(data, candidates=[titra.FittedQ(caution=None), titra.Cloning()], progress=False)
        assert sum(isinstance(it, Sample) for it in gc.get_objects()) == before
    finally:
        gc.enable()
