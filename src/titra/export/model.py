"""One decision of a policy as an ONNX model: named columns in, probabilities and an action out."""

import json

import numpy as np
from onnx import ModelProto, helper

from titra.errors import PolicyFileError
from titra.export import forests, networks
from titra.export.graph import DOUBLE, INT64, TREES, Graph, Tensor
from titra.export.inputs import states
from titra.learn.behaviour import BehaviourModel
from titra.learn.improvement import ActionValues
from titra.learn.network import Actor, Greedy
from titra.learn.policy import Policy, Rule
from titra.version import __version__

# The oldest that have TreeEnsemble, which takes thresholds in double precision.
_OPSETS, _IR_VERSION = {"": 21, TREES: 5}, 10


def _probabilities(rule: Rule, x: Tensor, allowed: Tensor) -> Tensor:
    if isinstance(rule, BehaviourModel):
        return forests.usual_care(rule, x, allowed)
    if isinstance(rule, ActionValues) and not rule.regressors:
        return forests.action_values(rule, x, allowed)
    if isinstance(rule, Actor):
        return networks.actor(rule, x, allowed)
    if isinstance(rule, Greedy):
        return networks.greedy(rule, x, allowed)
    raise PolicyFileError("A policy on another library's regressor cannot be exported. Fit without `regressor`.")


def _refusing(wrong: Tensor, message: str) -> Tensor:
    """Zeros. ONNX has no assertion, but a runtime names the node at which an index is out of range."""
    return wrong.graph.op("Gather", [0], wrong.cast(INT64), name=message)


def to_model(policy: Policy) -> ModelProto:
    graph = Graph(set(policy.columns))
    outputs = [graph.free_name(name) for name in ("probabilities", "action")]
    x, allowed = states(graph, policy)
    probabilities = _probabilities(policy.rule, x, allowed).op("Identity", output=outputs[0])
    chosen = (
        probabilities.argmax()
        + _refusing(allowed.cast(DOUBLE).max().op("Less", 1.0), "A row allows no action. Allow at least one.")
        + _refusing(x.op("IsInf").cast(DOUBLE).max(), "A value is not a finite number. Correct it, or give NaN.")
    )
    labels = np.array(policy.actions)
    if labels.dtype.kind not in "bif":
        labels = np.array([str(label) for label in policy.actions], object)
    graph.op("GatherND", labels, chosen, output=outputs[1])
    declared = [
        helper.make_tensor_value_info(outputs[0], DOUBLE, ["rows", len(labels)]),
        helper.make_tensor_value_info(outputs[1], helper.np_dtype_to_tensor_dtype(labels.dtype), ["rows"]),
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", graph.inputs, declared, graph.constants),
        opset_imports=[helper.make_opsetid(*it) for it in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="titra",
        producer_version=__version__,
        doc_string="One decision of a treatment policy. Research software, not a medical device.",
    )
    about = {"method": policy.method, "actions": policy.actions, "hold": policy.hold, "discount": policy.discount}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    return model
