"""Networks in use. They run on NumPy, so advice never waits for JAX."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import MAX_ACTIONS, one_hot
from titra.data.disclosure import Shared, are_enough
from titra.learn.rules.shelf import Shelf, Tensor, require

# Each layer's weights [outputs, inputs] and bias, as NumPy's or JAX's arrays.
Layers: TypeAlias = Sequence[tuple[Any, Any]]
Product: TypeAlias = Callable[[Any, Any], Any]

_MOST_DEVIATIONS = 6
_ROWS_AT_ONCE = 1 << 13


def new_layers(sizes: Sequence[int], rng: np.random.Generator) -> Layers:
    """Random biases spread the units' bends over the data. The last layer starts small, and favours no action."""
    gains = [1.0] * (len(sizes) - 2) + [0.01]
    return [
        (rng.normal(0, gain / inputs**0.5, (outputs, inputs)).astype("f"), rng.normal(0, gain / 2, outputs).astype("f"))
        for gain, (inputs, outputs) in zip(gains, pairwise(sizes), strict=True)
    ]


def relu(x: Any) -> Any:
    return x * (x > 0)


def forward(layers: Layers, x: Any, product: Product = operator.matmul) -> Any:
    """From [inputs, rows] to [outputs, rows]. With the rows last, vector instructions run along them."""
    for weights, bias in layers[:-1]:
        x = relu(product(weights, x) + bias[:, None])
    return product(layers[-1][0], x) + layers[-1][1][:, None]


def exported_forward(layers: Layers, x: Tensor) -> Tensor:
    for depth, (weights, bias) in enumerate(layers):
        x = (x.op("Relu") if depth else x).op("Gemm", np.asarray(weights, float), np.asarray(bias, float), transB=1)
    return x


def store_layers(shelf: Shelf, **networks: Layers) -> None:
    for name, layers in networks.items():
        for at, layer in enumerate(layers):
            weights, bias = map(np.ascontiguousarray, layer)
            shelf.arrays.update({f"{name}.{at}.weights": weights, f"{name}.{at}.bias": bias})


def stored_layers(shelf: Shelf, name: str, depth: int, inputs: int | tuple[int, ...]) -> Layers:
    """`inputs` is the first layer's width, or else each one's."""
    layers: Layers = [(shelf.arrays[f"{name}.{at}.weights"], shelf.arrays[f"{name}.{at}.bias"]) for at in range(depth)]
    for at, (weights, bias) in enumerate(layers):
        require(weights.dtype == bias.dtype == np.float32 and np.isfinite(weights).all() and np.isfinite(bias).all())
        width = inputs[at] if isinstance(inputs, tuple) else len(layers[at - 1][1]) if at else inputs
        require(bias.ndim == 1 and weights.shape == (len(bias), width))
    return layers


class Critic(NamedTuple):
    """A network with one output. The one-hot action enters its last hidden layer, with the weights `action`."""

    layers: Layers
    action: Any

    def trunk(self, x: Any, product: Product = operator.matmul) -> Any:
        """All that comes before the action, which every action shares."""
        return forward(self.layers[:-1], x, product)

    def value(self, trunk: Any, taken: Any) -> Any:
        """Q of each row's one-hot action."""
        return forward(self.layers[-1:], relu(trunk + self.action.T @ taken))[0]

    def values(self, trunk: Any) -> Any:
        """Q as [actions, rows]."""
        weights, bias = self.layers[-1]
        return (weights.T * relu(trunk + self.action[:, :, None])).sum(axis=1) + bias


