"""Learning a summary of the history: a small recurrent network, kept only if held-out patients show that it helps.

From its hidden state it predicts what each action adds to usual care. It also predicts the reward and the next
readings, which say far more about the patient than an outcome does.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from titra.arrays import Floats, Integers
from titra.data.actions import one_hot
from titra.learn.forests.tuning import agreement
from titra.learn.networks.training import train
from titra.learn.rules.memory import Recurrence, gated_step
from titra.learn.rules.network import Layers, Scaler, forward, new_layers
from titra.learn.task import Task

_UNITS, _WINDOW, _WARM_UP, _WINDOWS = 48, 16, 8, 24
_RATE, _PASSES, _FEWEST_STEPS, _MOST_STEPS = 0.01, 8, 1_000, 5_000
# The weight decay at this many rows. It falls with their square root.
_DECAY, _DECAY_ROWS = 0.1, 70_000
_SURELY = 3.0


class _Rows(NamedTuple):
    """Arrays whose first axes run over rows. `targets` are the change in prognosis and the reward, standardised."""

    inputs: Any
    later: Any
    usual: Any
    action: Any
    targets: Any
    fresh: Any
    goes_on: Any
    weight: Any


@dataclass(frozen=True, eq=False)
class _Windows:
    """Runs of consecutive rows, which may pass from one episode into the next."""

    table: _Rows
    step: Integers

    @property
    def row_bytes(self) -> int:
        return _WINDOW * sum(column[:1].nbytes for column in self.table)

    def draw(self, uniform: Floats) -> Integers:
        rows = (uniform * len(self.step)).astype(np.intp)
        return rows - self.step[rows] * (self.step[rows] < _WARM_UP)

    def batch(self, rows: Integers) -> _Rows:
        """As [..., time, windows]. Rows do not count until the network has seen their start, or enough of the rest."""
        time = np.arange(_WINDOW)[:, None]
        rows = (rows[..., None, :] + time) % len(self.step)
        batch = _Rows(*(column.take(rows, axis=0) for column in self.table))
        return batch._replace(weight=batch.weight * ((self.step[rows] <= time) | (time >= _WARM_UP)))


def _loss(layers: Layers, rows: _Rows) -> Any:
    def advance(hidden: Any, given: tuple[Any, Any]) -> tuple[Any, Any]:
        hidden = gated_step(layers, hidden * ~given[1], given[0].T, jnp)
        return hidden, hidden

    states = jax.lax.scan(advance, jnp.zeros((_UNITS, _WINDOWS)), (rows.inputs, rows.fresh))[1]
    hidden = states.transpose(1, 0, 2).reshape(_UNITS, -1)
    rows = _Rows(*(jnp.moveaxis(column.reshape(-1, *column.shape[2:]), 0, -1) for column in rows))
    taken = jax.nn.one_hot(rows.action, len(rows.usual), axis=0)
    effects, rewards, levels, readings = (forward([layer], hidden) for layer in layers[2:6])
    added = jnp.stack([jnp.sum((taken - rows.usual) * each, axis=0) for each in (effects, rewards)])
    unforeseen = readings + forward(layers[6:], taken) - rows.later
    errors = jnp.mean((levels + added - rows.targets) ** 2, axis=0) + rows.goes_on * jnp.mean(unforeseen**2, axis=0)
    return jnp.mean(rows.weight * errors)


@dataclass(frozen=True)
class _Step:
    """Adam with weight decay, at a rate that falls to zero."""

    def update(self, state: Any, batch: _Rows, progress: Any) -> Any:
        layers, moments, decay = state
        direction, moments = optax.scale_by_adam().update(jax.grad(_loss)(layers, batch), moments)
        rate = _RATE * (1 - progress)
        return jax.tree.map(lambda w, way: w - rate * (way + decay * w), layers, direction), moments, decay


def _trained(table: _Rows, step: Integers) -> Layers:
    rng, (inputs, readings, actions) = np.random.default_rng(0), (part.shape[1] for part in table[:3])
    # A network's last layer starts small, so the first of two is one that does not.
    layers = [new_layers((inputs + _UNITS, size, 1), rng)[0] for size in (2 * _UNITS, _UNITS)]
    layers += [new_layers((_UNITS, size), rng)[0] for size in (actions, actions, 2, readings)]
    layers += new_layers((actions, readings), rng)
    shapes = jax.eval_shape(optax.scale_by_adam().init, layers)
    moments = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
    start = layers, moments, np.array(_DECAY * (_DECAY_ROWS / len(step)) ** 0.5, np.float32)
    steps = int(np.clip(_PASSES * len(step) / (_WINDOW * _WINDOWS), _FEWEST_STEPS, _MOST_STEPS))
    (((trained, _, _),),) = train(_Step(), [start], [rng], _Windows(table, step), _WINDOWS, [steps])
    return trained[:3]


def helpful_network(task: Task, x: Floats) -> Recurrence | None:
    """It learns from four folds of the encoded rows `x`. On the fifth it must add to lines in the task's features."""
    data, sample, usual = task.data, task.balanced(), task.usual_care(None)[1]
    changes, judged, lines = task.features.outlook(task.discount).changes, task.folds == 0, task.lines(None)
    if lines is None:
        return None
    rows, checked = np.flatnonzero(~judged), np.flatnonzero(judged)
    given = np.hstack([x, one_hot(data.previous_action, sample.actions)], dtype=np.float32)
    some = slice(None, None, 1 + len(data) // 50_000)
    scaler = Scaler.fit(given[some], data.row_patient[some])
    inputs, targets = scaler(given[rows]), np.column_stack([changes, data.reward])[rows]
    table = _Rows(
        inputs=inputs,
        later=np.roll(inputs[:, : x.shape[1]], -1, axis=0),
        usual=lines.usual[sample.state[rows]],
        action=data.action[rows].astype(np.int32),
        targets=((targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-30)).astype(np.float32),
        fresh=data.step[rows] == 0,
        goes_on=np.roll(data.step[rows], -1) > 0,
        weight=np.ones(len(rows), np.float32) if sample.weight is None else sample.weight[rows].astype(np.float32),
    )
    network = Recurrence(scaler, _trained(table, data.step[rows]))

    each = network.recall(x[checked], data.previous_action[checked], data.step[checked])
    learned = np.einsum("ra,ra->r", one_hot(data.action[checked], sample.actions) - usual[sample.state[checked]], each)
    straight = min(lines.held_out(changes, checked), key=lambda effect: np.var(changes[checked] - effect))
    new = learned - straight * (learned @ straight) / (straight @ straight or 1)
    return network if agreement(new, changes[checked] - straight) > _SURELY else None
