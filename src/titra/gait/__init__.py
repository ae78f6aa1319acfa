"""A gray-box model of the basal ganglia that gives stride times, after Sarbaz et al. (2011)."""

from typing import TYPE_CHECKING

from titra.lazy import on_first_use

if TYPE_CHECKING:
    from titra.gait.loading import load
    from titra.gait.model import Model
    from titra.gait.paper.settings import Search
    from titra.gait.result import Result
    from titra.gait.study import run_study
    from titra.gait.walks.cohort import Cohort, read
    from titra.gait.walks.database import download
    from titra.gait.walks.walkers import write_walkers

__all__ = ["Cohort", "Model", "Result", "Search", "download", "load", "read", "run_study", "write_walkers"]

# Imported on first use, so that reading walks needs no JAX, and simulating no pymoo.
_HOMES = {
    "Cohort": "walks.cohort",
    "Model": "model",
    "Result": "result",
    "Search": "paper.settings",
    "download": "walks.database",
    "load": "loading",
    "read": "walks.cohort",
    "run_study": "study",
    "write_walkers": "walks.walkers",
}
__getattr__ = on_first_use(__name__, _HOMES)
