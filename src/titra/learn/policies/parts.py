"""What a policy is made of: all that its file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from titra.arrays import Array
from titra.data.encoding import Encoder
from titra.data.names import Label
from titra.data.timing import Schedule
from titra.data.treatments import Regimen
from titra.learn.policies.fingerprints import Fingerprints
from titra.learn.policies.requirement import Requirement
from titra.learn.policies.scope import Scope
from titra.learn.rules.memory import Memory
from titra.learn.rules.shelf import Rule

MAX_HOLD = 1_000


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    method: str
    settings: Mapping[str, Any]
    actions: tuple[Label, ...]
    discount: float
    hold: int
    encoder: Encoder
    restricted: tuple[int, ...]
    rule: Rule
    seen: Fingerprints
    needs_previous: bool = False
    memory: Memory | None = None
    scope: Scope | None = None
    # The times of its stages.
    schedule: Schedule | None = None
    # With doses or several treatments, what each action is made of.
    regimen: Regimen | None = None
    requirement: Requirement | None = None
    # What a clinical package needs to apply the policy to raw signals. The core only stores it.
    use: Mapping[str, Any] = field(default_factory=dict)
    use_arrays: Mapping[str, Array] = field(default_factory=dict)
