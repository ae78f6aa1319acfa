from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import titra
from tables import chain, observed, sign_task, steps
from titra.learn.catalogue import METHODS
from titra.learn.learner import fit_together
from titra.learn.policies.storage import to_bytes
from titra.synthetic import CarOnTheHill, Dosing, FiniteProcess, following

LEARNERS = {
    "fqi": titra.FittedQ(trees=10),
    "greedy": titra.FittedQ(trees=10, caution=None),
    "per action": titra.FittedQ(trees=10, per_action=True),
    "held": titra.FittedQ(trees=10, hold=2),
    "cloning": titra.Cloning(trees=10),
    "supervised": titra.SupervisedActorCritic(steps=1_000),
    "plain": titra.ActorCritic(steps=1_000),
    "cql": titra.ConservativeQ(steps=1_000),
    # At the default threshold, the few rows in the tail of a small random table can rule the best action out.
    "bcq": titra.BatchConstrainedQ(threshold=0.1, steps=1_000),
}


def advise(policy, **state):
    frame = pd.DataFrame(state)
    return policy.recommend(frame.assign(episode=frame.index, time=0))


@pytest.fixture(params=LEARNERS)
def learner(request):
    return LEARNERS[request.param]


def test_every_method_of_the_command_line_is_tried_here_under_its_own_name():
    assert {name: resolve_name(path) for name, path in METHODS.items()} == {
        it.method: type(it) for it in LEARNERS.values()
    }


class TestEveryLearner:
    def test_advice_has_the_documented_layout(self, learner):
        frame = sign_task(60)
        advice = learner.fit(titra.read(frame)).recommend(frame[["x", "time", "episode"]][::-1])
        assert list(advice) == ["episode", "time", "action", "decided", "defer", "outside", "p_a", "p_b"]
        pd.testing.assert_frame_equal(advice[["episode", "time"]], frame[["episode", "time"]], check_index_type=False)
        np.testing.assert_allclose(advice.p_a + advice.p_b, 1)
        assert (advice.action.isna() == advice.defer).all()
        assert (advice.action == np.where(advice.p_a >= advice.p_b, "a", "b"))[advice.defer == 0].all()

    def test_threads_and_row_order_change_nothing(self, learner, tmp_path):
        frame = sign_task(3000)
        learner.fit(titra.read(frame), jobs=1).save(tmp_path / "one")
        learner.fit(titra.read(frame.sample(frac=1, random_state=0)), jobs=3).save(tmp_path / "three")
        assert (tmp_path / "one").read_bytes() == (tmp_path / "three").read_bytes()

    def test_a_stored_policy_gives_the_same_advice(self, learner, tmp_path):
        frame = sign_task(100).assign(ward=lambda it: np.where(it.episode % 3, "icu", None))
        policy = learner.fit(titra.read(frame))
        policy.save(tmp_path / "policy.titra")
        pd.testing.assert_frame_equal(titra.load(tmp_path / "policy.titra").recommend(frame), policy.recommend(frame))

    @pytest.mark.parametrize("labels", [(0, 2, 3), ("0.50", "none", "x y"), (0.5, 1.0, 2.5)])
    def test_only_logged_actions_exist_and_keep_their_labels(self, learner, labels):
        frame = steps([2] * 100, actions=labels).assign(reward=lambda it: -1.0 - (it.action != labels[1]))
        advice = learner.fit(titra.read(frame)).recommend(frame)
        assert list(advice)[6:] == [f"p_{label}" for label in labels]
        assert set(advice.action) <= set(labels)
        assert learner.method == "cloning" or set(advice.action) == {labels[1]}

    def test_an_impossible_action_is_never_advised(self, learner):
        frame = steps([3] * 200).assign(allowed_b=lambda it: (it.x < 0.5).astype(int))
        frame = frame.assign(action=frame.action.where(frame.allowed_b == 1, "a"))
        policy = learner.fit(titra.read(frame.assign(reward=(frame.action == "b") * 1.0)))
        query = frame.assign(allowed_b=np.random.default_rng(1).integers(0, 2, len(frame)))
        advice = policy.recommend(query)
        assert not advice.p_b[query.allowed_b == 0].any()
        assert advice.p_b.any()
        with pytest.warns(titra.DataWarning, match="allowed_b"):
            policy.recommend(frame.drop(columns="allowed_b"))

    @pytest.mark.parametrize("ended", [True, False, [True, False] * 10])
    def test_episodes_of_one_row(self, learner, ended):
        frame = steps([1] * 20, ended=ended).assign(reward=lambda it: (it.action == "b") * 1.0)
        advice = learner.fit(titra.read(frame)).recommend(frame)
        assert len(advice) == 20
        assert advice.drop(columns="action").notna().all(axis=None)

    def test_a_missing_column_is_named(self, learner):
        with pytest.raises(titra.TableError, match="no column 'x'"):
            learner.fit(titra.read(sign_task(20))).recommend(sign_task(2).drop(columns="x"))


