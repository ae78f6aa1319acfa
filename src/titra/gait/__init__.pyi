from .loading import load
from .model import Model
from .paper.settings import Search
from .result import Result
from .study import run_study
from .walks.cohort import Cohort, read
from .walks.database import download
from .walks.walkers import write_walkers

__all__ = ["Cohort", "Model", "Result", "Search", "download", "load", "read", "run_study", "write_walkers"]
