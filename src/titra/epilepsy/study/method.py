"""How a study learns: by default, or by the published method."""

from dataclasses import dataclass, field
from typing import Literal

from titra.data.trajectories import require_discount
from titra.epilepsy.signals.features import Framing
from titra.epilepsy.signals.rewards import Rewards
from titra.epilepsy.study.learners import Forecast, PaperQ
from titra.errors import SettingError, require_whole
from titra.learn.policies.parts import MAX_HOLD

_HOLD_SECONDS = 13.0
_HORIZON_SECONDS = 163.0


@dataclass(frozen=True, kw_only=True)
class Method:
    """How a study learns.

    Attributes
    ----------
    protocol : {"default", "paper"}
    rewards : Rewards
    discount : float, optional
        For each frame. By default 0.99, which only scales the returns, or 0.95 for the paper.
    hold : int, optional
        The frames that a decision is kept for. By default 13 s of them.
    trees : int
        In a policy's forest.
    iterations : int
        Of the paper's fitted Q iteration.
    """

    protocol: Literal["default", "paper"] = "default"
    rewards: Rewards = field(default_factory=Rewards)
    discount: float | None = None
    hold: int | None = None
    trees: int = 50
    iterations: int = 30

    def __post_init__(self) -> None:
        if self.protocol not in ("default", "paper"):
            raise SettingError(f"The protocol is default or paper, not {self.protocol!r}.")
        require_whole("trees", self.trees, 1, 10_000)
        require_whole("iterations", self.iterations, 1, 10_000)
        require_whole("hold", 1 if self.hold is None else self.hold, 1, MAX_HOLD)
        require_discount(self.discount)
        if self.discount == 1:
            raise SettingError("A recording has no final outcome, so the discount must be below 1.")
        if self.paper and self.hold not in (None, 1):
            raise SettingError("The paper decides at every frame. Leave out --hold, or use the default protocol.")

    @property
    def paper(self) -> bool:
        return self.protocol == "paper"

    def discount_at(self, framing: Framing) -> float:
        usual = 0.95 if self.paper else round(max(0.5, 1 - framing.step / _HORIZON_SECONDS), 5)
        return usual if self.discount is None else self.discount

    def learner(self, framing: Framing, best: float, seed: int) -> Forecast | PaperQ:
        discount = self.discount_at(framing)
        if self.paper:
            return PaperQ(trees=self.trees, discount=discount, seed=seed, history="none", iterations=self.iterations)
        return Forecast(
            trees=self.trees,
            discount=discount,
            seed=seed,
            history="none",
            best=best,
            pulse=self.rewards.pulse * framing.step,
            hold=self.hold or min(max(1, round(_HOLD_SECONDS / framing.step)), MAX_HOLD),
            adapts=True,
        )
