"""The layout and signs of the basal ganglia network, which both methods share. Matrices are indexed [from, to].

Every sigmoid is tanh, so that a unit's value is its activity above or below rest.
"""

from typing import Any, NamedTuple

import numpy as np

INPUTS, STRIATUM, PATHWAY, OUTPUT = 20, 30, 15, 15


class Weights(NamedTuple):
    """NumPy arrays, or JAX's inside a compiled function."""

    cortex: Any
    corticostriatal: Any
    snc: Any
    striatum_bias: Any
    initial_state: Any
    direct: Any
    direct_bias: Any
    indirect: Any
    indirect_bias: Any
    direct_output: Any
    indirect_output: Any
    output_bias: Any
    readout: Any
    readout_bias: Any


SHAPES = Weights(
    cortex=(INPUTS,),
    corticostriatal=(INPUTS, STRIATUM),
    snc=(STRIATUM, STRIATUM),
    striatum_bias=(STRIATUM,),
    initial_state=(STRIATUM,),
    direct=(PATHWAY, PATHWAY),
    direct_bias=(PATHWAY,),
    indirect=(PATHWAY, PATHWAY),
    indirect_bias=(PATHWAY,),
    direct_output=(PATHWAY, OUTPUT),
    indirect_output=(PATHWAY, OUTPUT),
    output_bias=(OUTPUT,),
    readout=(OUTPUT,),
    readout_bias=(1,),
)

# The striatum drives both pathways (the indirect one by disinhibiting the subthalamic nucleus). The direct
# pathway then inhibits the output nuclei, and the indirect one excites them.
SIGNS = {"direct": 1, "indirect": 1, "direct_output": -1, "indirect_output": 1}


def downstream(weights: Weights, striatum: Any) -> Any:
    """The read-out for each column of striatal activity: through both pathways, then the output nuclei."""
    tanh = striatum.__array_namespace__().tanh
    direct = tanh(weights.direct.T @ striatum[:PATHWAY] + weights.direct_bias[:, None])
    indirect = tanh(weights.indirect.T @ striatum[PATHWAY:STRIATUM] + weights.indirect_bias[:, None])
    converging = weights.direct_output.T @ direct + weights.indirect_output.T @ indirect
    return weights.readout @ tanh(converging + weights.output_bias[:, None]) + weights.readout_bias


def single_precision(weights: Weights) -> Weights:
    return Weights(*(np.ascontiguousarray(part, np.float32) for part in weights))
