"""Who takes part in a study, and the scale that errors are measured on."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from titra.arrays import Floats
from titra.data.names import listing
from titra.errors import DataWarning, SettingError
from titra.gait.features import all_features
from titra.gait.walks.cohort import Cohort, LeftOut
from titra.gait.walks.copies import find_copies
from titra.gait.walks.groups import ROLES
from titra.gait.walks.walk import Walk

FEWEST_FOR_SD = 5


@dataclass(frozen=True, eq=False)
class Role:
    """The healthy people, or the patients."""

    name: str
    walks: tuple[Walk, ...]

    @cached_property
    def features(self) -> Floats:
        """A row of the ten features for each walk."""
        return np.array([all_features(walk.strides) for walk in self.walks])

    @cached_property
    def scale(self) -> Floats:
        return self.scale_of(self.features)

    def scale_of(self, features: Floats) -> Floats:
        """The SD of each feature between these subjects, which is the unit of errors."""
        between = features.std(axis=0, ddof=min(1, len(features) - 1))
        # Among a few people the SD of some feature is near zero by chance, and it would outweigh all the others.
        unreliable = (len(features) < FEWEST_FOR_SD) | (between <= 1e-9 * np.abs(features).max(axis=0))
        within = np.mean([_within(walk.strides) for walk in self.walks], axis=0)
        return np.where(unreliable, np.fmax(between, within), between)

    def cut(self, part: Callable[[Floats], Floats]) -> "Role":
        """With only a part of each walk, from which outliers are then removed afresh."""
        return Role(self.name, tuple(replace(walk, usable=part(walk.usable)) for walk in self.walks))

    def described(self) -> dict[str, Any]:
        return {
            "groups": list(dict.fromkeys(walk.group for walk in self.walks)),
            "subjects": len(self.walks),
            "few_subjects": len(self.walks) < FEWEST_FOR_SD,
        }


def _within(strides: Floats) -> Floats:
    """The SD of each feature over stretches of half the walk."""
    stretches = sliding_window_view(strides, len(strides) // 2)[:: len(strides) // 32]
    return np.fmax(all_features(stretches).std(axis=0), 1e-9)


def assign(cohort: Cohort, groups: dict[str, str | None]) -> tuple[list[Role], list[LeftOut]]:
    """The roles that have subjects, and the subjects that are left out. `groups` is by role."""
    present = list(dict.fromkeys(walk.group for walk in cohort.walks if walk.group))
    ungrouped = [walk.subject for walk in cohort.walks if not walk.group]
    remedy = "Name the files as control1 and park1, or give --subjects, a table with the columns subject and group."
    if not present:
        raise SettingError(f"No subject has a group: {listing(ungrouped)}. {remedy}")
    named = [group.strip().casefold() for group in groups.values() if group is not None]
    if unknown := [group for group in named if group not in present]:
        raise SettingError(f"There is no group {unknown[0]!r}. The groups are {listing(present)}.")
    if len(set(named)) < len(named):
        raise SettingError(f"The group {named[0]!r} cannot be both the healthy and the patients. Name two groups.")

    roles, copies = [], _copies(cohort)
    for name, group in groups.items():
        accepted = {group.strip().casefold()} if group else set(ROLES[name]).difference(named)
        walks = tuple(walk for walk in cohort.walks if walk.group in accepted and walk.subject not in copies)
        if walks:
            roles.append(Role(name, walks))
    choice = f"The groups are {listing(present)}: name them with --healthy and --patients."
    if not roles and copies:
        raise SettingError(f"No subject is left to fit, since {listing(list(copies))} are copies. Give distinct walks.")
    if not roles:
        raise SettingError(f"No group is known as healthy or as patients. {choice}")
    if len(roles) < len(groups):
        warnings.warn(f"The study has only the {roles[0].name}. {choice}", DataWarning, stacklevel=3)
    if ungrouped:
        warnings.warn(f"Left out for want of a group: {listing(ungrouped, 100)}. {remedy}", DataWarning, stacklevel=3)
    for subject, reason in copies.items():
        warnings.warn(f"{subject} is left out. {reason}", DataWarning, stacklevel=3)
    reasons = dict.fromkeys(ungrouped, f"It has no group. {remedy}") | copies
    return roles, [LeftOut(*it) for it in reasons.items()]


def _copies(cohort: Cohort) -> dict[str, str]:
    """The subjects to leave out, and why. Within a group the first copy stays. Across groups, none can be trusted."""
    reasons = {}
    for walks in find_copies([walk for walk in cohort.walks if walk.group]):
        one_group = len({walk.group for walk in walks}) == 1
        for walk in walks[1:] if one_group else walks:
            others = listing([it.subject for it in walks if it is not walk])
            doubt = "" if one_group else ", so its group is in doubt"
            reasons[walk.subject] = f"It is the same walk as {others}{doubt}. Keep the one whose name is right."
    return reasons
