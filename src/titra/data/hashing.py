"""A 64-bit hash of each row. Stored policies depend on it, so it is ours and must never change."""

import numpy as np

from titra.arrays import Floats, Integers


def hash_rows(x: Floats) -> Integers:
    """Equal for equal rows of single-precision numbers, whatever the sign of a zero or the bits of a NaN."""
    hashes = np.ones(len(x), np.uint64)
    for start in range(0, len(x), 1 << 14):
        block = x[start : start + (1 << 14)].astype(np.float32) + np.float32(0)
        block[np.isnan(block)] = np.inf
        mixed = hashes[start : start + len(block)]
        for column in block.view(np.uint32).T:
            mixed ^= column
            for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
                mixed *= np.uint64(multiplier)
                mixed ^= mixed >> np.uint64(29)
    return hashes
