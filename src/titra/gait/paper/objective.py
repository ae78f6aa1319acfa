"""What a search may change in a base network, and how far the result is from one subject's walk."""

from dataclasses import dataclass

import numpy as np

from titra.arrays import Floats
from titra.gait.anatomy import Weights
from titra.gait.features import searched_features
from titra.gait.paper.network import simulate_population

# Kept back from the tolerance, so that rounding to single precision cannot carry a weight past its bound.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Objective:
    """A candidate has a gene from -1 to 1 for each weight of `parts`. All zeros is the base."""

    base: Weights
    parts: tuple[str, ...]
    tolerance: float
    length: int
    target: Floats
    scale: Floats

    @property
    def genes(self) -> int:
        return sum(getattr(self.base, name).size for name in self.parts)

    def weights(self, genes: Floats) -> Weights:
        """Of one candidate, or of a row for each."""
        factors = 1 + np.float32(max(self.tolerance - _ROUNDING, 0)) * genes
        changed, start = {}, 0
        for name in self.parts:
            part = getattr(self.base, name)
            changed[name] = part * factors[..., start : start + part.size].reshape(*genes.shape[:-1], *part.shape)
            start += part.size
        return self.base._replace(**changed)

    def errors(self, genes: Floats) -> Floats:
        """For each candidate and feature, the distance from the subject's, in units of `scale`."""
        strides = simulate_population(self.weights(genes), self.length)
        return np.abs(searched_features(strides) - self.target) / self.scale

    def sample(self, count: int, random: np.random.Generator, *, with_base: bool) -> Floats:
        """Candidates drawn uniformly within the bounds."""
        genes = 2 * random.random((count, self.genes), np.float32) - 1
        if with_base:
            genes[0] = 0
        return genes
