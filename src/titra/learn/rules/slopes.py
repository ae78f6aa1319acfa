"""Actions' effects that are linear in the state.

Trees need many rows to find a little of many columns, and a line needs few. With usual care's chances b and standard
scores z, a target y of action a is modelled as z c + (1 - b_a) z w_a. An action that is certain adds nothing to usual
care, which the factor 1 - b_a builds in. For two actions this is the model of Robinson (1988).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from titra.arrays import Floats, Integers
from titra.learn.models.neighbours import Sample
from titra.learn.rules.network import Scaler, exported_forward
from titra.learn.rules.shelf import Shelf, Tensor, require

PENALTIES = 10 * 4.0 ** np.arange(7)
# Of the prior on an action's constant, and on the learned summary's word about that action, against a slope's.
_CONSTANT, _OWN_OUTPUT = 5.0, 30.0
_SHARED_PENALTY = 30.0
_MOST_WORK = 2e8


@dataclass(frozen=True, eq=False)
class Slopes:
    """`weights` is [actions, scores + 1], with the constant last. `variance` is each action's, for unit noise.

    The forests beside it count for `forest_share` of what they would alone.
    """

    scaler: Scaler
    weights: Floats
    variance: Floats
    forest_share: float

    def effects(self, x: Floats, usual: Floats) -> Floats:
        return (1 - usual) * (self.scaler(x).astype(float) @ self.weights[:, :-1].T + self.weights[:, -1])

    def exported_effects(self, x: Tensor, room: Tensor) -> Tensor:
        """`room` is 1 less the usual chances."""
        return room * exported_forward([(self.weights[:, :-1], self.weights[:, -1])], self.scaler.exported(x))

    def store(self, shelf: Shelf) -> None:
        shelf.about["slopes"] = {"forest_share": self.forest_share}
        shelf.arrays.update({"slopes.weights": np.ascontiguousarray(self.weights), "slopes.variance": self.variance})
        self.scaler.store(shelf)

    @classmethod
    def stored(cls, shelf: Shelf) -> Self:
        scaler, share = Scaler.stored(shelf, shelf.features), float(shelf.about["slopes"]["forest_share"])
        weights, variance = shelf.arrays["slopes.weights"], shelf.arrays["slopes.variance"]
        require(weights.shape == (shelf.actions, scaler.width + 1) and variance.shape == (shelf.actions,))
        require(np.isfinite(weights).all() and np.isfinite(variance).all() and 0 <= share <= 1)
        return cls(scaler, weights, variance, share)


@dataclass(frozen=True, eq=False)
class Lines:
    """A sample made ready for that model, so that any target costs two passes over it.

    `z` holds each distinct state's scores and a constant, and `usual` its chances. The last `outputs` of the state's
    columns are those of a learned summary, one for each action.
    """

    sample: Sample
    z: Floats
    usual: Floats
    folds: Integers
    emphasis: Floats

    @classmethod
    def of(cls, sample: Sample, scaler: Scaler, usual: Floats, folds: Integers, outputs: int = 0) -> "Lines":
        z = np.hstack([scaler(sample.states), np.ones((len(sample.states), 1), np.float32)])
        emphasis, own = np.ones((sample.actions, z.shape[1])), np.arange(outputs)
        emphasis[:, -1], emphasis[own, len(scaler.centre) - outputs + own] = _CONSTANT, _OWN_OUTPUT
        return cls(sample, z, usual.astype(np.float32), folds, emphasis)

    @staticmethod
    def affordable(actions: int, width: int) -> bool:
        return actions * width**3 <= _MOST_WORK

    @cached_property
    def _room(self) -> Floats:
        """1 - b_a of each row's action."""
        return 1 - self.usual[self.sample.state, self.sample.action]

    @cached_property
    def _groups(self) -> sparse.csr_array:
        """[folds * actions, rows], with each row's weight."""
        sample, count = self.sample, int(self.folds.max()) + 1
        group, rows = self.folds * sample.actions + sample.action, np.arange(len(self.folds))
        weight = np.ones(len(rows)) if sample.weight is None else sample.weight
        return sparse.csr_array((weight.astype(np.float32), (group, rows)), (count * sample.actions, len(rows)))

    @cached_property
    def _grams(self) -> tuple[Floats, Floats]:
        """The shared part's [scores, scores], and each fold's and action's."""
        groups, width = self._groups, self.z.shape[1]
        shared, own = _SHARED_PENALTY * np.eye(width), np.empty((groups.shape[0], width, width))
        for group, gram in enumerate(own):
            span = slice(*groups.indptr[group : group + 2])
            z = self.z[self.sample.state[rows := groups.indices[span]]] * np.sqrt(groups.data[span, None])
            shared += z.T @ z
            z *= self._room[rows, None]
            gram[:] = z.T @ z
        return shared, own.reshape(-1, self.sample.actions, width, width)

    def _moments(self, values: Floats) -> Floats:
        """[folds, actions, scores]: the sums of z times `values`."""
        groups, shape = self._groups, (self._groups.shape[0], len(self.z))
        entries = groups.data * values.astype(np.float32)[groups.indices], self.sample.state[groups.indices]
        sums = sparse.csr_array((*entries, groups.indptr), shape) @ self.z
        return sums.reshape(-1, self.sample.actions, self.z.shape[1]).astype(float)

    def _own_moments(self, targets: Floats) -> Floats:
        shared = np.linalg.solve(self._grams[0], self._moments(targets).sum(axis=(0, 1)))
        return self._moments((targets - (self.z @ shared.astype(np.float32))[self.sample.state]) * self._room)

    def _penalised(self, grams: Floats, penalty: float) -> Floats:
        return grams + penalty * np.eye(self.z.shape[1]) / self.emphasis[:, None] ** 2

    def held_out(self, targets: Floats, rows: Integers) -> Iterator[Floats]:
        """For each of the PENALTIES, the effect of these rows' actions over usual care, from the other folds."""
        grams, moments, state = self._grams[1], self._own_moments(targets), self.sample.state
        parts = [np.flatnonzero(self.folds[rows] == fold) for fold in range(len(grams))]
        given = [(self.z[state[rows[part]]], self.usual[state[rows[part]]]) for part in parts]
        for penalty in PENALTIES:
            effect = np.empty(len(rows), np.float32)
            others = self._penalised(grams.sum(axis=0) - grams, penalty)
            solved = np.linalg.solve(others, (moments.sum(axis=0) - moments)[..., None])[..., 0].astype(np.float32)
            for part, (z, usual), weights in zip(parts, given, solved, strict=True):
                each = (1 - usual) * (z @ weights.T)
                taken = each[np.arange(len(part)), self.sample.action[rows[part]]]
                effect[part] = taken - np.einsum("ra,ra->r", usual, each)
            yield effect

    def inverse(self, penalty: float) -> Floats:
        return np.linalg.inv(self._penalised(self._grams[1].sum(axis=0), penalty))

    def weights(self, targets: Floats, inverse: Floats) -> Floats:
        return np.einsum("aij,aj->ai", inverse, self._own_moments(targets).sum(axis=0))

    def effects(self, weights: Floats) -> Floats:
        """[states, actions]."""
        return (1 - self.usual) * (self.z @ weights.T.astype(np.float32))

    def variance(self, inverse: Floats) -> Floats:
        """Of z w_a, on average over the rows."""
        shared, own = self._grams
        return np.einsum("aij,ji->a", inverse @ own.sum(axis=0) @ inverse, shared) / len(self.folds)
