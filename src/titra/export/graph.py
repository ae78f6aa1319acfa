"""An ONNX graph, written as arithmetic."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from titra.errors import PolicyFileError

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
