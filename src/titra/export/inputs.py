"""The exported model's inputs, and their encoding as the matrix that a rule sees."""

import warnings
from itertools import product

import numpy as np
from onnx import helper

from titra.data.encoding import StateColumn
from titra.data.names import FLAG_WORDS, value_key
from titra.data.numerals import MISSING
from titra.data.rows import encode_cells
from titra.errors import DataWarning
from titra.export.graph import BOOL, DOUBLE, FLOAT, INT64, STRING, TREES, Graph, Tensor
from titra.learn.policies.policy import Policy


def _spellings(levels: tuple[str, ...]) -> list[str]:
    """ONNX cannot parse text, so the usual ways to write a level or a missing value are listed."""
    numbers = [key for key in map(value_key, levels) if isinstance(key, float)]
    words = [*MISSING, *(word for word, flag in FLAG_WORDS.items() if flag in numbers)]
    cased = ("".join(it) for word in words for it in product(*zip(word, word.upper(), strict=True)))
    written = (text for number in numbers for text in (str(number), str(number).removesuffix(".0")))
    recased = (change(level) for level in levels for change in (str.lower, str.upper, str.title, str.capitalize))
    return list(dict.fromkeys([*levels, *recased, "", *cased, *written]))


def _column(graph: Graph, column: StateColumn) -> Tensor:
    if not column.levels:
        return graph.input(column.name, DOUBLE).cast(FLOAT)
    spellings = _spellings(column.levels)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        encoded = encode_cells(column, [*spellings, "unseen" + "?" * max(map(len, spellings))])
    place = graph.input(column.name, STRING).op(
        "LabelEncoder",
        domain=TREES,
        keys_strings=spellings,
        values_int64s=list(range(len(spellings))),
        default_int64=len(spellings),
    )
    return graph.op("GatherND", encoded, place)


def _allowed(graph: Graph, actions: int, required: bool) -> Tensor:
    given = Tensor(graph, graph.free_name("allowed"))
    kind = helper.make_tensor_type_proto(BOOL, ["rows", actions])
    graph.inputs.append(helper.make_value_info(given.name, kind if required else helper.make_optional_type_proto(kind)))
    if required:
        return given

    def branch(operator: str, source: object) -> object:
        start, flags = len(graph.nodes), graph.op(operator, source)
        return graph.nested(start, [], helper.make_tensor_value_info(flags.name, BOOL, [None, actions]))

    present, absent = branch("OptionalGetElement", given), branch("Identity", np.ones((1, actions), bool))
    return given.op("OptionalHasElement").op("If", then_branch=present, else_branch=absent)


def states(graph: Graph, policy: Policy) -> tuple[Tensor, Tensor, Tensor | None]:
    """The features, rounded to single precision as titra's are, the allowed actions, and the previous one's place."""
    encoded = [(column, _column(graph, column)) for column in policy.encoder.columns]
    parts = [part for column, part in encoded if column.width]
    if policy.encoder.step:
        parts.append(graph.input(graph.free_name("step"), INT64).cast(FLOAT))
    # A model cannot warn as `recommend` does, so a policy that knows of impossible actions needs to be told them.
    allowed = _allowed(graph, len(policy.actions), required=bool(policy.restricted))
    if not parts:
        rows = encoded[0][1] if encoded else allowed.columns([0])
        parts = [rows.op("Shape").op("ConstantOfShape")]
    x = graph.hstack(parts)
    allowed = allowed.op("Expand", x.columns([0]).op("Shape"))
    if policy.restricted:
        x = graph.hstack([x, allowed.columns(policy.restricted).cast(FLOAT)])
    previous = graph.input(graph.free_name("previous"), INT64) if policy.needs_previous else None
    if previous:
        x = graph.hstack([x, previous.op("Equal", np.arange(len(policy.actions))).cast(FLOAT)])
    if policy.memory:
        history = Tensor(graph, graph.free_name("history"))
        graph.inputs.append(helper.make_tensor_value_info(history.name, DOUBLE, ["rows", policy.memory.width]))
        x = graph.hstack([x, history.cast(FLOAT)])
    return x.cast(DOUBLE), allowed, previous
