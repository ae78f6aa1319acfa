"""How often to decide, by how often the clinicians changed treatment."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from titra.icu.design import Design
from titra.icu.extraction import Cohort, extract, extract_each

STEPS = 30, 60, 120, 240
# A policy departs only to actions that are a tenth as likely as keeping what runs, and changes come in several kinds.
ENOUGH_CHANGES = 1 / 6


def changes(cohort: Cohort) -> float:
    """The share of decisions, after a stay's first, that differ from the one before."""
    stay, action = (cohort.decisions[name].to_pandas().to_numpy() for name in ("episode", "action"))
    later = stay[1:] == stay[:-1]
    return float(np.sum(later & (action[1:] != action[:-1])) / max(later.sum(), 1))


def paced_cohort(folder: Path, design: Design) -> tuple[Cohort, dict[int, float]]:
    """The cohort at the design's step or, if that is open, at the shortest with enough changes, and each step's share.

    At a shorter step nearly every change is too rare to be supported. At a longer one, more of what clinicians reacted
    to happened after the state was taken.
    """
    if not design.step_is_open:
        return extract(folder, design, progress=False), {}
    cohorts = extract_each(folder, [replace(design, step=step) for step in STEPS], progress=False)
    shares = dict(zip(STEPS, map(changes, cohorts), strict=True))
    return next((own for own in cohorts if shares[own.design.step] >= ENOUGH_CHANGES), cohorts[-1]), shares
