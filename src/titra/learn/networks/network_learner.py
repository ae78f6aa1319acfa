"""What the network learners share: their settings, and the way from a table to a rule."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from titra.errors import SettingError, require_whole
from titra.learn.learner import Learner
from titra.learn.networks.replay import Replay
from titra.learn.rules.deferring import Deferring
from titra.learn.rules.improvement import Caution
from titra.learn.rules.network import Scaler
from titra.learn.rules.shelf import Rule
from titra.learn.task import Task

if TYPE_CHECKING:
    from titra.learn.networks.descent import Descent

_MOST_UNITS, _MOST_LAYERS, _LARGEST_BATCH = 2_048, 8, 16_384


def layer_sizes(hidden: int | Sequence[int], name: str = "hidden") -> tuple[int, ...]:
    sizes = tuple(hidden) if isinstance(hidden, Sequence) else (hidden,)
    require_whole(f"The number of layers in {name}", len(sizes), 1, _MOST_LAYERS)
    for size in sizes:
        require_whole(name, size, 1, _MOST_UNITS)
    return sizes


def prepare(task: Task) -> tuple[Scaler, Replay]:
    """The same for every seed, so that runs can share them."""
    scaler, sample = task.features.scaler, task.balanced()
    inputs = scaler(sample.states)
    inputs = inputs if sample.one_to_one else inputs[sample.state]
    replay = Replay.of(task.data, sample, task.discount, inputs, np.random.default_rng(0))
    return scaler, replace(replay, permitted=task.permitted[task.sample.state]) if task.requirement else replay


@dataclass(frozen=True, kw_only=True)
class NetworkLearner(Learner):
    """`hidden` gives the units of the networks, as a number or one for each layer.

    A `supported` policy chooses only among the actions that a model of the clinicians finds common enough.
    """

    # The setting that says how near the clinicians to stay. Runs that are trained together may differ in it.
    restraint: ClassVar[str]

    hidden: int | Sequence[int] = 20
    steps: int = 20_000
    batch_size: int = 32
    learning_rate: float | None = None
    target_rate: float = 0.05
    supported: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        layer_sizes(self.hidden)
        require_whole("steps", self.steps, 1, 10**9)
        require_whole("batch_size", self.batch_size, 1, _LARGEST_BATCH)
        for name in ("learning_rate", "target_rate"):
            if (rate := getattr(self, name)) is not None and not 0 < rate <= 1:
                raise SettingError(f"{name} must be above 0 and at most 1, not {rate}.")

    @abstractmethod
    def descent(self) -> "Descent":
        """The gradient step."""

    @abstractmethod
    def drawn(self, inputs: int, actions: int, rng: np.random.Generator) -> Any:
        """The networks before training."""

    @abstractmethod
    def rule(self, scaler: Scaler, networks: Any) -> Rule: ...

    def guarded(self, task: Task, rule: Rule) -> Rule:
        if not self.supported:
            return rule
        return Deferring(task.behaviour(None), rule, Caution.usual(0.0, task.sample.actions))

    @property
    def run(self) -> tuple[int, float]:
        return self.seed, getattr(self, self.restraint)

    def train(
        self, replay: Replay, runs: Sequence[tuple[int, float]], checkpoints: Sequence[int] = ()
    ) -> Iterator[list[Any]]:
        """Train a run for each seed and restraint together. Yield their networks at each checkpoint, and at the end.

        Runs of one seed start from the same networks and see the same batches.
        """
        from titra.learn.networks.training import train

        descent, shape = self.descent(), (replay.inputs.shape[1], replay.allowed.shape[1])
        rngs = [np.random.default_rng(seed) for seed, _ in runs]
        starts = [
            descent.start(self.drawn(*shape, rng), restraint, replay)
            for rng, (_, restraint) in zip(rngs, runs, strict=True)
        ]
        for states in train(descent, starts, rngs, replay, self.batch_size, sorted({*checkpoints, self.steps})):
            if not all(state.is_finite for state in states):
                rate = descent.learning_rate
                raise SettingError(f"Training diverged at a learning rate of {rate:g}. Choose a lower --learning-rate.")
            yield [state.networks for state in states]

    def learn(self, task: Task) -> Rule:
        scaler, replay = task.shared(("replay",), lambda _: prepare(task))
        ((networks,),) = self.train(replay, [self.run])
        return self.rule(scaler, networks)
