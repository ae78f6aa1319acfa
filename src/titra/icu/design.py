"""How records become decisions: the protocol, the grid, the dose levels and the reward."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from titra.errors import SettingError, require_whole
from titra.recipes.recipe import discount_over
from titra.recipes.weaning import BONUSES, PAPER, Reward

_HORIZON_HOURS = 72


class _Unchosen(int):
    """A step that nobody asked for."""


_STEP = _Unchosen(10)


@dataclass(frozen=True, kw_only=True)
class Design:
    """The settings of an extraction.

    Parameters
    ----------
    protocol : {"default", "paper"}
        "paper" follows the published method, whose cohort and states use the future.
    step : int
        The minutes between decisions. If neither this nor the discount is given, a study chooses the step.
    lag : int
        The minutes that a record with no storetime is taken to have waited.
    doses : sequence of float
        The upper edges of propofol levels 1 and 2, in mcg/kg/min.
    weights : mapping
        Changes to the reward's weights, by name.
    items : path, optional
        A table of further item ids.
    discount : float, optional
        For each step. The default gives a horizon of 72 hours.
    """

    protocol: Literal["default", "paper"] = "default"
    step: int = _STEP
    lag: int = 30
    doses: Sequence[float] = (20, 40)
    weights: Mapping[str, float] = field(default_factory=dict)
    items: str | os.PathLike[str] | None = None
    discount: float | None = None

    def __post_init__(self) -> None:
        if self.protocol not in ("default", "paper"):
            raise SettingError(f"protocol must be 'default' or 'paper', not {self.protocol!r}.")
        require_whole("step", self.step, 1, 24 * 60)
        require_whole("lag", self.lag, 0, 24 * 60)
        if len(self.doses) != 2 or not 0 < self.doses[0] < self.doses[1] < math.inf:
            raise SettingError(f"doses must be two rates above 0 that rise, such as 20,40, not {list(self.doses)}.")
        if self.discount is not None and not 0 <= self.discount < 1:
            raise SettingError(f"discount must be at least 0 and below 1, not {self.discount}.")
        for name, weight in self.reward._asdict().items():
            if weight and name in BONUSES and not self.as_published:
                raise SettingError(f"A bonus such as {name} lets a longer stay pay. It needs --protocol paper.")

    @property
    def as_published(self) -> bool:
        return self.protocol == "paper"

    @property
    def step_is_open(self) -> bool:
        """Whether a study may choose the step. A discount is for a step, so giving one settles that too."""
        return isinstance(self.step, _Unchosen) and self.discount is None and not self.as_published

    @property
    def hours(self) -> float:
        return self.step / 60

    @property
    def step_discount(self) -> float:
        return discount_over(self.hours, _HORIZON_HOURS) if self.discount is None else float(self.discount)

    @property
    def reward(self) -> Reward:
        return (PAPER if self.as_published else Reward()).changed(self.weights)

    @property
    def death(self) -> float:
        return self.reward.death(self.hours, self.step_discount)

    def describe(self) -> dict[str, Any]:
        return {
            "protocol": self.protocol,
            "step": self.step,
            "lag": self.lag,
            "doses": list(self.doses),
            "weights": self.reward,
            "death": None if self.as_published else self.death,
            "items": self.items and Path(self.items).name,
        }
