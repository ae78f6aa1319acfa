"""The many fits of a study: spread over threads or a cluster, and never repeated after an interruption."""

import json
import time
from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

import joblib
import numpy as np

from titra.arrays import Flags
from titra.data.trajectories import Trajectories
from titra.identity import VERSIONS
from titra.learn.learner import Learner, fit_together
from titra.learn.policies.policy import Policy
from titra.parallel import distribute
from titra.studies.cache import current

_SECONDS_WORTH_KEEPING = 1.0


class Job(NamedTuple):
    """Learners to fit to the flagged episodes."""

    episodes: Flags
    learners: tuple[Learner, ...]


def fit_all(data: Trajectories, jobs: Sequence[Job], label: str = "Fitting") -> list[list[Policy]]:
    """Each job's policies. Inside `resumable`, those that an earlier run finished are read back."""
    cache, keys, found = current.get(), {}, {}
    if cache:
        # All of it, because `Trajectories.digest` leaves out the spellings and identifiers that a policy records.
        table = joblib.hash([VERSIONS, [getattr(data, it.name) for it in fields(data) if it.name != "source"]])
        settings = {at: text for at, job in enumerate(jobs) if (text := _settings(job.learners))}
        keys = {at: joblib.hash([table, jobs[at].episodes, text]) for at, text in settings.items()}
        found = {at: policies for at, key in keys.items() if (policies := cache.get(key, len(jobs[at].learners)))}
    left = [at for at in range(len(jobs)) if at not in found]

    def finished(place: int, timed: tuple[list[Policy], float]) -> None:
        found[at := left[place]], seconds = timed
        if cache and at in keys and seconds >= _SECONDS_WORTH_KEEPING:
            cache.put(keys[at], found[at])

    distribute(_fit, data, [jobs[at] for at in left], label=label, memory=data.working_memory, finished=finished)
    return [found[at] for at in range(len(jobs))]


def _fit(data: Trajectories, job: Job) -> tuple[list[Policy], float]:
    start = time.perf_counter()
    policies = fit_together(job.learners, data if job.episodes.all() else data.select(job.episodes))
    return policies, time.perf_counter() - start


def _settings(learners: Sequence[Learner]) -> str | None:
    """None where they involve the user's own code, which may have changed since the last run."""
    if not all(type(it).__module__.startswith("titra.") for it in learners):
        return None
    try:
        return json.dumps([(it.method, vars(it)) for it in learners], default=np.generic.item)
    except TypeError:
        return None
