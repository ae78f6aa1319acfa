"""A network for each subject, as the paper fits them. Its file is format 1."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from titra.arrays import Array, Floats
from titra.errors import SettingError
from titra.gait.anatomy import SHAPES, Weights
from titra.gait.model import Model
from titra.gait.paper.weights import ADJUSTABLE
from titra.gait.storage import checked, walk_length
from titra.gait.treatments import Treatment


class Base(NamedTuple):
    """The network that was trained on `subject`'s walk."""

    subject: str
    weights: Weights


class Fitted(NamedTuple):
    """A subject's network: the base of its `role`, adjusted to the features of a walk of `strides` strides."""

    group: str
    role: str
    strides: int
    weights: Weights


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PaperModel(Model):
    """`bases` are by role, "healthy" and "patients"."""

    subjects: Mapping[str, Fitted]
    bases: Mapping[str, Base]
    format = 1

    def _walk(
        self, subject: str, length: int, treatment: Treatment, random: np.random.Generator, uncertainty: bool
    ) -> Floats:
        from titra.gait.paper.network import simulate

        if not treatment.changes_nothing:
            raise self._refit("has no valid response to dopamine or to a treatment")
        walk = simulate(self.subjects[subject].weights, length)
        if not walk.min() > 0:
            raise SettingError(f"The network of {subject} gives strides of no duration. Refit it with another seed.")
        return walk

    def _contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays: dict[str, Array] = {}
        for role, base in self.bases.items():
            arrays |= {f"{role}.{name}": part for name, part in base.weights._asdict().items()}
        for index, fitted in enumerate(self.subjects.values()):
            arrays |= {f"subjects.{index}.{name}": getattr(fitted.weights, name) for name in ADJUSTABLE[fitted.role]}
        return {"bases": {role: base.subject for role, base in self.bases.items()}}, arrays

    @classmethod
    def assemble(cls, about: dict[str, Any], arrays: dict[str, Array]) -> Self:
        def parts(prefix: str, names: tuple[str, ...]) -> dict[str, Array]:
            return {name: checked(arrays, f"{prefix}.{name}", getattr(SHAPES, name), np.float32) for name in names}

        bases = {role: Base(str(who), Weights(**parts(role, Weights._fields))) for role, who in about["bases"].items()}
        subjects = {}
        for index, entry in enumerate(about["subjects"]):
            role = entry["role"]
            weights = bases[role].weights._replace(**parts(f"subjects.{index}", ADJUSTABLE[role]))
            subjects[str(entry["id"])] = Fitted(str(entry["group"]), role, walk_length(entry["strides"]), weights)
        return cls(bases=bases, subjects=subjects, settings=dict(about["settings"]))
