"""A condition on the row and the action that all of a policy's advice must meet, as a short program of arithmetic."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Flags, Floats

COLUMN, CONSTANT = "Column", "Constant"
# Named as in ONNX. Each takes and gives numbers, with 1 for true, 0 for false and NaN for unknown.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a / b,
    "Less": lambda a, b: (a < b).astype("f"),
    "Equal": lambda a, b: (a == b).astype("f"),
    "IsNaN": lambda a: np.isnan(a).astype("f"),
    "Where": lambda a, b, c: np.where(a > 0, b, c),
}
_ROWS_AT_ONCE = 4_096


class Step(NamedTuple):
    """The `arguments` of an operation are earlier steps. A COLUMN's is its place in the encoded row.

    A CONSTANT has one value, or one for each action, and None is unknown.
    """

    operation: str
    arguments: tuple[Any, ...]


class Permitted(NamedTuple):
    """The `actions` to choose among. A row is `bound` if one was ruled out, and `stuck` if none would be left."""

    actions: Flags
    bound: Flags
    stuck: Flags


@dataclass(frozen=True)
class Requirement:
    """`text` is the SQL that the `steps` came from. It is met where the last step is true, and not where unknown."""

    text: str
    steps: tuple[Step, ...]

    def run(self, column: Callable[[int], Any], operations: Mapping[str, Callable[..., Any]]) -> Any:
        """The last step's value, in whatever arithmetic is given."""
        values: list[Any] = []
        for name, arguments in self.steps:
            if name == CONSTANT:
                values.append(np.array([arguments], np.float32))
            elif name == COLUMN:
                values.append(column(arguments[0]))
            else:
                values.append(operations[name](*(values[it] for it in arguments)))
        return values[-1]

    def within(self, x: Floats, allowed: Flags) -> Permitted:
        """Among the actions that are `allowed` in these encoded rows."""
        met = allowed.copy()
        with np.errstate(all="ignore"):
            for at in range(0, len(x), _ROWS_AT_ONCE):
                own = x[at : at + _ROWS_AT_ONCE].astype("f")
                met[at : at + _ROWS_AT_ONCE] &= self.run(own.T[:, :, None].__getitem__, OPERATIONS) > 0
        stuck = np.asarray(~met.any(axis=1))
        return Permitted(met | (allowed & stuck[:, None]), np.asarray((met != allowed).any(axis=1)) & ~stuck, stuck)

    def is_sound(self, width: int, actions: int) -> bool:
        """Whether stored steps can be run on rows of this width."""

        def sound(place: int, name: str, arguments: tuple[Any, ...]) -> bool:
            if name == CONSTANT:
                return len(arguments) in (1, actions) and all(isinstance(it, float | None) for it in arguments)
            count, limit = (1, width) if name == COLUMN else (len(signature(OPERATIONS[name]).parameters), place)
            return len(arguments) == count and all(type(it) is int and 0 <= it < limit for it in arguments)

        return bool(self.steps) and all(sound(place, *step) for place, step in enumerate(self.steps))
