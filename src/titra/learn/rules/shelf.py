"""What every kind of rule does, and the shelf on which it puts its part of a policy file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np

from titra.arrays import Array, Flags, Floats
from titra.forest.trees import Trees

# A value in an ONNX graph, with the arithmetic of `titra.export.graph.Tensor`. That needs a package that may be absent.
Tensor: TypeAlias = Any


def require(condition: object) -> None:
    if not condition:
        raise ValueError("inconsistent contents")


def forest_arrays(name: str, trees: Trees, table: Floats) -> dict[str, Array]:
    return {f"{name}.nodes": trees.nodes, f"{name}.roots": trees.roots, f"{name}.table": table}


def stored_forest(arrays: Mapping[str, Array], name: str, features: int, width: int) -> tuple[Trees, Floats]:
    """What `forest_arrays` wrote. Raises ValueError unless the kernels can safely walk it."""
    trees, table = Trees(arrays[f"{name}.nodes"], arrays[f"{name}.roots"]), arrays[f"{name}.table"]
    require(trees.is_sound(features))
    require(table.dtype == np.float32 and table.shape == (trees.leaf_count, width) and np.isfinite(table).all())
    return trees, table


@dataclass(frozen=True, eq=False)
class Shelf:
    """A file's JSON entries and its arrays. A rule that is read from it must fit so many `features` and `actions`."""

    about: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    features: int = 0
    actions: int = 0


class Rule(Protocol):
    """From features to the probabilities of actions. A new kind joins RULES in `storage`."""

    # The file's entry that says that it holds this kind.
    entry: ClassVar[str]

    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        """[rows, actions], and zero wherever an action is not allowed."""

    def exported(self, x: Tensor, allowed: Tensor) -> Tensor:
        """The same in ONNX, operation for operation, so that ties fall alike."""

    def store(self, shelf: Shelf) -> None: ...

    @classmethod
    def stored(cls, shelf: Shelf) -> Self:
        """What `store` wrote. Raises ValueError unless all of it fits together."""
