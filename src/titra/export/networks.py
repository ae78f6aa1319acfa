"""Network rules in ONNX, in double precision. Each function follows its namesake in `titra.learn.network`."""

import numpy as np

from titra.export.graph import DOUBLE, FLOAT, Tensor
from titra.learn.network import _MOST_DEVIATIONS, Actor, Greedy, Layers, Scaler


def scaled(scaler: Scaler, x: Tensor) -> Tensor:
    most, missing = float(_MOST_DEVIATIONS), x.op("IsNaN")
    scores = missing.where(0.0, ((x - scaler.centre) / scaler.spread).op("Clip", -most, most))
    flags = [missing.columns(scaler.gappy).cast(DOUBLE)] if len(scaler.gappy) else []
    return x.graph.hstack([scores.cast(FLOAT).cast(DOUBLE), *flags])


def forward(layers: Layers, x: Tensor) -> Tensor:
    for depth, (weights, bias) in enumerate(layers):
        x = (x.op("Relu") if depth else x).op("Gemm", np.asarray(weights, float), np.asarray(bias, float), transB=1)
    return x


def actor(rule: Actor, x: Tensor, allowed: Tensor) -> Tensor:
    inputs = scaled(rule.scaler, x)
    logits = forward(rule.first, inputs)
    if rule.second:
        choices = range(len(rule.first[-1][1]))
        given = [forward(rule.second, inputs.op("Pad", [0, 0, 0, 1], float(choice))) for choice in choices]
        logits = x.graph.hstack([logits.columns([at]) + given[at].op("LogSoftmax") for at in choices])
    return allowed.where(logits.columns(rule.outputs), -np.inf).op("Softmax")


def greedy(rule: Greedy, x: Tensor, allowed: Tensor) -> Tensor:
    inputs = scaled(rule.scaler, x)
    if rule.imitation and rule.threshold > 0:
        logits = allowed.where(forward(rule.imitation, inputs), -np.inf)
        allowed = logits - logits.max() >= np.log(float(rule.threshold))
    return allowed.where(forward(rule.values, inputs), -np.inf).best(len(rule.values[-1][1]))
