"""Which runs there are, their seeds, and their order."""

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .processes import Process, Sepsis

PEERS = "d3rlpy-cloning", "d3rlpy-cql", "d3rlpy-bcq", "d3rlpy-double-dqn"
_SPAN = 10**9
FIRST_SEED = {"development": 0, "published": _SPAN}


class Run(NamedTuple):
    process: str
    size: int
    kind: str
    repeat: int
    seeds: str

    @property
    def name(self) -> str:
        return f"{self.process}_{self.size}_{self.kind}_{self.repeat:03}"

    @property
    def seed(self) -> int:
        """Each run has its own log, except that the peers get the studies' logs."""
        name = self._replace(kind="study").name if self.kind in PEERS else self.name
        return FIRST_SEED[self.seeds] + zlib.crc32(name.encode()) % _SPAN


def repeats_of(process: Process, kind: str) -> int:
    """In the full benchmark."""
    if kind in PEERS:
        return 5 * isinstance(process, Sepsis)
    return {"fixed": 100, "untried": 100 * ("untried" in process.rules), "study": process.studies}[kind]


def plan(
    processes: Mapping[str, Process],
    kinds: Sequence[str],
    seeds: str,
    repeats: int | None = None,
    sizes: Sequence[int] | None = None,
) -> list[Run]:
    """Ordered so that, wherever the work stops, every cell has the same share of its runs."""
    shares = {}
    for name, process in processes.items():
        for kind in kinds:
            for size in sizes or process.sizes + process.study_sizes * (kind == "study"):
                if full := repeats_of(process, kind):
                    count = repeats or full
                    shares |= {Run(name, size, kind, at, seeds): at / count for at in range(count)}
    return sorted(shares, key=shares.__getitem__)
