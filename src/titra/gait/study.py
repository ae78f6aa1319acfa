"""A gait study by either method."""

import warnings
from typing import Any

from titra.cluster import Scheduler, on_cluster
from titra.errors import SettingError, TitraWarning, require_whole
from titra.gait.model import Model
from titra.gait.paper.settings import Search
from titra.gait.result import Result
from titra.gait.roles import assign
from titra.gait.walks.cohort import Cohort
from titra.parallel import workers
from titra.progress import show_progress
from titra.studies.result import plain


def run_study(
    cohort: Cohort,
    *,
    protocol: str = "default",
    search: Search | None = None,
    healthy: str | None = None,
    patients: str | None = None,
    healthy_base: str | None = None,
    patient_base: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = True,
) -> Result:
    """Fit a basal ganglia network to the healthy walkers and the patients, and compare it with simpler methods.

    Parameters
    ----------
    cohort : Cohort
        From `read`.
    protocol : {"default", "paper"}
        The default fits one stochastic network to everyone, and tests it on held-out strides. "paper" trains a
        network on one walker of each group, and adjusts it to the others by a genetic search.
    search : Search, optional
        For "paper" alone.
    healthy, patients : str, optional
        The two groups. By default, the controls and Parkinson's disease.
    healthy_base, patient_base : str, optional
        For "paper" alone: the subjects trained on. By default, those most like the rest of their groups.
    seed : int
        The same seed gives the same result.
    jobs : int, optional
        The number of threads. By default, every core.
    scheduler : str or distributed.Client, optional
        A Dask cluster to spread the subjects over.
    progress : bool
        Whether to draw progress bars.

    Returns
    -------
    Result
        It has `model`, `summary`, `to_frame()`, `to_dict()` and `save(folder)`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from titra import gait
    >>> with TemporaryDirectory() as folder:
    ...     gait.write_walkers(folder, each=2)
    ...     model = gait.run_study(gait.read(folder), progress=False).model
    >>> before, after = (model.simulate("simulated_park1", levodopa=dose) for dose in (0, 100))
    >>> bool(after.std() < before.std())
    True
    """
    if not isinstance(cohort, Cohort):
        raise SettingError(f"run_study takes what titra.gait.read returns, not {type(cohort).__name__}.")
    if protocol not in ("default", "paper"):
        raise SettingError(f"protocol must be 'default' or 'paper', not {protocol!r}.")
    require_whole("seed", seed, 0)
    roles, left_out = assign(cohort, {"healthy": healthy, "patients": patients})
    settings, bases = {"foot": cohort.foot, "seed": int(seed)}, {"healthy": healthy_base, "patients": patient_base}
    model: Model
    with workers(jobs), show_progress(progress), on_cluster(scheduler):
        if protocol == "paper":
            from titra.gait.paper import study as paper

            model, results = paper.study(roles, bases, left_out, search or Search(), settings)
        else:
            from titra.gait.pooled import study as pooled

            if search or any(bases.values()):
                message = "The search and the bases belong to the paper's method, and are not used. To use them, "
                warnings.warn(message + "give --protocol paper.", TitraWarning, stacklevel=2)
            model, results = pooled.study(roles, settings)
    data = {"name": cohort.name, "groups": _groups(cohort), "left_out": [*cohort.left_out, *left_out]}
    return Result(model, plain({"protocol": protocol} | results | {"data": data}))


def _groups(cohort: Cohort) -> list[dict[str, Any]]:
    """Every group that was read, whether or not it was fitted."""
    sums = {name: (name, "sum") for name in ("strides", "outliers", "unusable")}
    groups = cohort.features().groupby("group", sort=False)
    table = groups.agg(subjects=("subject", "size"), **sums, mean=("mean", "mean"), cv=("cv", "mean"))
    return table.reset_index().to_dict("records")
