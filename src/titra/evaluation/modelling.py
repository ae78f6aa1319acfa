"""Fitting the models of an evaluation: the clinicians, the prognosis and the neighbours."""

from dataclasses import replace

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot
from titra.data.encoding import Encoder
from titra.data.trajectories import Trajectories
from titra.evaluation.fitted import Choices, Model, Solution
from titra.evaluation.ground import Ground
from titra.evaluation.intervals import Bootstrap
from titra.forest.trees import Trees
from titra.learn.behaviour import Calibration
from titra.learn.bellman import Transitions
from titra.learn.held_out import FOLDS, held_out_means
from titra.learn.neighbours import Neighbours, Sample, examples
from titra.learn.policy import with_restrictions
from titra.progress import stage

# Of each kind: those that follow the logged actions, and those that follow the values.
_ROUGH_TREES, _TREES = 8, 24
# Rows times trees of a kind. Past it the nodes are so large that fewer trees do.
_MOST_LEAF_VISITS = 60_000_000
# Small nodes leave more noise than bias, and noise is what an interval can show.
_NODE_SIZE = 20


def _sample_of(data: Trajectories, allowed: Flags, phase: Integers | None) -> Sample:
    """Every state column counts here, also those that the policy ignores: any of them may confound."""
    x = Encoder.fit(data).encode_all(data)
    x = with_restrictions(x, allowed, np.flatnonzero(~allowed.all(axis=0)).tolist())
    if phase is not None and phase.any():
        x = np.column_stack([x, phase.astype(np.float32)])
    return Sample.of(x, data.action, allowed.shape[1])


def _treatment_scores(sample: Sample, folds: Integers) -> Floats:
    """The main directions in which a linear model sees the actions' probabilities change."""
    scores = sample.linear_scores(one_hot(sample.action, sample.actions), folds)
    scores -= scores.mean(axis=0)
    return scores @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, : min(sample.actions - 1, 3)]


class Modeller:
    """`allowed` may cover more actions than were logged. `phase` counts the rows since a held decision.

    In a study each `part` of the patients has a policy learned from the other parts. Then a row's value draws on
    the outcomes of its own part alone, while the models of the clinicians and of prognosis still use everyone.
    """

    def __init__(
        self,
        data: Trajectories,
        allowed: Flags,
        discount: float,
        seed: int,
        phase: Integers | None = None,
        part: Integers | None = None,
    ) -> None:
        self._data, self._part = data, part
        self._rng = rng = np.random.default_rng(seed)
        sample, self._folds = _sample_of(data, allowed, phase), data.folds(FOLDS, rng)
        with stage("Modelling usual care in the evaluation patients"):
            self._sample = sample = sample.with_features(_treatment_scores(sample, self._folds))
            calibration = Calibration.fit(sample, allowed, self._folds, rng)
            behaviour, clone = calibration.held_out(allowed), calibration.held_out(allowed, finer=True)
            del calibration
        with stage("Estimating prognosis in the evaluation patients"):
            self._process = Transitions.of(data, sample, discount, rng, 0 if part is None else part)
            self.rough = self._around(self._process.usual_care_values(self._folds, rng), _ROUGH_TREES)
        self.ground = Ground(self._as_logged(), allowed, behaviour, clone, Bootstrap(data.patients, rng))

    def model_for(self, policy: Floats) -> Model:
        """Trees that follow the logged actions and the value of `policy`, and never a row's own noise.

        A first solve gives rough values. Their regression on other patients is the baseline, and the trees' target.
        """
        solution = Solution(self.rough, Choices.of(self.rough.near.sample, policy), tolerance=1e-3)
        if not solution.settled:
            return self.rough
        targets = self._process.targets(solution.values)
        del solution
        trees = int(np.clip(_MOST_LEAF_VISITS // len(targets), _ROUGH_TREES, _TREES))
        return self._around(held_out_means(self._sample, targets, self._folds, self._rng), trees)

    def _around(self, baseline: Floats, trees: int) -> Model:
        sample, rows, parts = self._sample, len(self._data), 1 if self._part is None else int(self._part.max()) + 1
        # In a small table of repeated states, every state can still have a leaf of its own.
        repeated = 3 * len(sample.states) <= rows
        size = sample.smallest_node(min(_NODE_SIZE, max(2, rows // parts // 50)) if repeated else _NODE_SIZE) * parts
        by_action = sample.grow(None, trees, size, self._rng).trees
        by_value = sample.merged.grow(baseline[sample.state], trees, size, self._rng).trees
        near = Neighbours.of(sample, Trees.join([by_action, by_value]))
        # Once the leaves are known, a model has no use for the features, and should not keep them in memory.
        near = replace(near, sample=replace(sample, states=np.empty((len(sample.states), 0))))
        if self._part is not None:
            near = near.apart(self._part)
        process = replace(self._process, sample=near.sample)
        return Model(self._data, process, baseline[sample.state[examples(near.sample.state)]], near)

    def _as_logged(self) -> Solution:
        sample = self.rough.near.sample
        cell, _, action = sample.cells
        return Solution(self.rough, Choices(cell, examples(cell), one_hot(action, sample.actions).astype(float)))
