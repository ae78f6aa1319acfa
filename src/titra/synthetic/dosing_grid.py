"""The dosing ward solved on a grid, which is far more precise than simulating it at the same cost."""

import numpy as np
from scipy.special import ndtr

from titra.synthetic.dosing import ADMITTED, DEATH, DISCHARGE, NOISE, Dosing
from titra.synthetic.episodes import Agent
from titra.synthetic.exact import best_policy, moves_of, state_values

_CELLS = 40
_WIDTH = (DEATH - DISCHARGE) / _CELLS


class DosingGrid:
    """Only severity changes during a stay, so each of some evenly spread patients is a small finite process."""

    def __init__(self, ward: Dosing, patients: int, seed: int) -> None:
        rng, (least, most) = np.random.default_rng(seed), np.array(ADMITTED)
        # A randomly shifted lattice: unbiased, and more even than independent draws.
        lattice = (np.arange(patients)[:, None] * [1 / patients, (5**0.5 - 1) / 2, 2**0.5] + rng.random(3)) % 1
        traits = least[1:] + lattice * (most - least)[1:]
        edges = np.linspace(DISCHARGE, DEATH, _CELLS + 1)
        centres = edges[1:] - _WIDTH / 2
        kidney, age, _ = traits.T[:, :, None, None]
        expected = centres + ward.drift(centres, kidney, age, np.arange(len(ward.actions))[:, None])
        # Rounding to a cell adds variance of its own (Sheppard's correction).
        below = ndtr((edges - expected[..., None]) / (NOISE**2 - _WIDTH**2 / 12) ** 0.5)
        self._moves = moves_of(np.diff(below), below[..., 0])
        self._admitted = (least[0] < centres) & (centres < most[0])
        severity = centres + _WIDTH * rng.uniform(-0.5, 0.5, (patients, _CELLS))
        state = np.column_stack([severity.ravel(), traits.repeat(_CELLS, axis=0)])
        self._seen = ward.observe(state, rng).assign(episode=np.arange(len(state)), time=0)

    def value(self, agent: Agent) -> float:
        policy = agent.advise(self._seen).reshape(len(self._moves), _CELLS, -1)
        usual = Dosing.usual_care(self._seen).reshape(policy.shape)
        return float(state_values(self._moves, policy, agent.hold, usual)[:, self._admitted].mean())

    def optimum(self) -> float:
        """The best survival for one who sees the true kidney damage, and not only creatinine."""
        return float(state_values(self._moves, best_policy(self._moves))[:, self._admitted].mean())
