import pandas as pd
import pytest

import titra
from tables import chain, sign_task, steps
from titra.evaluation.target import Target
from titra.synthetic import FiniteProcess


def fitted(frame):
    return titra.Cloning(trees=2).fit(titra.read(frame))


def refused(policy, frame):
    try:
        Target.of_policy(policy, titra.read(frame))
    except titra.SeenPatientsError:
        return True
    return False


def renamed(frame):
    return frame.assign(episode="new" + frame.episode.astype(str))


MAKERS = {
    "continuous": lambda seed: sign_task(200, seed, length=6),
    "one row each": lambda seed: sign_task(200, seed, length=1),
    "two states": lambda seed: chain(0.2, 0.2).log(200, seed),
    "two states, three steps": lambda seed: chain().log(200, seed, limit=3),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_the_training_table_is_refused_and_new_ones_with_its_ids_are_not(kind):
    policy = fitted(MAKERS[kind](0))
    assert refused(policy, MAKERS[kind](0).sample(frac=1, random_state=0))
    assert not any(refused(policy, MAKERS[kind](seed)) for seed in range(2, 30))


@pytest.mark.parametrize("kind", ["continuous", "one row each"])
def test_new_ids_or_rewards_do_not_make_new_patients(kind):
    frame = MAKERS[kind](0)
    assert refused(fitted(frame), renamed(frame).assign(reward=-frame.reward))


def test_one_training_patient_among_new_ones_is_noticed(tmp_path):
    train = MAKERS["continuous"](0)
    fitted(train).save(tmp_path / "policy.titra")
    pd.concat([renamed(MAKERS["continuous"](2)), train[train.episode == 7]]).to_csv(tmp_path / "mixed.csv")
    with pytest.raises(titra.SeenPatientsError, match="1 of these 201 episodes"):
        titra.evaluate(titra.load(tmp_path / "policy.titra"), titra.read(tmp_path / "mixed.csv"))


def test_identical_episodes_prove_nothing():
    frame = steps([10] * 50).assign(x=0, action="a")
    assert not refused(fitted(frame), frame)


def test_icu_sepsis_logs_are_told_apart(real_data):
    process = FiniteProcess.icu_sepsis(real_data("icu-sepsis/dynamics.npz"))
    policy = fitted(process.log(2000, 0))
    assert refused(policy, renamed(process.log(2000, 0)))
    assert not any(refused(policy, process.log(2000, seed)) for seed in (1, 2, 3))


def test_alternating_allocation_is_no_match():
    def trial(seed):
        return steps([1] * 400, seed).assign(x=lambda it: it.x > 0, action=lambda it: it.episode % 2)

    assert refused(fitted(trial(0)), trial(0))
    assert not refused(fitted(trial(0)), trial(1))


def test_a_study_names_episodes_that_appear_twice():
    frame = MAKERS["continuous"](0)
    assert "20 episodes repeat" in titra.read(pd.concat([frame, renamed(frame[:120])])).findings[0].message
    # With one copy, the study stops whenever the two fall on different sides of a split.
    data = titra.read(pd.concat([frame, renamed(frame[:6])]))
    seed = next(it for it in range(50) if len({"0", "new0"} & set(data.split(0.3, it)[1].episode_ids)) == 1)
    with pytest.raises(titra.TableError, match="appear twice"):
        titra.run_study(data, candidates=[titra.Cloning()], test_share=0.3, seed=seed)
    with pytest.raises(titra.TableError, match="appear twice"):
        for seed in range(10):
            titra.run_study(data, candidates=[titra.Cloning()], seed=seed)
