"""Forest rules in ONNX. Each function follows its namesake in `titra.learn`, operation for operation."""

from functools import reduce
from operator import add

import numpy as np
from onnx import helper, numpy_helper

from titra.arrays import Floats
from titra.export import networks
from titra.export.graph import DOUBLE, INT64, TREES, Tensor
from titra.forest.growing import CHILD, TEST, THRESHOLD
from titra.forest.trees import Trees
from titra.learn.behaviour import BehaviourModel
from titra.learn.improvement import ActionValues, Caution, Layer

# A fork and its leaf, at most: eight fields with their tags.
_BYTES_A_FORK = 52


def leaves(trees: Trees, x: Tensor) -> Tensor:
    """[rows, trees]. The ensemble only finds leaves, because a runtime may add their values in any order."""
    x.graph.reserve(_BYTES_A_FORK * trees.leaf_count)
    nodes, is_leaf = trees.nodes, trees.nodes[:, CHILD] < 0
    # A tree that is one leaf is written as a fork with that leaf on both sides.
    forks = np.union1d(np.flatnonzero(~is_leaf), trees.roots)
    sides = [np.where(is_leaf[forks], forks, nodes[forks, CHILD] + side) for side in (0, 1)]
    left, right = (np.where(is_leaf[it], ~nodes[it, CHILD], np.searchsorted(forks, it)) for it in sides)
    tree = np.zeros(trees.leaf_count, int)
    tree[~nodes[is_leaf, CHILD]] = np.searchsorted(trees.roots, np.flatnonzero(is_leaf), side="right") - 1
    thresholds = np.where(is_leaf, 0, nodes[:, THRESHOLD]).view(np.float32)
    found = x.op(
        "TreeEnsemble",
        domain=TREES,
        n_targets=len(trees.roots),
        tree_roots=np.searchsorted(forks, trees.roots).tolist(),
        nodes_modes=numpy_helper.from_array(np.zeros(len(forks), np.uint8)),
        nodes_featureids=(nodes[forks, TEST] >> 1).tolist(),
        nodes_splits=numpy_helper.from_array(thresholds[forks].astype(float)),
        nodes_missing_value_tracks_true=(~nodes[forks, TEST] & 1).tolist(),
        nodes_truenodeids=left.tolist(),
        nodes_trueleafs=is_leaf[sides[0]].astype(int).tolist(),
        nodes_falsenodeids=right.tolist(),
        nodes_falseleafs=is_leaf[sides[1]].astype(int).tolist(),
        leaf_targetids=tree.tolist(),
        leaf_weights=numpy_helper.from_array(np.arange(trees.leaf_count, dtype=float)),
    )
    return found.cast(INT64)


def predict(trees: Trees, x: Tensor, table: Floats) -> Tensor:
    """The mean of `table[leaf]`, added tree by tree in double precision as titra's kernel does."""
    graph, found = x.graph, leaves(trees, x)
    stored = graph.tensor(table)
    zeros = graph.tensor(np.zeros((1, table.shape[1]))).op("Expand", found.columns([0]).op("Shape"))
    start, total, leaf = len(graph.nodes), graph.free_name(), graph.free_name()
    added = Tensor(graph, total) + stored.op("Gather", Tensor(graph, leaf)).cast(DOUBLE)
    before, after = (helper.make_tensor_value_info(it, DOUBLE, [None, table.shape[1]]) for it in (total, added.name))
    body = graph.nested(start, [before, helper.make_tensor_value_info(leaf, INT64, [None])], after)
    return zeros.op("Scan", found.op("Transpose"), body=body, num_scan_inputs=1) / float(len(trees.roots))


def usual_care(model: BehaviourModel, x: Tensor, allowed: Tensor) -> Tensor:
    smoothed = (predict(model.trees, x, model.counts) + model.prior) * allowed.cast(DOUBLE)
    weights = smoothed.op("Pow", float(model.power))
    return weights / weights.sum()


def _estimate(layer: Layer, x: Tensor) -> tuple[Tensor, Tensor]:
    means, pseudo = predict(layer.trees, x, layer.table), float(layer.shrinkage)
    places = np.arange(layer.table.shape[1]).reshape(2, -1)
    # In titra's order. Where actions' values are equal but for rounding, this picks the winner.
    totals = reduce(add, [means.columns(pair) for pair in places.T])
    overall = totals.columns([0]) / totals.columns([1])
    sums, counts = (means.columns(half) for half in places)
    shrunk = counts + pseudo
    return (sums + overall * pseudo) / shrunk, counts / (shrunk * shrunk)


def _margin(caution: Caution, usual: Tensor, variance: Tensor) -> Tensor:
    spread = (usual * usual * variance).sum() + (usual * -2.0 + 1.0) * variance
    margin = spread.op("Max", 0.0).op("Sqrt") * float(caution.margin)
    return supports(caution, usual).where(margin, np.inf)


def supports(caution: Caution, usual: Tensor) -> Tensor:
    return (usual >= (usual.max() * float(caution.min_share)).op("Max", float(caution.min_probability))) & (usual > 0.0)


def _values(rule: ActionValues, x: Tensor) -> tuple[Tensor, Tensor, int]:
    q, variance = (reduce(add, parts) for parts in zip(*(_estimate(it, x) for it in rule.layers), strict=True))
    return q, variance, rule.layers[0].table.shape[1] // 2


def departures(rule: ActionValues, x: Tensor, usual: Tensor) -> tuple[Tensor, Tensor]:
    q, variance, actions = _values(rule, x)
    if slopes := rule.slopes:
        room, layer = usual * -1.0 + 1.0, (slopes.weights[:, :-1], slopes.weights[:, -1])
        q = q * slopes.forest_share + room * networks.forward([layer], networks.scaled(slopes.scaler, x))
        variance = variance * slopes.forest_share**2 + room * room * slopes.variance
    assured = q - _margin(rule.caution, usual, variance)
    return assured.best(actions), assured.max() > (usual * q).sum() + float(rule.resolution)


def action_values(rule: ActionValues, x: Tensor, allowed: Tensor) -> Tensor:
    if rule.usual_care is None:
        q, _, actions = _values(rule, x)
        return allowed.where(q, -np.inf).best(actions)
    best, departs = departures(rule, x, usual := usual_care(rule.usual_care, x, allowed))
    return departs.where(best, usual)
