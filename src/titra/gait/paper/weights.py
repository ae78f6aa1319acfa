"""Where training starts, and which weights the search may change."""

import numpy as np

from titra.gait.anatomy import INPUTS, OUTPUT, PATHWAY, SHAPES, SIGNS, STRIATUM, Weights, single_precision

# What the genetic search may change in each role.
ADJUSTABLE = {
    "healthy": ("cortex", "corticostriatal", "snc", *SIGNS, "readout", "readout_bias"),
    "patients": ("cortex", "snc"),
}

_PAIRS, _LOOP_GAIN = 12, 1.1


def untrained(seed: int) -> Weights:
    """A striatum of 12 oscillating pairs and 6 tonic units, before random pathways.

    Under a constant input, a random Elman layer either falls silent or turns chaotic, and then its gradients
    and its strides depend on rounding. Pairs that each turn at their own rate, with a gain above 1, do neither.
    """
    random = np.random.default_rng(seed)
    snc, state, tonic = np.zeros(SHAPES.snc), np.zeros(STRIATUM), np.ones(STRIATUM, bool)
    # Squared, so that most pairs are slow, as most of a walk's variation is.
    angles = np.pi * ((np.arange(_PAIRS) + random.uniform(0.3, 0.7, _PAIRS)) / _PAIRS) ** 2
    for pair, (angle, phase) in enumerate(zip(angles, random.uniform(0, 2 * np.pi, _PAIRS), strict=True)):
        units = PATHWAY * (pair % 2) + pair // 2 * 2 + np.arange(2)
        turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        snc[np.ix_(units, units)] = _LOOP_GAIN * np.array(turn)
        state[units], tonic[units] = 0.4 * np.array([np.cos(phase), np.sin(phase)]), False

    cortex = random.uniform(0.5, 1.5, INPUTS)
    corticostriatal = random.normal(0, np.where(tonic, 1, 0.2), SHAPES.corticostriatal)
    weights = Weights(
        cortex=cortex,
        corticostriatal=corticostriatal,
        snc=snc,
        striatum_bias=-cortex @ corticostriatal,
        initial_state=state,
        direct=random.exponential(0.25, SHAPES.direct),
        direct_bias=random.normal(0, 0.3, PATHWAY),
        indirect=random.exponential(0.25, SHAPES.indirect),
        indirect_bias=random.normal(0, 0.3, PATHWAY),
        direct_output=-random.exponential(0.15, SHAPES.direct_output),
        indirect_output=random.exponential(0.15, SHAPES.indirect_output),
        output_bias=random.normal(0, 0.2, OUTPUT),
        # Large, so that the output units work far from saturation and can reach other people's strides.
        readout=random.normal(0, 3, OUTPUT),
        readout_bias=np.zeros(1),
    )
    return single_precision(weights)
