"""The simulated slice as a Gymnasium environment. Importing this module registers `titra/Slice-v0`."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from titra.arrays import Floats
from titra.epilepsy.signals.features import NAMES, FeatureStream, Framing
from titra.epilepsy.signals.rewards import Rewards
from titra.epilepsy.simulation.experiment import RATES
from titra.epilepsy.simulation.slices import Slice, Tissue
from titra.errors import SettingError


class SliceEnv(gymnasium.Env[Floats, Any]):
    """An action picks one of `rates` for a frame's step. The observation is the 114 features.

    Each reset makes a new slice. A seizure is known for one only after 2 s, and is charged in full from then.
    """

    def __init__(
        self,
        tissue: Tissue | None = None,
        framing: Framing | None = None,
        rewards: Rewards | None = None,
        rates: Sequence[float] = RATES,
        render_mode: str | None = None,
    ) -> None:
        if render_mode is not None:
            raise SettingError(f"The slice has no pictures, so render_mode must be None, not {render_mode!r}.")
        self.tissue, self.framing = tissue or Tissue(), framing or Framing()
        self.rewards, self.rates = (rewards or Rewards()).at(self.framing), tuple(rates)
        self.action_space = gymnasium.spaces.Discrete(len(self.rates))
        self.observation_space = gymnasium.spaces.Box(-50, 50, (len(NAMES),), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.slice = Slice(self.tissue, int(self.np_random.integers(1 << 62)))
        self._stream = FeatureStream(self.tissue.sampling_rate, self.framing)
        return self._observe(int(self._stream.lengths[0]), 0.0), {"seizing": self.slice.seizing}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise SettingError(
                f"An action is a place in {self.rates}, from 0 to {len(self.rates) - 1}, not {action!r}."
            )
        before = np.diff(self.slice.seizures).sum(), self.slice.pulses
        observation = self._observe(self._stream.step, self.rates[action])
        seconds, pulses = np.diff(self.slice.seizures).sum() - before[0], self.slice.pulses - before[1]
        reward = float(self.rewards.of(seconds * self.tissue.sampling_rate / self._stream.step, pulses))
        return observation, reward, False, False, {"seizing": self.slice.seizing, "pulses": pulses}

    def _observe(self, samples: int, hertz: float) -> Floats:
        return self._stream.push(self.slice.advance(samples, hertz)).features[0]


gymnasium.register("titra/Slice-v0", f"{__name__}:SliceEnv", max_episode_steps=2_200)
