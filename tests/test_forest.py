import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor as Peer
from sklearn.utils.estimator_checks import parametrize_with_checks

from titra.forest import ExtraTreesRegressor
from titra.forest.growing import CHILD, TEST, THRESHOLD
from titra.forest.trees import Trees


def friedman(rows, features, seed, missing=0.0):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, features))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 10 * x[:, -1] + rng.normal(size=rows)
    x[rng.random(x.shape) < missing] = np.nan
    return x, y


@parametrize_with_checks([ExtraTreesRegressor(10)])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("features", "missing", "settings"),
    [(13, 0, {}), (40, 0, {"max_features": 0.3}), (5, 0.3, {}), (5, 0, {"min_samples_leaf": 10})],
)
def test_error_is_that_of_scikit_learn(features, missing, settings):
    train, (x, y) = friedman(2000, features, 0, missing), friedman(2000, features, 1, missing)
    ours, theirs = (
        np.std(kind(50, min_samples_split=5, random_state=0, **settings).fit(*train).predict(x) - y)
        for kind in (ExtraTreesRegressor, Peer)
    )
    assert ours < 1.03 * theirs


def test_threads_do_not_change_the_result():
    x, y = friedman(20_000, 20, 0, missing=0.1)
    one, *more = (ExtraTreesRegressor(12, n_jobs=n, random_state=3).fit(x, y).predict(x) for n in (1, 2, 5))
    assert all(np.array_equal(one, other) for other in more)


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 35), st.sampled_from([1e-30, 1, 1e30]))
def test_full_trees_give_the_mean_of_equal_rows(seed, rows, features, scale):
    rng = np.random.default_rng(seed)
    x, y = rng.choice([-scale, 0, scale, np.nan], (rows, features)), rng.normal(size=rows) * scale
    _, group = np.unique(np.nan_to_num(x, nan=7), axis=0, return_inverse=True)
    means = np.bincount(group, y) / np.bincount(group)
    model = ExtraTreesRegressor(3, random_state=seed).fit(x, y)
    np.testing.assert_allclose(model.predict(x), means[group], rtol=1e-9)
    assert model.trees_.is_sound(features)


def test_a_hand_built_tree_sends_thresholds_left_and_gaps_as_marked():
    nodes = np.zeros((3, 3), np.int32)
    nodes[:, CHILD] = [1, ~0, ~1]
    nodes.view(np.float32)[0, THRESHOLD] = 0.5
    x = np.array([[0.5], [np.nextafter(np.float32(0.5), 1)], [np.nan]])
    assert Trees(nodes, np.zeros(1, np.int32)).leaves(x).tolist() == [[0, 1, 0]]
    nodes[0, TEST] = 1
    assert Trees(nodes, np.zeros(1, np.int32)).leaves(x).tolist() == [[0, 1, 1]]


def test_missingness_alone_is_learned():
    x = np.where(np.arange(200) % 2, np.nan, np.linspace(0, 1, 200))[:, None]
    model = ExtraTreesRegressor(10, random_state=0).fit(x, np.isnan(x[:, 0]))
    assert model.predict([[np.nan], [0.3]]).tolist() == [1, 0]


def test_limits_on_depth_and_leaf_size_hold():
    x, y = friedman(500, 4, 0)
    assert ExtraTreesRegressor(1, max_depth=2).fit(x, y).trees_.leaf_count == 4
    leaves = ExtraTreesRegressor(5, min_samples_leaf=20).fit(x, y).trees_.leaves(x)
    assert np.bincount(leaves.ravel()).min() >= 20


def test_tied_columns_share_their_importance():
    x, y = friedman(400, 2, 0)
    flag = x[:, :1] > 0.5
    importances = ExtraTreesRegressor(400, random_state=0).fit(np.hstack([flag, flag]), y).feature_importances_
    np.testing.assert_allclose(importances, 0.5, atol=0.1)


@pytest.mark.parametrize(
    "setting", [{"n_estimators": 0}, {"max_features": 1.5}, {"min_samples_split": 1}, {"max_depth": 0}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ExtraTreesRegressor(**setting).fit([[0], [1]], [0, 1])
