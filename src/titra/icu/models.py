"""The paper's two models: ventilation, then sedation given ventilation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from titra.arrays import Floats, Integers
from titra.data.actions import one_hot, positions
from titra.data.encoding import Encoder
from titra.data.names import Label
from titra.data.trajectories import Trajectories
from titra.icu.agreement import Agreement
from titra.icu.propofol import ACTIONS, LEVELS
from titra.learn.models.neighbours import Sample
from titra.learn.networks.actor_critic import SupervisedActorCritic
from titra.learn.networks.replay import Replay
from titra.learn.rules.network import Actor, Layers, Scaler, forward, with_choice
from titra.parallel import distribute

MODELS = "ventilation", "sedation"
Run = tuple[int, float]

_CHECKPOINTS = 80
_WATCHED_ROWS, _VALUED_ROWS, _ROWS_AT_ONCE = 20_000, 1_000, 1 << 13


def decisions(data: Trajectories) -> tuple[Integers, Integers]:
    """Each row's ventilation and propofol level."""
    return np.divmod(positions(data.actions, ACTIONS)[data.action], LEVELS)


def likeliest(actor: Layers, inputs: Floats) -> Integers:
    parts = (inputs[at : at + _ROWS_AT_ONCE] for at in range(0, len(inputs) or 1, _ROWS_AT_ONCE))
    return np.concatenate([forward(actor, part.T).argmax(axis=0) for part in parts])


def features(encoder: Encoder, data: Trajectories, running: Sequence[Label]) -> Floats:
    """The encoded rows, and whether each of these actions is the one that is `running`."""
    previous = np.append(positions(data.actions, running), -1)[data.previous_action]
    return np.hstack([encoder.encode_all(data), one_hot(previous, len(running))], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class _Watched:
    """Some of the rows that follow another, and some of those where the action changed, to score during training."""

    inputs: Floats
    done: Integers
    previous: Integers
    random: int

    @classmethod
    def of(cls, data: Trajectories, inputs: Floats, done: Integers, rng: np.random.Generator) -> "_Watched":
        later = rng.permutation(np.flatnonzero(data.step > 0))
        random, changes = later[:_WATCHED_ROWS], later[done[later] != done[later - 1]][: _WATCHED_ROWS // 10]
        rows = np.concatenate([random, changes])
        return cls(inputs[rows], done[rows], done[rows - 1], len(random))

    def score(self, advised: Integers) -> Agreement:
        random, changes = (
            Agreement.of(advised[part], self.done[part], self.previous[part])
            for part in (slice(self.random), slice(self.random, None))
        )
        return random._replace(at_changes=changes.accuracy)


@dataclass(frozen=True, eq=False)
class Model:
    """Each run's actor. A watched run also has `curves`: at each checkpoint, the mean Q and then its Agreement."""

    actors: dict[Run, Layers]
    curves: dict[Run, Floats]
    repeating: Agreement


@dataclass(frozen=True, eq=False)
class Models:
    """Both models also see which of these actions is `running`. The paper's see none."""

    train: Trajectories
    running: Sequence[Label]
    encoder: Encoder
    scaler: Scaler
    checkpoints: list[int]
    ventilation: Model
    sedation: Model

    @classmethod
    def fit(
        cls,
        learner: SupervisedActorCritic,
        train: Trajectories,
        test: Trajectories,
        runs: Sequence[Run],
        watched: Sequence[Run],
    ) -> "Models":
        """As in the paper, ventilation is watched on the test patients and sedation on the training patients."""
        rng, encoder = np.random.default_rng(learner.seed), Encoder.fit(train)
        running = train.actions if learner.history == "auto" else ()
        scaler = Scaler.fit(x := features(encoder, train, running), train.row_patient)
        sample = Sample(x, np.arange(len(x)), train.action, len(train.actions))
        both = Replay.of(train, sample, train.discount(learner.discount), scaler(x), rng)
        checkpoints = np.unique(np.geomspace(1, learner.steps, _CHECKPOINTS).round().astype(int)).tolist()
        valued, (on, level) = rng.permutation(len(x))[:_VALUED_ROWS], decisions(train)

        def part(inputs: Floats, action: Integers, actions: int) -> Replay:
            return replace(both, inputs=inputs, action=action, allowed=np.ones((len(x), actions), bool))

        def model(learner: SupervisedActorCritic, job: tuple[Replay, _Watched]) -> Model:
            replay, rows = job
            inputs, action, actions = replay.inputs, replay.action, replay.allowed.shape[1]
            curves: dict[Run, list[Any]] = {run: [] for run in watched}
            for trained in learner.train(replay, runs, checkpoints):
                networks = dict(zip(runs, trained, strict=True))
                for run, curve in curves.items():
                    critic = networks[run].critic
                    q = critic.value(critic.trunk(inputs[valued].T), one_hot(action[valued], actions).T)
                    agreement = rows.score(likeliest(networks[run].actor, rows.inputs))
                    curve.append((replay.origin + replay.unit * q.mean(), *agreement))
            actors = {run: it.actor for run, it in networks.items()}
            return Model(actors, {run: np.array(curve) for run, curve in curves.items()}, rows.score(rows.previous))

        held_out = _Watched.of(test, scaler(features(encoder, test, running)), decisions(test)[0], rng)
        given = with_choice(both.inputs, on)
        jobs = (
            (part(both.inputs, on, 2), held_out),
            (part(given, level, LEVELS), _Watched.of(train, given, level, rng)),
        )
        # A model's seeds and weights stay together, because one compiled loop trains them all.
        ventilation, sedation = distribute(model, learner, jobs, label="Training both models")
        return cls(train, running, encoder, scaler, checkpoints, ventilation, sedation)

    def inputs(self, data: Trajectories) -> Floats:
        return self.scaler(features(self.encoder, data, self.running))

    def advice(self, run: Run, inputs: Floats) -> tuple[Integers, Integers]:
        """The likeliest ventilation, and the likeliest level given that advice, not what clinicians did."""
        on = likeliest(self.ventilation.actors[run], inputs)
        return on, likeliest(self.sedation.actors[run], with_choice(inputs, on))

    def chance_of_ventilation(self, run: Run, inputs: Floats) -> Floats:
        off, on = forward(self.ventilation.actors[run], inputs.T).astype(float)
        return expit(on - off)

    def rule(self, run: Run) -> Actor:
        """Both actors as one policy over the joint actions that the training patients received."""
        outputs = positions(self.train.actions, ACTIONS)
        return Actor(self.scaler, self.ventilation.actors[run], outputs, self.sedation.actors[run])
