"""Whether a policy's effect turns round in the patients who had come nearest to following it, as at a toxic dose.

Modelled weights measure each departure from usual care in ordinary patients, and add those effects up. Under the
policy, every later decision is made in a patient who has followed it so far. Few such records exist, so they cannot
give an estimate, but they can contradict one.
"""

import numpy as np

from titra.arrays import Floats
from titra.data.trajectories import Trajectories
from titra.evaluation.estimators import Ratios, episode_mean, unseen_variance
from titra.evaluation.nuisance.hidden import sums_before

NEAREST, LEAST_Z = (50, 150, 450, 1_350), 2.5
REVERSES = (
    "The effect turned round in the patients who had come nearest to following the policy, and too few followed it "
    "throughout to say what the whole course would do. Judge a shorter course, or one nearer to usual care."
)


def reverses(data: Trajectories, ratios: Ratios, advantage: Floats, surprises: Floats, side: float) -> bool:
    """Whether a decision's effect is clearly not on this `side` of zero, among any number of the NEAREST rows.

    That effect is the mean of (V_t - Q_t) + (p_t - 1) (D_t - B_t), in the symbols of `estimators`. Each row counts
    k_t = 1 / (1 + Var p_t), and its nearness is the sum of the earlier k (p - 1). For a policy without chance, that
    is the earlier rows that agreed with it, less the number expected.
    """
    counts = 1 / (1 + ratios.variance)
    nearness = sums_before(data, counts * (ratios.logged - 1))
    rows = np.flatnonzero((nearness > 1e-9) & (ratios.variance > 0))
    rows, terms = rows[np.argsort(-nearness[rows], kind="stable")], advantage + (ratios.logged - 1) * surprises
    for nearest in (it for it in NEAREST if it <= len(rows)):
        weight = np.zeros(len(data))
        weight[rows[:nearest]] = counts[rows[:nearest]]
        effect = episode_mean(data, weight * terms).with_unseen(unseen_variance(data, surprises, weight, ratios))
        if side * effect.value < -LEAST_Z * effect.standard_error:
            return True
    return False
