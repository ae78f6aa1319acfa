"""The models behind an estimate."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

import titra
from tables import chain, observed, probabilities, probabilities_in, sign_task, steps
from titra.evaluation.evaluate import scorer_for
from titra.evaluation.method import FITTED, Method
from titra.evaluation.nuisance.covariates import MOST_SUMMARIES, Covariates
from titra.evaluation.nuisance.labels import label_chances
from titra.evaluation.target import Target
from titra.learn.models.terms import forward_selection

SEEK = np.array([[0.0, 1], [1, 0]])


def chances_of(x, label, labels=2):
    possible, folds = np.ones((len(x), labels), bool), np.arange(len(x)) % 3
    return label_chances(x.astype("f"), x.shape[1], label, possible, folds, np.random.default_rng(0)).pooled


def test_nearly_deterministic_clinicians_get_a_sharp_model():
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=(8_000, 3))
    favourite = (x[:, 0] * x[:, 1] + x[:, 2]) % 4
    action = np.where(rng.random(8_000) < 0.04, rng.integers(4, size=8_000), favourite)
    chances = chances_of(x, action, 4)
    assert np.abs(chances[np.arange(8_000), favourite] - 0.97).mean() < 0.015


def test_a_smooth_sum_of_many_columns_is_found():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5_000, 30))
    truth = 1 / (1 + np.exp(-x.sum(axis=1) / 4))
    assert np.abs(chances_of(x, 1 * (rng.random(5_000) < truth))[:, 1] - truth).mean() < 0.05


def test_no_patient_is_predicted_from_their_own_rows():
    # Each patient has a column, an action and a reward of their own, and nothing else is to be learned.
    rng = np.random.default_rng(0)
    frame = steps([30] * 60).assign(x=lambda it: rng.normal(size=60)[it.episode])
    frame = frame.assign(reward=rng.normal(size=60)[frame.episode], propensity=0.5)
    frame["action"] = np.where(rng.random(len(frame)) < rng.choice([0.2, 0.8], 60)[frame.episode], "a", "b")
    data = titra.read(frame, state=["x"])
    nuisance = scorer_for(probabilities(frame, a=1), data, 0, Method()).nuisance
    assert np.corrcoef(nuisance.usual_predictions.taken, data.reward)[0, 1] < 0.35
    assert (
        np.mean(
            (nuisance.treatment[data.first, 0] > 0.5) == (frame.action == "a").groupby(frame.episode).mean().round()
        )
        < 0.7
    )


def test_visits_are_those_of_the_exact_solution():
    process = chain(slip=0.2, ending=0.3)
    frame = observed(process.log(6_000, 0))
    scorer = scorer_for(probabilities_in(frame, SEEK), titra.read(frame), 0.9, Method())
    onward = 0.9 * np.einsum("sa,san->sn", SEEK, process.transitions[:, :, :2])
    found = np.bincount(frame.x0.astype(int), scorer.applied.visits.all) / 6_000
    np.testing.assert_allclose(found, process.start @ np.linalg.inv(np.eye(2) - onward), rtol=0.04)


def test_censoring_that_follows_an_earlier_reading_is_made_up_for():
    frame, rng = steps([3] * 6_000), np.random.default_rng(1)
    ill = frame.groupby("episode").x.transform("first") > 0
    lost = ill & (rng.random(6_000) < 0.7)[frame.episode]
    frame = frame.assign(reward=frame.terminal * ~ill * 1.0)[~lost | (frame.time < 2)]
    usual = scorer_for(probabilities(frame, a=0.5, b=0.5), titra.read(frame), 1, Method()).usual.interval
    assert frame.reward.sum() / frame.terminal.sum() > 0.75
    assert usual.estimate == pytest.approx(0.5, abs=0.025)


def test_a_wide_tables_history_is_bounded_and_keeps_the_confounder():
    frame, rng = steps([4] * 500), np.random.default_rng(1)
    frame = frame.assign(**{f"lab{at}": rng.normal(size=len(frame)) for at in range(60)})
    first = frame.groupby("episode").lab41.transform("first").to_numpy()
    data = titra.read(frame.assign(action=np.where(first + rng.normal(size=len(frame)) > 0, "a", "b")))
    found = Covariates.of(data, Target.deferring(data, data.actions), data.reward)
    assert found.x.shape[1] <= found.present + MOST_SUMMARIES + 2
    assert np.isclose(found.x, first[:, None]).all(axis=0).any()


def test_forward_selection_passes_over_copies():
    z = np.random.default_rng(0).normal(size=(500, 3)).astype("f")[:, [0, 0, 0, 1, 2]]
    assert forward_selection(z, 3 * z[:, :1] + z[:, 4:], 2) == [0, 4]
    assert forward_selection(z, 3 * z[:, :1] + z[:, 4:], 1, given=1) == [4]


@pytest.mark.parametrize(
    "models",
    [
        titra.Models(treatment=LogisticRegression(), censoring=LogisticRegression(), outcome=Ridge()),
        titra.Models(treatment=RandomForestClassifier(20, min_samples_leaf=50, random_state=0)),
        titra.Models(outcome=DummyRegressor()),
    ],
)
def test_any_scikit_learn_estimator_serves(models):
    frame = sign_task(600).assign(x=lambda it: it.x.mask(it.index % 50 == 0))
    frame = frame[(frame.episode % 10 > 0) | (frame.time < 2)]
    table, data = probabilities(frame, a=(frame.x <= 0) * 1, b=1 - (frame.x <= 0)), titra.read(frame)
    result = titra.evaluate(table, data, discount=1, models=models)
    assert result.gain.low < 1.47 < result.gain.high < 2.2
    assert result.estimators[FITTED] != titra.evaluate(table, data, discount=1).estimators[FITTED]
    assert set(result.diagnostics.models.values()) != {"titra"}


def test_a_wrong_model_is_named():
    with pytest.raises(titra.SettingError, match=r"treatment model must .* predict_proba"):
        titra.Models(treatment=LinearRegression())
    frame = sign_task(30)
    with pytest.raises(titra.SettingError, match="Ridge failed"):
        titra.evaluate(probabilities(frame, a=1), titra.read(frame), models=titra.Models(outcome=Ridge(alpha=-1)))
    with pytest.raises(titra.SettingError, match=r"must be a titra\.Models"):
        titra.evaluate(probabilities(frame, a=1), titra.read(frame), models=Ridge())
