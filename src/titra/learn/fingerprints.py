"""Recognising the episodes that a policy was learned from, without keeping them or their identifiers.

Discrete data repeat whole episodes by chance, and exports reuse identifiers, so one match proves nothing. A
table counts as seen when its matches are far more than chance gives.
"""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import action_key
from titra.data.trajectories import Trajectories
from titra.learn.hashing import hash_rows

_BY_CHANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """Sorted salted hashes of each episode's states and actions, alone and together with its identifier."""

    salt: str
    contents: Integers
    identified: Integers
    longest_repeat: int

    @classmethod
    def of(cls, data: Trajectories, x: Floats) -> "Fingerprints":
        salt = blake2b(data.digest.encode(), digest_size=16).hexdigest()
        contents, identified = _hash_episodes(data, _hash_decisions(data, x), salt)
        return cls(salt, np.sort(contents), np.sort(identified), _longest_repeat(data, contents))

    def recognised(self, data: Trajectories, x: Floats) -> int:
        """How many of these episodes were learned from, or 0 if chance explains the matches."""
        from scipy.special import bdtrc

        rows = _hash_decisions(data, x)
        contents, identified = _hash_episodes(data, rows, self.salt)
        copies = np.searchsorted(self.contents, contents, "right") - np.searchsorted(self.contents, contents)
        if not copies.any():
            return 0
        # A new episode that reuses an identifier meets its own contents there with chance copies / episodes.
        same = np.isin(identified, self.identified)

        def beyond_chance(among: Flags) -> bool:
            found = same[among].sum()
            return bool(found and bdtrc(found - 1, among.sum(), copies[among].mean() / len(self.contents)) < _BY_CHANCE)

        # A design such as alternating allocation ties common contents to identifiers, so those must nearly all match.
        whole = same.sum() >= 0.95 * min(len(same), len(self.contents))
        if beyond_chance(whole | (copies <= max(1, len(self.contents) / 100))):
            return int(same.sum())
        # Whatever the identifiers: episodes longer than any that repeats within either table.
        telling = (copies > 0) & (data.lengths > max(self.longest_repeat, _longest_repeat(data, contents)))
        unlikely = _surprise(data, rows) > np.log(len(copies) * len(self.contents) / _BY_CHANCE)
        return int(telling.sum()) if (telling & unlikely).any() or telling.sum() >= 40 else 0


def _hash_decisions(data: Trajectories, x: Floats) -> Integers:
    # Rewards are left out, so that rescoring the same patients does not make them new.
    actions = b"".join(blake2b(str(action_key(label)).encode(), digest_size=8).digest() for label in data.actions)
    return hash_rows(x) ^ np.frombuffer(actions, "<u8")[data.action]


def _hash_episodes(data: Trajectories, rows: Integers, salt: str) -> tuple[Integers, Integers]:
    raw, key, contents, identified = rows.astype("<u8").tobytes(), salt.encode(), [], []
    for start, stop, name in zip(data.first.tolist(), data.offsets[1:].tolist(), data.episode_ids, strict=True):
        digest = blake2b(raw[8 * start : 8 * stop], digest_size=8, key=key)
        contents.append(digest.digest())
        digest.update(b"\0" + name.encode())
        identified.append(digest.digest())
    return np.frombuffer(b"".join(contents), "<u8"), np.frombuffer(b"".join(identified), "<u8")


def _longest_repeat(data: Trajectories, contents: Integers) -> int:
    return int(data.lengths[pd.Series(contents).duplicated().to_numpy()].max(initial=0))


def _surprise(data: Trajectories, rows: Integers) -> Floats:
    """Minus the log chance of each episode, under a Markov chain fitted to the table's other rows."""

    def others(keys: Integers) -> Floats:
        codes = pd.factorize(keys)[0]
        return np.bincount(codes)[codes] - 1.0

    row = pd.factorize(rows)[0]
    before = np.where(data.step > 0, np.roll(row, 1), -1)
    chance = (others(before * len(row) + row) + (others(row) + 1) / len(row)) / (others(before) + 1)
    return np.add.reduceat(-np.log(chance), data.first)
