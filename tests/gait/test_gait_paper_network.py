import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from walks import strides

from titra.gait.anatomy import SHAPES, SIGNS, Weights, single_precision
from titra.gait.features import searched_features
from titra.gait.paper.fitting import r_squared
from titra.gait.paper.network import simulate, simulate_population
from titra.gait.paper.objective import Objective
from titra.gait.paper.search import genetic_search, is_steady, random_search
from titra.gait.paper.settings import Search
from titra.gait.paper.training import train
from titra.gait.paper.weights import ADJUSTABLE, untrained
from titra.gait.walks.walk import without_outliers

WALK = without_outliers(strides())[:224]
SCALE = np.array([0.09, 4e-4, 2e-3, 0.01, 0.005, 0.005, 0.005, 0.005])


@pytest.fixture(scope="module")
def base():
    return train(untrained(0), WALK)


def objective(base, role, tolerance=0.1, walk=WALK):
    return Objective(base, ADJUSTABLE[role], tolerance, len(walk), searched_features(walk), SCALE)


def test_two_strides_by_hand():
    weights = single_precision(Weights(*map(np.zeros, SHAPES)))
    weights.cortex[3], weights.corticostriatal[3, 0], weights.snc[0, 16], weights.initial_state[0] = 2, 0.25, 3, 0.1
    weights.direct[0, 4], weights.direct_output[4, 7] = 1.5, -0.5
    weights.indirect[1, 2], weights.indirect_output[2, 7] = 0.7, 2
    weights.readout[7], weights.readout_bias[0] = 0.2, 1

    def stride(feedback):
        direct, indirect = np.tanh(1.5 * np.tanh(0.5)), np.tanh(0.7 * np.tanh(feedback))
        return 1 + 0.2 * np.tanh(-0.5 * direct + 2 * indirect)

    assert simulate(weights, 2) == pytest.approx([stride(3 * 0.1), stride(3 * np.tanh(0.5))], abs=1e-6)


def test_the_base_memorises_its_walk_and_keeps_its_anatomy(base):
    start = untrained(0)
    assert r_squared(WALK, simulate(base, len(WALK))) > 0.99
    assert all((sign * getattr(base, name) >= 0).all() for name, sign in SIGNS.items())
    assert np.array_equal(base.cortex, start.cortex)
    # Only a gradient that passes back through time can reach these.
    assert not np.array_equal(base.snc, start.snc)
    assert not np.array_equal(base.initial_state, start.initial_state)


def test_a_run_is_one_series_across_its_chunks(base):
    long = simulate(base, 2_100)
    assert np.array_equal(long[:1_030], simulate(base, 1_030))
    assert long == pytest.approx(simulate_population(base._replace(snc=base.snc[None]), 2_100)[0], abs=2e-3)


@pytest.mark.parametrize("role", ADJUSTABLE)
def test_a_population_walks_as_its_members_do(base, role):
    problem = objective(base, role)
    genes = problem.sample(16, np.random.default_rng(0), with_base=True)
    alone = np.array([simulate(problem.weights(row), len(WALK)) for row in genes])
    assert simulate_population(problem.weights(genes), len(WALK)) == pytest.approx(alone, abs=1e-3)


@settings(max_examples=20)
@given(st.sampled_from(list(ADJUSTABLE)), st.floats(1e-9, 0.999), st.sampled_from([-1, 1]))
def test_no_weight_passes_its_bound_even_by_rounding(base, role, tolerance, side):
    problem = objective(base, role, tolerance)
    moved = problem.weights(np.full(problem.genes, side, np.float32))
    for name, before, after in zip(Weights._fields, base, moved, strict=True):
        allowed = tolerance * np.abs(before.astype(float)) * (name in ADJUSTABLE[role])
        assert (np.abs(after.astype(float) - before) <= allowed).all()


@pytest.mark.parametrize("role", ADJUSTABLE)
def test_the_search_finds_features_that_are_known_to_be_in_reach(base, role):
    hidden = objective(base, role)
    target = simulate(hidden.weights(hidden.sample(1, np.random.default_rng(1), with_base=False)[0]), len(WALK))
    problem, search = objective(base, role, walk=target), Search(population=16, generations=120)

    def error(weights):
        return np.mean(np.abs(searched_features(simulate(weights, len(WALK))) - problem.target) / SCALE)

    # One search's course turns on the processor's rounding.
    found = np.median([error(genetic_search(problem, search, np.random.default_rng(seed))) for seed in range(3)])
    assert found < error(random_search(problem, search, np.random.default_rng(0))) < error(base)
    assert found < error(base) / 10


def test_both_searches_spend_the_same_budget(base, monkeypatch):
    spent, errors = [], Objective.errors
    monkeypatch.setattr(Objective, "errors", lambda self, genes: spent.append(len(genes)) or errors(self, genes))
    for method in (genetic_search, random_search):
        spent.clear()
        method(objective(base, "patients"), Search(population=16, generations=7), np.random.default_rng(0))
        assert sum(spent) == 16 * 7


def test_a_dying_oscillation_is_not_steady(base):
    assert is_steady(base, len(WALK))
    assert not is_steady(base._replace(snc=np.float32(0.89) * base.snc), len(WALK))


def test_a_perfect_fit_that_drifts_loses_to_one_that_lasts(base):
    dying = base._replace(snc=np.float32(0.89) * base.snc)
    problem = objective(dying, "patients", walk=simulate(dying, len(WALK)))
    found = genetic_search(problem, Search(population=32, generations=5), np.random.default_rng(0))
    assert is_steady(found, len(WALK))
