"""One subject's strides, cleaned and checked."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from titra.arrays import Floats
from titra.data.compressed import COMPRESSED
from titra.errors import TableError
from titra.gait.features import variation

FEWEST_STRIDES, MOST_STRIDES = 50, 10_000

_SHORTEST_MEDIAN, _LONGEST_MEDIAN, _MOST_CV = 0.5, 4.0, 0.28
_OUTLIER_SDS, _STUCK_RUN = 3, 20


@dataclass(frozen=True, eq=False)
class Walk:
    """`usable` are the strides in seconds, with their outliers.

    `unusable` counts the missing strides, and those repeated by a stuck sensor. `stage` is Hoehn and Yahr's.
    """

    subject: str
    group: str | None
    source: Path
    usable: Floats
    unusable: int = 0
    milliseconds: bool = False
    age: float | None = None
    stage: float | None = None

    @cached_property
    def strides(self) -> Floats:
        """In seconds, without outliers."""
        return without_outliers(self.usable)

    @property
    def outliers(self) -> int:
        return len(self.usable) - len(self.strides)

    @property
    def cv(self) -> float:
        """The coefficient of variation."""
        return float(variation(self.strides))

    @property
    def audit(self) -> dict[str, Any]:
        """What was read, and what was removed."""
        counts = {"strides": len(self.strides), "outliers": self.outliers, "unusable": self.unusable}
        return {
            "subject": self.subject,
            "group": self.group,
            **counts,
            "milliseconds": self.milliseconds,
            "cv": self.cv,
        }

    @classmethod
    def clean(cls, source: Path, group: str | None, recorded: Floats) -> "Walk":
        if len(recorded) > MOST_STRIDES:
            raise TableError(f"{source} has {len(recorded):,} strides, and the limit is {MOST_STRIDES:,}. Keep fewer.")
        measured = recorded[recorded > 0]
        _require_length(source, measured, "strides")
        median = np.median(measured)
        milliseconds = bool(_SHORTEST_MEDIAN <= median / 1_000 <= _LONGEST_MEDIAN)
        if not milliseconds and not _SHORTEST_MEDIAN <= median <= _LONGEST_MEDIAN:
            raise TableError(
                f"{source} has a median stride of {median:.4g}, which is no walk in seconds or in milliseconds. "
                "If this foot's sensor failed, try the other with --foot."
            )
        usable = _without_stuck_runs(measured) / (1_000 if milliseconds else 1)
        _require_length(source, usable, "strides from a sensor that was not stuck on one value")
        walk = cls(subject_of(source), group, source, usable, len(recorded) - len(usable), milliseconds)
        _require_length(source, walk.strides, "strides that are not outliers")
        if not 1e-6 < walk.cv < _MOST_CV:
            raise TableError(
                f"{source}: the strides vary by {walk.cv:.0%} of their mean, which suggests a failed sensor or "
                "times that were rounded. Check the file, or try the other foot with --foot."
            )
        return walk


def unpacked(file: Path) -> Path:
    """The name that a compressed file would have if it were not."""
    return file.with_suffix("") if file.suffix.lower() in COMPRESSED else file


def subject_of(file: Path) -> str:
    return unpacked(file).stem


def without_outliers(strides: Floats) -> Floats:
    """Drop what lies over 3 SD from the median, until nothing does. One long pause would hide every turn."""
    while (far := np.abs(strides - np.median(strides)) > _OUTLIER_SDS * strides.std(ddof=1)).any():
        strides = strides[~far]
    return strides


def _without_stuck_runs(strides: Floats) -> Floats:
    run = np.cumsum(np.diff(strides, prepend=np.nan) != 0)
    return strides[np.bincount(run)[run] < _STUCK_RUN]


def _require_length(source: Path, strides: Floats, what: str) -> None:
    if len(strides) < FEWEST_STRIDES:
        raise TableError(
            f"{source} has too few {what}: {len(strides)}, where {FEWEST_STRIDES} are needed. The walk is too short, "
            "or its sensor failed: give a longer one, or try the other foot with --foot."
        )
