"""The published method, and the default that works in closed loop."""

from dataclasses import dataclass, field
from typing import Literal

from titra.data.trajectories import require_discount
from titra.epilepsy.features import NAMES
from titra.epilepsy.learning import HeldQ
from titra.epilepsy.rewards import Rewards
from titra.errors import SettingError, require_whole
from titra.learn.forests.fitted_q import FittedQ
from titra.learn.policies.parts import MAX_HOLD

_HOLD_SECONDS = 13.0
_HORIZON_SECONDS = 163.0


@dataclass(frozen=True, kw_only=True)
class Method:
    """How a study learns. `discount` and `hold` count in frames, and follow the protocol when left as None."""

    protocol: Literal["default", "paper"] = "default"
    rewards: Rewards = field(default_factory=Rewards)
    discount: float | None = None
    hold: int | None = None
    ease: bool = True
    trees: int = 50

    def __post_init__(self) -> None:
        if self.protocol not in ("default", "paper"):
            raise SettingError(f"The protocol is default or paper, not {self.protocol!r}.")
        require_whole("trees", self.trees, 1, 10_000)
        require_whole("hold", 1 if self.hold is None else self.hold, 1, MAX_HOLD)
        require_discount(self.discount)
        if self.discount == 1:
            raise SettingError("A recording has no final outcome, so the discount must be below 1.")
        if self.paper and self.hold not in (None, 1):
            raise SettingError("The paper decides at every frame. Leave out --hold, or use the default protocol.")

    @property
    def paper(self) -> bool:
        return self.protocol == "paper"

    def learner(self, step: float, seed: int) -> FittedQ | HeldQ:
        usual = 0.95 if self.paper else round(max(0.5, 1 - step / _HORIZON_SECONDS), 5)
        discount = usual if self.discount is None else self.discount
        if self.paper:
            return FittedQ(
                trees=self.trees,
                discount=discount,
                seed=seed,
                caution=None,
                history="none",
                per_action=True,
                min_samples_split=5,
                max_features=40.5 / len(NAMES),
            )
        hold = self.hold or min(max(1, round(_HOLD_SECONDS / step)), MAX_HOLD)
        return HeldQ(trees=self.trees, discount=discount, seed=seed, history="none", step=step, hold=hold)
