import numpy as np
import pandas as pd
import pytest

import titra
from tables import chain, sign_task, steps
from titra.data.copies import agreements_needed, beyond_chance, met_again, too_often
from titra.evaluation.evaluate import require_applicable
from titra.synthetic import FiniteProcess


def fitted(frame):
    return titra.Cloning(trees=2).fit(titra.read(frame))


def refused(policy, frame):
    try:
        require_applicable(policy, titra.read(frame))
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


@pytest.mark.parametrize("kind", ["continuous", "one row each"])
@pytest.mark.parametrize("digits", [4, 2])
def test_rounding_does_not_make_new_patients(kind, digits):
    def wider(seed):
        return MAKERS[kind](seed).assign(
            **{name: lambda it, at=at: np.sin(at * 99 * it.x) for at, name in enumerate("uvw", 1)}
        )

    policy = fitted(wider(0))
    assert refused(policy, renamed(wider(0)).round(digits))
    assert not any(refused(policy, wider(seed).round(digits)) for seed in range(2, 12))


def test_a_few_rounded_patients_are_known_by_their_identifiers():
    train, new = MAKERS["continuous"](0), renamed(MAKERS["continuous"](2))
    assert refused(fitted(train), pd.concat([new, train[train.episode < 12].round(3)]))


def test_nor_does_shortening():
    frame = MAKERS["continuous"](0)
    assert refused(fitted(frame), renamed(frame[frame.time < 4]).assign(terminal=lambda it: it.time == 3))


def stops(frame):
    return [it.message for it in titra.read(frame).findings if it.level == "stop"]


def discrete(seed, episodes=1_500):
    """Stable patients with a fixed regimen repeat whole episodes, which no Markov chain would expect."""
    rng = np.random.default_rng(seed)
    frame = steps(rng.integers(1, 9, episodes), seed)
    stable = (rng.random(episodes) < 0.3)[frame.episode]
    return frame.assign(
        x=np.where(stable, 0, rng.integers(3, size=len(frame))),
        age=rng.integers(60, 70, episodes)[frame.episode],
        action=np.where(stable, "a", frame.action),
        reward=frame.terminal * (stable | (rng.random(len(frame)) < 0.9)),
    )


@pytest.mark.parametrize(("copied", "times"), [(1, 1), (20, 1), (200, 1), (200, 9)])
def test_copies_stop_a_study_and_are_named(copied, times):
    frame = MAKERS["continuous"](0)
    copies = [
        frame[frame.episode < copied].assign(episode=lambda it, at=at: it.episode + 1_000 * at)
        for at in range(1, times + 1)
    ]
    with pytest.raises(titra.TableError, match=f"{copied * times:,} episodes repeat.*'0' and '1000'"):
        titra.run_study(titra.read(pd.concat([frame, *copies])))


def test_copies_under_one_patient_are_that_patients_own_affair():
    frame = MAKERS["continuous"](0).assign(patient=lambda it: it.episode)
    assert not stops(pd.concat([frame, renamed(frame)]))


def test_rounded_and_discrete_copies_are_found_too():
    frame = MAKERS["continuous"](0)
    assert stops(pd.concat([frame, renamed(frame).round(2)]))
    assert stops(pd.concat([discrete(0), renamed(discrete(0))]))


@pytest.mark.parametrize(
    "make", [discrete, lambda seed: sign_task(3_000, seed, 1).round({"x": 2, "reward": 0}), *MAKERS.values()]
)
def test_chance_repeats_are_no_copies(make):
    assert not any(stops(make(seed)) for seed in range(8))
    policy = fitted(make(0))
    assert not any(refused(policy, make(seed)) for seed in range(2, 8))


def test_the_rule_by_hand():
    # At twice the expected 1e-7, one match comes 2 times in 10 million, and at twice 1e-6, 2 times in a million.
    assert (beyond_chance(1, 1e-7), beyond_chance(1, 1e-6), beyond_chance(150, 100)) == (True, False, False)
    assert agreements_needed(0.1, 1_000) == 10


@pytest.mark.parametrize("kinds", [30, 300, 3_000, 300_000])
def test_independent_draws_never_pass_for_copies(kinds):
    rng = np.random.default_rng(kinds)
    for _ in range(30):
        one, other = (
            rng.choice(kinds, 1_000, p=rng.dirichlet(np.full(kinds, 10.0 ** rng.integers(-1, 3)))) for _ in "ab"
        )
        assert not too_often(one, np.zeros(1_000)).any()
        assert not met_again(one, other)
        assert not met_again(one[:900], one[900:])
