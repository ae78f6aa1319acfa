"""An ONNX graph, written as arithmetic."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from titra.arrays import Floats
from titra.errors import PolicyFileError
from titra.forest.growing import CHILD, TEST, THRESHOLD
from titra.forest.trees import Trees

FLOAT, DOUBLE, INT64, BOOL, STRING = (
    TensorProto.FLOAT,
    TensorProto.DOUBLE,
    TensorProto.INT64,
    TensorProto.BOOL,
    TensorProto.STRING,
)
TREES = "ai.onnx.ml"
# Protobuf's limit, less room for the nodes and names.
MAX_BYTES = 2**31 - 2**24
# A fork and its leaf, at most: eight fields with their tags.
_BYTES_A_FORK = 52


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in the graph. Its first axis is the rows."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __gt__(self, other: Any) -> "Tensor":
        return self.op("Greater", other)

    def __ge__(self, other: Any) -> "Tensor":
        return self.op("GreaterOrEqual", other)

    def __and__(self, other: Any) -> "Tensor":
        return self.op("And", other)

    def cast(self, to: int) -> "Tensor":
        return self.op("Cast", to=to)

    def double(self) -> "Tensor":
        return self.cast(DOUBLE)

    def single(self) -> "Tensor":
        return self.cast(FLOAT)

    def through(self, trees: Trees, table: Floats) -> "Tensor":
        """As `Trees.predict`."""
        return _predict(trees, self, table)

    def where(self, then: Any, otherwise: Any) -> "Tensor":
        return self.op("Where", then, otherwise)

    def columns(self, which: Any) -> "Tensor":
        return self.op("Gather", np.array(which, np.int64), axis=1)

    def sum(self) -> "Tensor":
        return self.op("ReduceSum", [1])

    def max(self) -> "Tensor":
        return self.op("ReduceMax", [1])

    def argmax(self) -> "Tensor":
        """The first of the largest, as in NumPy."""
        return self.op("ArgMax", axis=1)

    def best(self, columns: int) -> "Tensor":
        """1 at the first of the largest, and 0 elsewhere."""
        return self.argmax().op("Equal", np.arange(columns)).cast(DOUBLE)


class Graph:
    """No name that it makes up is among the `taken` ones, which are the user's."""

    def __init__(self, taken: set[str]) -> None:
        self.taken, self.size, self._numbers = set(taken), 0, count()
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []

    def free_name(self, name: str | None = None) -> str:
        name = name or f"t{next(self._numbers)}"
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def reserve(self, size: int) -> None:
        self.size += size
        if self.size > MAX_BYTES:
            raise PolicyFileError(
                "This policy would pass the 2 GB that one ONNX file can hold. Learn it with fewer --trees, "
                "or with a larger min_samples_split."
            )

    def input(self, name: str, kind: int) -> Tensor:
        """One value for each row, as a column."""
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows"]))
        return Tensor(self, name).op("Unsqueeze", [1])

    def tensor(self, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value)
        self.reserve(array.nbytes)
        self.constants.append(numpy_helper.from_array(array, self.free_name()))
        return Tensor(self, self.constants[-1].name)

    def op(self, kind: str, *inputs: Any, output: str | None = None, **attributes: Any) -> Tensor:
        names, output = [self.tensor(it).name for it in inputs], output or self.free_name()
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return Tensor(self, output)

    def hstack(self, parts: list[Tensor]) -> Tensor:
        return self.op("Concat", *parts, axis=1)

    def nested(self, start: int, inputs: list[ValueInfoProto], output: ValueInfoProto) -> GraphProto:
        """Take the nodes from `start` on out, as the body of a loop or a branch."""
        body, self.nodes = self.nodes[start:], self.nodes[:start]
        return helper.make_graph(body, self.free_name(), inputs, [output])


def _leaves(trees: Trees, x: Tensor) -> Tensor:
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


def _predict(trees: Trees, x: Tensor, table: Floats) -> Tensor:
    """The mean of `table[leaf]`, added tree by tree in double precision as titra's kernel does."""
    graph, found = x.graph, _leaves(trees, x)
    stored = graph.tensor(table)
    zeros = graph.tensor(np.zeros((1, table.shape[1]))).op("Expand", found.columns([0]).op("Shape"))
    start, total, leaf = len(graph.nodes), graph.free_name(), graph.free_name()
    added = Tensor(graph, total) + stored.op("Gather", Tensor(graph, leaf)).cast(DOUBLE)
    before, after = (helper.make_tensor_value_info(it, DOUBLE, [None, table.shape[1]]) for it in (total, added.name))
    body = graph.nested(start, [before, helper.make_tensor_value_info(leaf, INT64, [None])], after)
    return zeros.op("Scan", found.op("Transpose"), body=body, num_scan_inputs=1) / float(len(trees.roots))
