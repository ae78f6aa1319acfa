"""What a policy remembers of an episode, as features that are brought up to date row by row."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.actions import one_hot
from titra.learn.models.history import OF_READINGS, RUNNING, Summary, carry_on
from titra.learn.rules.network import Layers, Scaler, forward, store_layers, stored_layers
from titra.learn.rules.shelf import Shelf, require


def gated_step(layers: Layers, hidden: Any, inputs: Any, xp: Any = np) -> Any:
    """A gated recurrent unit (Cho et al. 2014), on [units, episodes] in NumPy or JAX.

    With gates (r, z) = sigmoid(W [x, h]), the next state is h + z (tanh(U [x, r h]) - h).
    """
    gates = (1 + xp.tanh(forward(layers[:1], xp.concatenate([inputs, hidden])) / 2)) / 2
    reset, update = gates[: len(hidden)], gates[len(hidden) :]
    return hidden + update * (xp.tanh(forward(layers[1:2], xp.concatenate([inputs, reset * hidden]))) - hidden)


@dataclass(frozen=True, eq=False)
class Recurrence:
    """A learned summary. Its `layers` are the gates, the proposal, and the outputs: what each action would add."""

    scaler: Scaler
    layers: Layers

    @property
    def units(self) -> int:
        return len(self.layers[1][1])

    @property
    def actions(self) -> int:
        return len(self.layers[2][1])

    def advance(self, hidden: Floats, x: Floats, previous: Integers) -> Floats:
        """The outputs for one row of each episode. `hidden` [episodes, units] is changed in place."""
        inputs = self.scaler(np.hstack([x, one_hot(previous, self.actions)])).astype(float)
        hidden[:] = gated_step(self.layers, hidden.T, inputs.T).T
        return forward(self.layers[2:], hidden.T).T

    def recall(self, x: Floats, previous: Integers, step: Integers) -> Floats:
        """The outputs for whole episodes."""
        outputs, rows = np.empty((len(x), self.actions), np.float32), np.flatnonzero(step == 0)
        hidden, goes_on = np.zeros((len(rows), self.units)), np.append(step[1:] > 0, False)
        while len(rows):
            outputs[rows] = self.advance(hidden, x[rows], previous[rows])
            rows, hidden = rows[goes_on[rows]] + 1, hidden[goes_on[rows]]
        return outputs


@dataclass(frozen=True, eq=False)
class Memory:
    """The fixed `summaries` of the encoded rows and their actions, and then the outputs of a `network`, if any.

    Throughout, `previous` holds the action of the row before, or -1 on an episode's first row.
    """

    summaries: tuple[Summary, ...]
    network: Recurrence | None = None

    @property
    def width(self) -> int:
        return len(self.summaries) + (self.network.actions if self.network else 0)

    def blank(self, episodes: int) -> Floats:
        """What is kept of episodes that have not begun."""
        return np.zeros((episodes, 2 * len(self.summaries) + (self.network.units if self.network else 0)))

    def advance(self, kept: Floats, x: Floats, previous: Integers) -> Floats:
        """The features of one more row for each episode. What is `kept` of them is changed in place."""
        fixed = carry_on(self.summaries, x, previous, previous >= 0, kept)
        if self.network is None:
            return fixed
        return np.hstack([fixed, self.network.advance(kept[:, -self.network.units :], x, previous)], dtype=np.float32)

    def recall(self, x: Floats, previous: Integers, step: Integers) -> Floats:
        """The features of whole episodes' rows."""
        fixed = carry_on(self.summaries, x, previous, step, self.blank(1))
        return fixed if self.network is None else np.hstack([fixed, self.network.recall(x, previous, step)])

    def store(self, shelf: Shelf) -> None:
        shelf.about["memory"] = {"summaries": self.summaries, "network": bool(self.network)}
        if self.network:
            self.network.scaler.store(shelf, "memory.scaler")
            store_layers(shelf, memory=self.network.layers)

    @classmethod
    def stored(cls, shelf: Shelf) -> Self:
        """The shelf's features are the encoded row's."""
        summaries = tuple(Summary(int(kind), int(of)) for kind, of in shelf.about["memory"]["summaries"])
        for kind, of in summaries:
            require(kind in RUNNING and 0 <= of < (shelf.features if kind in OF_READINGS else shelf.actions))
        if not shelf.about["memory"]["network"]:
            return cls(summaries)
        scaler = Scaler.stored(shelf, shelf.features + shelf.actions, "memory.scaler")
        units = shelf.arrays["memory.1.bias"].size
        layers = stored_layers(shelf, "memory", 3, (scaler.width + units, scaler.width + units, units))
        require(units and [len(bias) for _, bias in layers] == [2 * units, units, shelf.actions])
        return cls(summaries, Recurrence(scaler, layers))
