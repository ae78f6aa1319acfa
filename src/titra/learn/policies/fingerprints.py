"""Recognising the episodes that a policy was learned from, without keeping them or their identifiers.

Discrete data repeat whole episodes by chance, and exports reuse identifiers, so one match proves nothing. A
table counts as seen when its matches are beyond chance.
"""

from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.actions import action_hashes
from titra.data.copies import Grid, beyond_chance, chance_of_a_twin, met_again, telling
from titra.data.hashing import hash_rows
from titra.data.trajectories import Trajectories


class Hashes(NamedTuple):
    """Salted hashes of each episode, alone and together with its identifier."""

    contents: Integers
    identified: Integers

    @classmethod
    def of(cls, values: Integers, offsets: Integers, data: Trajectories, salt: str) -> "Hashes":
        """Episode e has the `values` from `offsets[e]` to `offsets[e + 1]`."""
        raw, key, contents, identified = values.astype("<u8").tobytes(), salt.encode(), [], []
        for start, stop, name in zip(offsets[:-1].tolist(), offsets[1:].tolist(), data.episode_ids, strict=True):
            digest = blake2b(raw[8 * start : 8 * stop], digest_size=8, key=key)
            contents.append(digest.digest())
            digest.update(b"\0" + name.encode())
            identified.append(digest.digest())
        return cls(np.frombuffer(b"".join(contents), "<u8"), np.frombuffer(b"".join(identified), "<u8"))

    def sorted(self) -> "Hashes":
        return Hashes(*map(np.sort, self))

    def copies(self, new: "Hashes") -> Integers:
        """For each new episode, how many of these sorted ones have its contents."""
        return np.searchsorted(self.contents, new.contents, "right") - np.searchsorted(self.contents, new.contents)

    def recognised(self, new: "Hashes") -> int:
        """A new episode that reuses an identifier meets its own contents there with the chance copies / episodes."""
        copies, same = self.copies(new), np.isin(new.identified, self.identified)
        # A design such as alternating allocation ties common contents to identifiers, so those must nearly all match.
        whole = same.sum() >= 0.95 * min(len(same), len(self.contents))
        among = whole | (copies <= max(1, len(self.contents) / 100))
        if beyond_chance(same[among].sum(), copies[among].sum() / len(self.contents)):
            return int(same.sum())
        return met_again(self.contents, new.contents)


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """The `exact` hashes are of each episode's states and actions. Rewards are left out, so rescoring changes nothing.

    The `coarse` ones are only of the cells of its first rows on a `grid`, so they outlast rounding and shortening.
    """

    salt: str
    exact: Hashes
    grid: Grid | None = None
    coarse: Hashes | None = None

    @classmethod
    def of(cls, data: Trajectories, x: Floats) -> "Fingerprints":
        salt, grid = blake2b(data.digest.encode(), digest_size=16).hexdigest(), Grid.of(data)
        return cls(salt, _exact(data, x, salt).sorted(), grid, _coarse(data, grid, salt).sorted())

    def recognised(self, data: Trajectories, x: Floats) -> int:
        """How many of these episodes were learned from, or 0 if chance explains the matches."""
        new = _exact(data, x, self.salt)
        found = self.exact.recognised(new)
        if not found and (matched := self.exact.copies(new) > 0).any():
            tables = max(len(self.exact.contents) / data.episodes, 1)
            found = int(telling(matched, tables * chance_of_a_twin(data, new.contents)).sum())
        if not found and self.grid and self.coarse:
            return self.coarse.recognised(_coarse(data, self.grid, self.salt))
        return found


def _exact(data: Trajectories, x: Floats, salt: str) -> Hashes:
    return Hashes.of(hash_rows(x) ^ action_hashes(data.actions)[data.action], data.offsets, data, salt)


def _coarse(data: Trajectories, grid: Grid, salt: str) -> Hashes:
    return Hashes.of(grid.sketches(data), np.arange(data.episodes + 1), data, salt)