@pytest.mark.parametrize("discount", [0.9, 0.99, 1])
def test_the_chains_optimal_policy_is_found(discount):
    process = chain(slip=0.1, ending=0.02)
    policy = titra.FittedQ(discount=discount).fit(titra.read(process.log(100, 0)))
    assert policy.recommend(process.states())[["p_0", "p_1"]].to_numpy().tolist() == [[0, 1], [1, 0]]


def test_missing_empty_and_constant_columns_are_learned_from_as_they_are():
    frame = sign_task().assign(empty=np.nan, constant=3)
    frame.loc[frame.x > 0, "x"] = np.nan
    advice = advise(titra.FittedQ().fit(titra.read(frame)), x=[-1, np.nan], empty=[np.nan, 5], constant=3)
    assert advice.action.tolist() == ["a", "b"]


@pytest.mark.parametrize("levels", [3, 40])
def test_categories_are_learned_and_matched_by_name(levels):
    frame = steps([1] * 2000).assign(x=lambda it: "w" + (it.episode % levels).astype(str))
    frame["reward"] = ((frame.episode % levels % 2 == 1) == (frame.action == "b")) * 1.0
    policy = titra.FittedQ().fit(titra.read(frame))
    assert advise(policy, x=["w2", "w1"]).action.tolist() == ["a", "b"]
    with pytest.warns(titra.DataWarning, match="never saw 'v1'"):
        advise(policy, x=["v1"])


def test_an_impossible_action_lends_no_value_to_the_step_before():
    # Action b pays 10 at the second step, but is impossible after a, whose other path pays 1 more than b's.
    rng = np.random.default_rng(0)
    first = rng.choice(["a", "b"], 400)
    second = np.where(first == "a", "a", rng.choice(["a", "b"], 400))
    frame = steps([2] * 400).assign(
        x=0,
        action=np.column_stack([first, second]).ravel(),
        reward=np.column_stack([first == "a", 10 * (second == "b")]).ravel(),
        allowed_b=np.column_stack([np.ones(400), first == "b"]).ravel(),
    )
    assert advise(titra.FittedQ().fit(titra.read(frame)), x=[0], allowed_b=1).p_b.tolist() == [1]


def test_a_staged_trial_gets_advice_for_each_stage():
    frame = steps([2] * 200).assign(x=0, reward=lambda it: ((it.action == "b") == (it.time == 1)) * 1.0)
    assert titra.FittedQ().fit(titra.read(frame)).recommend(frame[:2]).action.tolist() == ["a", "b"]


def test_a_rare_lucky_action_does_not_displace_usual_care():
    frame = sign_task(1000, length=1)
    frame.loc[:4, ["action", "reward"]] = "c", 5.0
    data = titra.read(frame)
    assert "c" not in set(titra.FittedQ().fit(data).recommend(frame).action)
    assert "c" in set(titra.FittedQ(caution=None).fit(data).recommend(frame).action)


def test_faint_effects_are_not_acted_on_where_clinicians_know_best():
    # The right action changes too quickly with x for trees on the outcome to find it, but clinicians mostly take it.
    # Their lead is about three standard errors, so it shows in most logs and not in all.
    frame, defers = steps([1] * 2500).assign(x=lambda it: it.episode % 100), []
    for rng in map(np.random.default_rng, range(12)):
        right, knows = rng.random(100)[frame.x] < 0.5, rng.random(2500) < 0.85
        log = frame.assign(action=np.where(right == knows, "a", "b"), reward=0.2 * knows + rng.normal(size=2500))
        defers.append(titra.FittedQ(trees=20).fit(titra.read(log)).follows_usual_care)
    assert sum(defers) > 6


