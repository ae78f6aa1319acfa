"""The compiled loop: runs trained at once, and what is compiled when."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

import titra
from tables import sign_task
from titra.learn.networks import training
from titra.learn.policies.storage import to_bytes

FIT = """
import jax, titra
from tables import sign_task
jax.monitoring.register_event_listener(lambda event, **_: print(event.split("/")[-1]))
titra.ConservativeQ(hidden=2, steps={size}).fit(titra.read(sign_task({size})))
"""
COMPILE = "import jax, titra.learn.networks.training; jax.jit(lambda: 1)()"


def in_new_process(code, **settings):
    own = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    own |= {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"} | {name: str(it) for name, it in settings.items()}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=own, cwd=Path(__file__).parents[1], check=True, capture_output=True, text=True)
    assert not done.stderr
    return done.stdout.split()


def weights(policy):
    arrays = jax.tree.leaves([part for part in vars(policy.rule).values() if isinstance(part, list)])
    return np.concatenate([array.ravel() for array in arrays])


def test_many_learners_get_the_policies_of_separate_fits(monkeypatch):
    # Half the episodes are censored, so the runs must also agree on the successors that those borrow.
    data = titra.read(sign_task().assign(terminal=lambda it: it.terminal * (it.episode % 2)))
    learners = [
        titra.ConservativeQ(steps=50, conservatism=1, seed=1),
        titra.BatchConstrainedQ(steps=50, threshold=0.9),
        titra.ActorCritic(steps=50, seed=2),
        titra.ConservativeQ(steps=50, discount=0.5),
        titra.ConservativeQ(steps=50),
        titra.SupervisedActorCritic(steps=50),
        titra.BatchConstrainedQ(steps=50, seed=3),
        titra.Cloning(trees=2),
    ]
    alone, sizes, train = [learner.fit(data) for learner in learners], [], training.train
    monkeypatch.setattr(training, "train", lambda *given: sizes.append(len(given[1])) or train(*given))
    together = titra.fit_many(learners, data)
    assert sizes == [2, 2, 2, 1]
    assert to_bytes(together.pop()) == to_bytes(alone.pop())
    for one, other in zip(together, alone, strict=True):
        np.testing.assert_allclose(weights(one), weights(other), atol=1e-3)
        assert to_bytes(replace(one, rule=other.rule)) == to_bytes(other)
    assert [together[at].rule.threshold for at in (1, 6)] == [0.9, 0.3]


@pytest.mark.parametrize("learners", [titra.ConservativeQ(), [titra.ConservativeQ], ["cql"]])
def test_what_is_no_list_of_learners_is_refused(learners):
    with pytest.raises(titra.SettingError, match="list of learners"):
        titra.fit_many(learners, titra.read(sign_task(20)))


def test_other_rows_steps_seeds_and_restraints_compile_nothing(caplog):
    with jax.log_compiles():
        titra.ConservativeQ(hidden=3, steps=1).fit(titra.read(sign_task(20)))
        titra.ConservativeQ(hidden=3, steps=1_234, seed=1, conservatism=2, discount=0.5).fit(titra.read(sign_task(77)))
    assert caplog.text.count("Compiling jit(_advance)") == 1


def test_the_users_own_precision_changes_nothing():
    learner, data = titra.BatchConstrainedQ(steps=50), titra.read(sign_task(20))
    with jax.enable_x64(True), jax.default_matmul_precision("bfloat16"):
        changed = learner.fit(data)
    assert to_bytes(changed) == to_bytes(learner.fit(data))


LOOK_UP = """
import os, jax, titra
before = dict(jax.config.values), dict(os.environ)
for package in (titra, titra.gait, titra.icu, titra.epilepsy):
    for name in package.__all__:
        getattr(package, name)
model = titra.gait.load("{model}")
print(before == (dict(jax.config.values), dict(os.environ)))
model.simulate("simulated_park1")
print(jax.config.values["jax_cpu_enable_async_dispatch"])
"""


def test_jax_s_settings_stay_until_something_is_computed(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    model = (Path(__file__).parents[1] / "stored" / "gait-format-1.titra").as_posix()
    assert in_new_process(LOOK_UP.format(model=model), XDG_CACHE_HOME=tmp_path) == ["True", "False"]


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache on Linux")
class TestTheCache:
    def test_a_second_process_compiles_nothing(self, tmp_path):
        first, second = (in_new_process(FIT.format(size=size), XDG_CACHE_HOME=tmp_path) for size in (20, 30))
        assert second.count("cache_hits") == first.count("cache_misses") > 0
        assert "cache_misses" not in second
        assert list(tmp_path.glob("titra/jax/*/*advance*"))

    def test_the_users_own_folder_is_used(self, tmp_path):
        in_new_process(COMPILE, XDG_CACHE_HOME=tmp_path, JAX_COMPILATION_CACHE_DIR=tmp_path / "own")
        assert list(tmp_path.glob("own/*"))
        assert not (tmp_path / "titra" / "jax").exists()

    def test_a_folder_that_cannot_be_written_is_passed_over_in_silence(self, tmp_path):
        (tmp_path / "file").touch()
        assert in_new_process(f"{COMPILE}; print('done')", XDG_CACHE_HOME=tmp_path / "file") == ["done"]