@dataclass(frozen=True, eq=False)
class Scaler:
    """Standard scores, with missing values at the mean. Each of the `gappy` columns also gets a flag for them."""

    centre: Floats
    spread: Floats
    gappy: Integers

    @classmethod
    def fit(cls, x: Floats, patient: Integers) -> "Scaler":
        """A column that never varied, or only in a few patients, taught nothing, so it does not sway the advice."""
        moments = _shared_moments if are_enough(patient) else _coarse_moments
        centre, spread = np.array([moments(column, patient) for column in x.T]).T
        gappy = np.isnan(x).any(axis=0) & ~np.isnan(centre)
        return cls(np.where(spread > 0, centre, 0), np.where(spread > 0, spread, np.inf), np.flatnonzero(gappy))

    @property
    def width(self) -> int:
        return len(self.centre) + len(self.gappy)

    def __call__(self, x: Floats) -> Floats:
        scaled = np.empty((len(x), self.width), np.float32)
        for at in range(0, len(x), _ROWS_AT_ONCE):
            part = x[at : at + _ROWS_AT_ONCE]
            scores = np.clip((part - self.centre) / self.spread, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
            missing = np.isnan(part)
            scaled[at : at + _ROWS_AT_ONCE] = np.hstack([np.where(missing, 0, scores), missing[:, self.gappy]])
        return scaled

    def exported(self, x: Tensor) -> Tensor:
        most, missing = float(_MOST_DEVIATIONS), x.op("IsNaN")
        scores = missing.where(0.0, ((x - self.centre) / self.spread).op("Clip", -most, most))
        flags = [missing.columns(self.gappy).double()] if len(self.gappy) else []
        return x.graph.hstack([scores.single().double(), *flags])

    def store(self, shelf: Shelf, name: str = "scaler") -> None:
        shelf.arrays.update({f"{name}.{part}": np.ascontiguousarray(array) for part, array in vars(self).items()})

    @classmethod
    def stored(cls, shelf: Shelf, features: int, name: str = "scaler") -> Self:
        centre, spread, gappy = (shelf.arrays[f"{name}.{part}"] for part in ("centre", "spread", "gappy"))
        require(centre.shape == spread.shape == (features,) and np.isfinite(centre).all() and (spread > 0).all())
        require(gappy.dtype == np.int64 and gappy.ndim == 1 and np.isin(gappy, range(features)).all())
        return cls(centre, spread, gappy)

    def through(self, network: Callable[[Floats], Floats], x: Floats) -> Floats:
        """`network` of the scaled rows, a few at a time so that its hidden layers stay small."""
        parts = [network(self(x[at : at + _ROWS_AT_ONCE]).astype(float)) for at in range(0, len(x), _ROWS_AT_ONCE)]
        return np.concatenate(parts, dtype=float)


def _shared_moments(column: Floats, patient: Integers) -> tuple[float, float]:
    shared = Shared.of(column, patient)
    return (shared.mean, shared.deviation) if shared else (np.nan, 0)


def _coarse_moments(column: Floats, _: Integers) -> tuple[float, float]:
    """For a table of a few patients: a power of two and a multiple of it, which are no one's own."""
    known = column[~np.isnan(column)].astype(float)
    if not len(known) or not np.ptp(known):
        return 0 if len(known) else np.nan, 0
    spread = 2 ** np.round(np.log2(known.std()))
    return np.round(known.mean() / spread) * spread, spread


def with_choice(inputs: Floats, choice: Integers) -> Floats:
    """The inputs of a second actor: those of the first, and what the first chose."""
    return np.column_stack([inputs, choice.astype(np.float32)])


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Actor:
    """A softmax over a network's outputs. Action a is output `outputs[a]`.

    With a `second` network the decision has two parts, and the second network also sees the first part. Its n
    outputs for the first network's choice c are then numbered from c * n.
    """

    entry: ClassVar[str] = "actor"

    scaler: Scaler
    first: Layers
    outputs: Integers
    second: Layers = ()

    def logits(self, inputs: Floats) -> Floats:
        first = forward(self.first, inputs.T).T
        if not self.second:
            return first
        given = (with_choice(inputs, np.full(len(inputs), choice)) for choice in range(first.shape[1]))
        return np.hstack([first[:, [at]] + _log_softmax(forward(self.second, it.T).T) for at, it in enumerate(given)])

    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        logits = self.scaler.through(self.logits, x)[:, self.outputs]
        return np.exp(_log_softmax(np.where(allowed, logits, -np.inf)))

    def exported(self, x: Tensor, allowed: Tensor) -> Tensor:
        logits = exported_forward(self.first, inputs := self.scaler.exported(x))
        if self.second:
            choices = range(len(self.first[-1][1]))
            given = [exported_forward(self.second, inputs.op("Pad", [0, 0, 0, 1], float(at))) for at in choices]
            logits = x.graph.hstack([logits.columns([at]) + given[at].op("LogSoftmax") for at in choices])
        return allowed.where(logits.columns(self.outputs), -np.inf).op("Softmax")

    def store(self, shelf: Shelf) -> None:
        shelf.about[self.entry] = {
            "first": len(self.first),
            "second": len(self.second),
            "outputs": self.outputs.tolist(),
        }
        self.scaler.store(shelf)
        store_layers(shelf, first=self.first, second=self.second)

    @classmethod
    def stored(cls, shelf: Shelf) -> Self:
        about, scaler = shelf.about[cls.entry], Scaler.stored(shelf, shelf.features)
        first = stored_layers(shelf, "first", about["first"], scaler.width)
        second = stored_layers(shelf, "second", about["second"], scaler.width + 1)
        outputs, count = np.array(about["outputs"]), len(first[-1][1]) * (len(second[-1][1]) if second else 1)
        require(outputs.dtype.kind == "i" and outputs.shape == (shelf.actions,) and count <= MAX_ACTIONS)
        require(np.isin(outputs, range(count)).all())
        return cls(scaler, first, outputs, second)


@dataclass(frozen=True, eq=False)
class Greedy:
    """The allowed action with the highest output of `values`, and the first of them in a tie.

    With an `imitation` network, whose outputs are the clinicians' logits, only those allowed actions compete that
    are at least `threshold` times as likely as the likeliest of them.
    """

    entry: ClassVar[str] = "greedy"

    scaler: Scaler
    values: Layers
    imitation: Layers = ()
    threshold: float = 0.0

    def _outputs(self, layers: Layers, x: Floats, allowed: Flags) -> Floats:
        return np.where(allowed, self.scaler.through(lambda inputs: forward(layers, inputs.T).T, x), -np.inf)

    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        if self.imitation and self.threshold > 0:
            logits = self._outputs(self.imitation, x, allowed)
            allowed = logits - logits.max(axis=1, keepdims=True) >= np.log(self.threshold)
        return one_hot(self._outputs(self.values, x, allowed).argmax(axis=1), allowed.shape[1]).astype(float)

    def exported(self, x: Tensor, allowed: Tensor) -> Tensor:
        inputs = self.scaler.exported(x)
        if self.imitation and self.threshold > 0:
            logits = allowed.where(exported_forward(self.imitation, inputs), -np.inf)
            allowed = logits - logits.max() >= np.log(float(self.threshold))
        return allowed.where(exported_forward(self.values, inputs), -np.inf).best(len(self.values[-1][1]))

    def store(self, shelf: Shelf) -> None:
        shelf.about[self.entry] = {"q": len(self.values), "imitation": len(self.imitation), "threshold": self.threshold}
        self.scaler.store(shelf)
        store_layers(shelf, q=self.values, imitation=self.imitation)

    @classmethod
    def stored(cls, shelf: Shelf) -> Self:
        about, scaler = shelf.about[cls.entry], Scaler.stored(shelf, shelf.features)
        q, imitation = (stored_layers(shelf, name, about[name], scaler.width) for name in ("q", "imitation"))
        require(q and all(len(layers[-1][1]) == shelf.actions for layers in (q, imitation) if layers))
        require(0 <= about["threshold"] <= (1 if imitation else 0))
        return cls(scaler, q, imitation, float(about["threshold"]))