def test_learners_fitted_together_give_their_own_policies():
    data = titra.read(sign_task())
    learners = [
        titra.FittedQ(caution=2),
        titra.Cloning(),
        titra.FittedQ(),
        titra.FittedQ(hold=2),
        titra.FittedQ(seed=1),
    ]
    assert list(map(to_bytes, fit_together(learners, data))) == [to_bytes(it.fit(data)) for it in learners]


def test_without_an_effect_the_policy_stays_with_usual_care():
    fits = [titra.FittedQ().fit(titra.read(observed(Dosing(effect=0).log(500, seed)))) for seed in range(5)]
    assert sum(policy.follows_usual_care for policy in fits) >= 4


def test_dosing_improves_on_the_clinicians():
    ward = Dosing()
    policy = titra.FittedQ().fit(titra.read(observed(ward.log(1500, 0))))
    assert ward.value(following(policy.recommend, ward.actions), 5000) > ward.value(ward.usual_care, 5000) + 0.07


def test_the_car_climbs_the_hill_from_the_valley():
    car = CarOnTheHill()
    policy = titra.FittedQ(trees=10, discount=car.discount).fit(titra.read(car.log(1000, 0)))
    assert car.value(following(policy.recommend, (0, 1)), repeats=1) > 0.15


def test_holding_changes_what_is_best():
    # Action b pays 1 when fresh and -3 when repeated. Held for two steps it is worse than a, which pays 0.
    frame = steps([20] * 100, ended=False)
    frame["x"] = (frame.groupby("episode").action.shift() == "b") * 1
    frame["reward"] = (frame.action == "b") * (1.0 - 4 * frame.x)
    data = titra.read(frame)
    assert [advise(titra.FittedQ(hold=k, discount=0.9).fit(data), x=[0]).action[0] for k in (1, 2)] == ["b", "a"]


def test_a_held_decision_changes_early_only_when_it_becomes_impossible():
    policy = titra.FittedQ(hold=3, discount=0.1).fit(titra.read(sign_task(length=6)))
    query = steps([7]).assign(x=[2, -2, -2, 2, 2, 2, 2], allowed_b=[1, 1, 1, 1, 0, 1, 1])
    advice = policy.recommend(query)
    # With one action left there is nothing to depart from.
    assert "".join(advice.action.fillna("-")) == "bbbb--b"
    assert advice.decided.tolist() == [1, 0, 0, 1, 1, 0, 1]


def test_any_regressor_serves_in_memory_only(tmp_path):
    learner = titra.FittedQ(regressor=LinearRegression(), iterations=3)
    policy = learner.fit(titra.read(sign_task()))
    assert advise(policy, x=[-1, 1]).action.tolist() == ["a", "b"]
    with pytest.raises(titra.PolicyFileError, match="in memory only"):
        policy.save(tmp_path / "policy.titra")
    assert not list(tmp_path.iterdir())
    with pytest.raises(titra.SettingError, match="imputer"):
        learner.fit(titra.read(sign_task().assign(y=lambda it: it.x.where(it.x > 0))))


def test_cloning_recovers_the_clinicians_probabilities():
    ward = Dosing()
    policy, new = titra.Cloning().fit(titra.read(observed(ward.log(1500, 0)))), ward.log(300, 1)
    assert np.abs(following(policy.recommend, ward.actions)(new) - ward.usual_care(new)).mean() < 0.03


@pytest.mark.parametrize(
    "setting", [{"trees": 0}, {"hold": 1.5}, {"discount": 1.1}, {"caution": -1}, {"seed": -1}, {"regressor": "svm"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(titra.SettingError, match=next(iter(setting))):
        titra.FittedQ(**setting)


@pytest.mark.parametrize("seed", range(3))
def test_a_gridworld_with_step_costs_is_solved(seed):
    place = np.array([(row, column) for row in range(5) for column in range(5)])
    moved = np.clip(place[:24, None] + np.array([(0, 1), (1, 0), (0, -1), (-1, 0)]), 0, 4) @ [5, 1]
    grid = FiniteProcess(np.eye(25)[moved], -np.ones((24, 4, 25)), np.eye(24)[0], np.full((24, 4), 0.25), place)
    policy = titra.FittedQ(discount=1).fit(titra.read(grid.log(60, seed)))
    assert grid.value(following(policy.recommend, range(4))(grid.states()), 1) == pytest.approx(-8)
