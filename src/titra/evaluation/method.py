"""How an estimate is to be made: what the user vouches for, and which models to fit."""

from dataclasses import dataclass, field

from titra.errors import SettingError, require_whole
from titra.evaluation.nuisance.users import Models

ADJUSTED = "History-adjusted doubly robust"
FITTED = "Fitted Q evaluation"
DOUBLY_ROBUST = "Weighted doubly robust"
PER_DECISION = "Weighted per-decision importance sampling"


@dataclass(frozen=True)
class Method:
    assume: str | None = None
    models: Models = field(default_factory=Models)
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("seed", self.seed, 0)
        if self.assume not in (None, "markov"):
            raise SettingError(f"There is no assumption {self.assume!r}. Give markov, or leave it out.")
        if not isinstance(self.models, Models):
            raise SettingError(f"models must be a titra.Models, such as Models(outcome=...), not {self.models!r}.")

    @property
    def leader(self) -> str:
        return FITTED if self.assume else ADJUSTED
