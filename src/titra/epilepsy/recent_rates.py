"""The simulated slice as a study's policy sees it."""

from collections import deque
from typing import Any

import gymnasium
import numpy as np

from titra.arrays import Floats
from titra.epilepsy.signals.features import NAMES
from titra.epilepsy.signals.logs import RECENT, RECENT_NAMES, recent_stimulation


class WithRecentRates(gymnasium.Wrapper[Floats, Any, Floats, Any]):
    """Adds the recent pacing rates to the features. `columns` and `rates` are what a rollout asks for."""

    def __init__(self, env: gymnasium.Env[Floats, Any]) -> None:
        super().__init__(env)
        self.columns, self.rates = [*NAMES, *RECENT_NAMES], env.get_wrapper_attr("rates")
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(self.columns),), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        features, info = self.env.reset(seed=seed, options=options)
        self._given: deque[float] = deque(maxlen=RECENT[-1])
        return self._state(features, 0.0), info

    def step(self, action: Any) -> tuple[Floats, Any, bool, bool, dict[str, Any]]:
        features, reward, terminated, truncated, info = self.env.step(action)
        return self._state(features, self.rates[action]), reward, terminated, truncated, info

    def _state(self, features: Floats, hertz: float) -> Floats:
        self._given.append(hertz)
        return np.append(features, recent_stimulation(np.array(self._given))[-1])
