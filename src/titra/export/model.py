"""One decision of a policy as an ONNX model: named columns in, probabilities and an action out."""

import json
from functools import partial

import numpy as np
from onnx import ModelProto, helper

from titra.arrays import Array
from titra.export.graph import DOUBLE, FLOAT, INT64, TREES, Graph, Tensor
from titra.export.inputs import states
from titra.learn.policies.policy import Policy
from titra.learn.policies.requirement import OPERATIONS, Requirement
from titra.learn.policies.scope import Scope
from titra.learn.rules.deferring import Deferring
from titra.learn.rules.shelf import Rule
from titra.version import __version__

# The oldest that have TreeEnsemble, which takes thresholds in double precision.
_OPSETS, _IR_VERSION = {"": 21, TREES: 5}, 10


def _decisions(rule: Rule, x: Tensor, allowed: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """The probabilities, and whether they are the policy's own."""
    if isinstance(rule, Deferring):
        return rule.exported_decisions(x, allowed, known)
    return rule.exported(x, allowed), known


def _outside(policy: Policy, scope: Scope, x: Tensor) -> Tensor:
    """1 on the rows that `Scope.outside` flags."""
    (low, high, groups), own = scope.bounds, x.columns(range(policy.encoder.width))
    beyond = own.op("Less", low).op("Or", own > high).cast(DOUBLE).max()
    if not groups.size:
        return beyond
    zeros = own.op("Equal", 0.0).cast(DOUBLE).op("MatMul", groups.astype(float))
    return beyond + zeros.op("Equal", groups.sum(axis=0).astype(float)).cast(DOUBLE).max()


def _permitted(requirement: Requirement, x: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `Requirement.within`, but the last flags the rows that are not stuck."""
    graph, single = x.graph, x.cast(FLOAT)

    def operation(name: str, *inputs: Tensor) -> Tensor:
        if name == "Where":
            return graph.op("Greater", inputs[0], np.float32(0)).where(*inputs[1:])
        return graph.op(name, *inputs).cast(FLOAT)

    value = requirement.run(lambda it: single.columns([it]), {it: partial(operation, it) for it in OPERATIONS})
    met, possible = (graph.op("Greater", value, np.float32(0)) & allowed).cast(DOUBLE), allowed.cast(DOUBLE)
    free = met.max() > 0.0
    return free.where(met, possible) > 0.0, possible.sum() > met.sum(), free


def _labels(policy: Policy) -> Array:
    """The actions. If the policy can defer, a value follows that is no action: empty text, or a negative number."""
    labels = np.array(policy.actions)
    defers = bool(policy.scope or policy.needs_previous or isinstance(policy.rule, Deferring))
    if labels.dtype.kind not in "bif":
        return np.array([str(label) for label in policy.actions] + [""] * defers, object)
    return np.append(labels, min(labels.min() - 1, -1)) if defers else labels


def _refusing(wrong: Tensor, message: str) -> Tensor:
    """Zeros. ONNX has no assertion, but a runtime names the node at which an index is out of range."""
    return wrong.graph.op("Gather", [0], wrong.cast(INT64), name=message)


def to_model(policy: Policy) -> ModelProto:
    graph = Graph(set(policy.columns))
    outputs = [graph.free_name(name) for name in ("probabilities", "action")]
    (x, allowed, previous), actions, labels = states(graph, policy), len(policy.actions), _labels(policy)
    known = previous.op("Less", actions) if previous else graph.tensor(np.True_)
    if policy.scope:
        known = known & _outside(policy, policy.scope, x).op("Less", 1.0)
    if policy.requirement:
        permitted, bound, free = _permitted(policy.requirement, x, allowed)
        probabilities, departs = _decisions(policy.rule, x, permitted, known & free)
        departs = departs.op("Or", bound & known & free)
    else:
        probabilities, departs = _decisions(policy.rule, x, allowed, known)
    probabilities = probabilities.op("Identity", output=outputs[0])
    chosen = (
        departs.where(probabilities.argmax(), actions)
        + _refusing(allowed.cast(DOUBLE).max().op("Less", 1.0), "A row allows no action. Allow at least one.")
        + _refusing(x.op("IsInf").cast(DOUBLE).max(), "A value is not a finite number. Correct it, or give NaN.")
    )
    graph.op("GatherND", labels, chosen, output=outputs[1])
    declared = [
        helper.make_tensor_value_info(outputs[0], DOUBLE, ["rows", actions]),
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
    if policy.regimen:
        about["treatments"] = list(map(policy.treatments, policy.actions))
    if len(labels) > actions:
        about["defer"] = labels.tolist()[-1]
    helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    return model
