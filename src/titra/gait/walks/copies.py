"""One walk under several names, though a copy may be rounded, cut shorter or saved in other units."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from titra.data.copies import agreements_needed
from titra.gait.walks.walk import FEWEST_STRIDES, Walk

# The most often that a stride of two walkers agrees by chance.
_CHANCE, _PROBE_EVERY = 0.4, 10
# Seconds: what rounding to hundredths can change.
_ROUNDING = 0.0051


def find_copies(walks: Sequence[Walk]) -> list[tuple[Walk, ...]]:
    """Each set of walks that are one, in the order given."""
    if len(walks) < 2:
        return []
    from scipy.cluster.hierarchy import DisjointSet
    from scipy.spatial import KDTree

    comparisons = sum(len(walk.strides) for walk in walks) ** 2 / _PROBE_EVERY
    length = min(agreements_needed(_CHANCE, comparisons), FEWEST_STRIDES)
    runs = [sliding_window_view(walk.strides, length) for walk in walks]
    probes = KDTree(np.vstack([it[::_PROBE_EVERY] for it in runs]))
    owners = np.repeat(range(len(walks)), [len(it[::_PROBE_EVERY]) for it in runs])
    sets = DisjointSet(range(len(walks)))
    for place, own in enumerate(runs):
        # Very steady walkers agree closely by chance, so the tolerance shrinks with the change from stride to stride.
        tolerance = np.minimum(_ROUNDING, np.diff(own).std(axis=1) / 2)
        for other in {owners[probe] for near in probes.query_ball_point(own, tolerance, p=np.inf) for probe in near}:
            sets.merge(place, int(other))
    return [tuple(walks[place] for place in it) for it in sorted(map(sorted, sets.subsets())) if len(it) > 1]
