"""The shared network, with each subject's pace, dopamine and noise. Its file is format 2."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from titra.arrays import Array, Floats
from titra.data.names import listing
from titra.errors import DataWarning, SettingError
from titra.gait.anatomy import STRIATUM
from titra.gait.features import NAMES, all_features, variation
from titra.gait.model import Model, random_for
from titra.gait.pooled.halves import FEWEST_IN_HALF
from titra.gait.pooled.likelihood import PARAMETERS, Population, Posterior, posterior
from titra.gait.pooled.network import LEAST_DOPAMINE, Network
from titra.gait.storage import checked, walk_length
from titra.gait.treatments import USUAL_DOSE, Treatment
from titra.gait.walks.cohort import Cohort
from titra.gait.walks.groups import ROLES
from titra.gait.walks.walk import MOST_STRIDES, Walk

DRAWS, MEASURES = 400, (*NAMES, "cv")

# Of a normal distribution, 90% lies within this many SD.
_REACH = 1.6449
_FACTORS, _MINUTES = np.arange(4, 21, 2) / 10, np.arange(0, 361, 5.0)
# What levodopa can restore where the groups hardly differ, or there is only one.
_LEAST_LOSS = 0.1
_UNLIKE_SDS = 3.5


class Walker(NamedTuple):
    """A subject's parameters, from a walk of `strides` strides. A walker who was added later may have no role."""

    group: str | None
    role: str | None
    strides: int
    posterior: Posterior

    @property
    def estimates(self) -> Floats:
        """Pace, dopamine and noise."""
        return np.exp(self.posterior.centre)

    def parameters(self) -> dict[str, float]:
        """The estimates with their 90% intervals."""
        reach = _REACH * np.sqrt(np.diag(self.posterior.covariance))
        return {
            name + ending: float(estimate * np.exp(side * width))
            for name, estimate, width in zip(PARAMETERS, self.estimates, reach, strict=True)
            for ending, side in {"": 0, "_low": -1, "_high": 1}.items()
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledModel(Model):
    """`roles` lists each role's groups, in the order of the population's rows."""

    subjects: Mapping[str, Walker]
    network: Network
    population: Population
    roles: Mapping[str, Sequence[str]]
    format = 2

    @property
    def loss(self) -> float:
        """The dopamine that the typical patient has lost, which is the most that levodopa adds."""
        return max(1 - float(np.exp(self.population.dopamine[-1, 0])), _LEAST_LOSS)

    def walker(self, strides: Floats, group: str | None) -> Walker:
        """Of strides without outliers. The group only chooses the population that they are pooled with."""
        named = (role for groups in (self.roles, ROLES) for role in self.roles if group in groups[role])
        role = next(named, None)
        row = None if role is None else list(self.roles).index(role)
        return Walker(group, role, len(strides), posterior(self.network, self.population, strides, row))

    def fit(self, cohort: Cohort) -> Self:
        if not isinstance(cohort, Cohort):
            raise SettingError(f"fit takes what titra.gait.read returns, not {type(cohort).__name__}.")
        if known := [walk.subject for walk in cohort.walks if walk.subject in self.subjects]:
            message = f"The model already has {listing(known)}. The new one holds the new fit: to keep both, rename."
            warnings.warn(message, DataWarning, stacklevel=2)
        added = {walk.subject: self.walker(walk.strides, walk.group) for walk in cohort.walks}
        if unlike := [walk.subject for walk in cohort.walks if self._is_unlike(walk, added[walk.subject])]:
            message = f"The model has seen no walk like that of {listing(unlike)}. Check it, or run a study with it."
            warnings.warn(message, DataWarning, stacklevel=2)
        return replace(self, subjects={**self.subjects, **added})

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"subject": subject, "group": walker.group, "strides": walker.strides} | walker.parameters()
            for subject, walker in self.subjects.items()
        )

    def forecast(self, subject: str, strides: int | None = None, *, seed: int = 0) -> pd.DataFrame:
        length = self._length(subject, strides, FEWEST_IN_HALF, MOST_STRIDES)
        return summarised(self._walks(subject, length, Treatment(), random_for(subject, seed), True, DRAWS))

    def dopamine_response(self, subject: str) -> dict[str, Floats]:
        length = self._length(subject, None)
        walks = (self._walks(subject, length, Treatment(by), random_for(subject, 0), False, DRAWS) for by in _FACTORS)
        medians = np.transpose([summarised(rows)["median"] for rows in walks])
        return {"dopamine": _FACTORS.copy()} | dict(zip(MEASURES, medians, strict=True))

    def levodopa_response(self, subject: str, dose: float = USUAL_DOSE) -> pd.DataFrame:
        self._length(subject, None)
        walker = self.subjects[subject]
        levels = Treatment(levodopa=dose, minutes=0).level(walker.estimates[1], self.loss, _MINUTES)
        return pd.DataFrame({"minutes": _MINUTES, "dopamine": levels, "cv": self.expected_cv(walker, levels)})

    def expected_cv(self, walker: Walker, dopamine: Floats | None = None, stimulation: float = 0) -> Floats:
        """In a walk of the fitted length, at each level of `dopamine`, or at the walker's own."""
        _, own, noise = walker.estimates
        within, _ = self.network.variances(own if dopamine is None else dopamine, noise, walker.strides, stimulation)
        return np.sqrt(np.expm1(within))

    def _is_unlike(self, walk: Walk, walker: Walker) -> bool:
        _, dopamine, noise = walker.posterior.centre
        means, spreads = self.population.dopamine.T
        distance = np.hypot((dopamine - means) / spreads, noise / self.population.noise).min()
        return bool(distance > _UNLIKE_SDS or not 0.5 < self.expected_cv(walker) / walk.cv < 2)

    def _walk(
        self, subject: str, length: int, treatment: Treatment, random: np.random.Generator, uncertainty: bool
    ) -> Floats:
        if treatment.level(self.subjects[subject].estimates[1], self.loss) < LEAST_DOPAMINE:
            message = f"The model does not hold below a dopamine of {LEAST_DOPAMINE:g}, so {subject} walks at that."
            warnings.warn(message, DataWarning, stacklevel=3)
        return self._walks(subject, length, treatment, random, uncertainty, 1)[0]

    def _walks(
        self, subject: str, length: int, treatment: Treatment, random: np.random.Generator, uncertain: bool, count: int
    ) -> Floats:
        from titra.gait.pooled.simulation import simulate

        role, (centre, covariance) = self.subjects[subject].role, self.subjects[subject].posterior
        drifts = self.population.drift
        drift = drifts.max(axis=0) if role is None else drifts[list(self.roles).index(role)]
        spread = np.linalg.cholesky(covariance + np.diag([0, *drift]) ** 2)
        pace, fitted, noise = np.exp(centre[:, None] + uncertain * spread @ random.standard_normal((3, count)))

        def dopamine(strides: Floats) -> Floats:
            elapsed = strides * pace / 60 if treatment.levodopa else np.zeros((1, 1))
            return np.maximum(treatment.level(fitted, self.loss, elapsed), LEAST_DOPAMINE)

        return simulate(self.network, pace, dopamine, noise, treatment.stimulation, length, random)

    def _contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        posteriors = Posterior(*zip(*(walker.posterior for walker in self.subjects.values()), strict=True))  # type: ignore[arg-type]
        parts = {"network": self.network, "population": self.population, "subjects": posteriors}
        arrays = {
            f"{owner}.{name}": np.array(array, np.float64, ndmin=1)
            for owner, part in parts.items()
            for name, array in part._asdict().items()  # type: ignore[attr-defined]
        }
        return {"roles": [{"role": role, "groups": list(groups)} for role, groups in self.roles.items()]}, arrays

    @classmethod
    def assemble(cls, about: dict[str, Any], arrays: dict[str, Array]) -> Self:
        def parts(owner: str, **shapes: tuple[int, ...]) -> list[Array]:
            return [checked(arrays, f"{owner}.{name}", shape, np.float64) for name, shape in shapes.items()]

        roles = {entry["role"]: [str(group) for group in entry["groups"]] for entry in about["roles"]}
        network = Network(*parts("network", **dict.fromkeys(Network._fields, (STRIATUM,))))
        pace, dopamine, noise, drift = parts(
            "population", pace=(2,), dopamine=(len(roles), 2), noise=(1,), drift=(len(roles), 2)
        )
        count = len(about["subjects"])
        centres, covariances = parts("subjects", centre=(count, 3), covariance=(count, 3, 3))
        # This raises a ValueError unless they are covariances.
        np.linalg.cholesky(covariances)
        positive = np.concatenate([network.drive, 1 - np.abs(network.feedback), pace[1:], dopamine[:, 1], noise])
        too_large = any(np.abs(array).max() > 100 for array in arrays.values())
        used = {entry["role"] for entry in about["subjects"]} - {None}
        if positive.min() <= 0 or too_large or not used <= roles.keys() <= ROLES.keys():
            raise ValueError("no fit gives these values")
        subjects = {
            str(entry["id"]): Walker(entry["group"], entry["role"], walk_length(entry["strides"]), Posterior(*fitted))
            for entry, *fitted in zip(about["subjects"], centres, covariances, strict=True)
        }
        population = Population(pace, dopamine, noise[0], drift)
        return cls(
            subjects=subjects, settings=dict(about["settings"]), network=network, population=population, roles=roles
        )


def measured(walks: Floats) -> Floats:
    """`MEASURES` along the last axis."""
    return np.concatenate([all_features(walks), variation(walks)[..., None]], axis=-1)


def summarised(walks: Floats) -> pd.DataFrame:
    """The median of each measure over simulated walks, which has the least absolute error, and its 90% interval."""
    quantiles = np.quantile(measured(walks), [0.5, 0.05, 0.95], axis=0).T
    return pd.DataFrame(quantiles, pd.Index(MEASURES, name="feature"), ["median", "low", "high"])
