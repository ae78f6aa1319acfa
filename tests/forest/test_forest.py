import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor as Peer
from sklearn.utils.estimator_checks import parametrize_with_checks

from titra.forest import ExtraTreesRegressor
from titra.forest.growing import CHILD, TEST, THRESHOLD, Rules
from titra.forest.trees import Trees, grow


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


def gain(left, target, weight, output, classify):
    """What a split removes of the squared error or, with targets of 1, of the Gini impurity."""
    values = weight * (target if classify else target - np.average(target, weights=weight))
    share = weight[left].sum() / weight.sum()
    excess = np.bincount(output, values * (left - share))
    return (excess**2).sum() / (share * (1 - share)) / weight.sum()


@pytest.mark.parametrize(("outputs", "classify"), [(1, False), (3, False), (25, False), (3, True), (300, True)])
def test_every_split_is_the_best_and_every_leaf_is_as_described(outputs, classify):
    """A binary feature has only one cut, so the tree can be checked node by node."""
    rng = np.random.default_rng(outputs)
    x, output = (rng.random((400, 20)) < 0.3).astype(float), rng.integers(outputs, size=400)
    # Below the first split, the targets differ only in digits that float32 lacks.
    target = np.ones(400) if classify else 1e9 * x[:, 17] + x[:, 3] + rng.normal(size=400)
    weight = rng.integers(1, 6, size=400).astype(float)
    grown = grow(x, target, weight, 1, Rules(20, 2, 40.0, 1, 400, False, classify), rng, output)
    leaves, importances = [], np.zeros(20)

    def check(node, rows, seam):
        test, _, child = grown.trees.nodes[node]
        assert (child < 0) == (weight[rows].sum() < 40)
        if child < 0:
            leaves.append((~child, np.average(target[rows], weights=weight[rows]), seam))
            return
        columns = (x[rows] == 0).T
        gains = [gain(it, target[rows], weight[rows], output[rows], classify) if it.std() else -1 for it in columns]
        assert gains[test // 2] == pytest.approx(max(gains), rel=1e-3)
        importances[test // 2] += gains[test // 2]
        check(child, rows[columns[test // 2]], seam)
        check(child + 1, rows[~columns[test // 2]], weight[rows].sum())

    check(0, np.arange(400), np.inf)
    numbers, means, seams = zip(*leaves, strict=True)
    assert list(numbers) == list(range(grown.trees.leaf_count))
    assert list(seams) == grown.seams.tolist()
    np.testing.assert_allclose(grown.leaf_means[:, 0], means, rtol=1e-12)
    np.testing.assert_allclose(grown.importances, importances, rtol=1e-3)


def test_the_features_tried_are_a_fair_draw_among_those_that_can_split():
    """Of 4 features, 2 are drawn: the best wins in 3 of the 6 pairs, the second in 2 and the third in 1."""
    x = np.zeros((16, 20))
    x[:, [18, 2, 7, 11]] = np.arange(16)[:, None] >> np.arange(4) & 1
    model = ExtraTreesRegressor(3000, max_features=2, max_depth=1, random_state=0)
    trees = model.fit(x, x[:, [18, 2, 7, 11]] @ [4, 3, 2, 1]).trees_
    shares = np.bincount(trees.nodes[trees.roots, TEST] // 2, minlength=20) / 3000
    np.testing.assert_allclose(shares[[18, 2, 7, 11]], [3 / 6, 2 / 6, 1 / 6, 0], atol=0.03)


@pytest.mark.parametrize("scale", [1e-200, 0.1, 1e200])
def test_the_scale_of_the_weights_does_not_matter(scale):
    x, y = friedman(300, 4, 0)
    for weight in (np.ones(300), np.arange(300) % 3 + 1.0):
        model = ExtraTreesRegressor(3, max_depth=3, random_state=0)
        np.testing.assert_allclose(model.fit(x, y, weight * scale).predict(x), model.fit(x, y, weight).predict(x))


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
