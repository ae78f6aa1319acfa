"""The many fits of a study."""

from collections.abc import Sequence
from typing import NamedTuple

from titra.arrays import Flags
from titra.data.trajectories import Trajectories
from titra.learn.learner import Learner, fit_together
from titra.learn.policy import Policy
from titra.parallel import distribute


class Job(NamedTuple):
    """Learners to fit to the flagged episodes."""

    episodes: Flags
    learners: tuple[Learner, ...]


def fit_all(data: Trajectories, jobs: Sequence[Job]) -> list[list[Policy]]:
    return distribute(_fit, data, jobs)


def _fit(data: Trajectories, job: Job) -> list[Policy]:
    return fit_together(job.learners, data if job.episodes.all() else data.select(job.episodes))
