from . import epilepsy, forest, gait, icu, recipes, results, synthetic
from .data.arrays import from_arrays, to_arrays
from .data.reading import read
from .data.trajectories import Trajectories
from .errors import (
    ConvergenceWarning,
    DataWarning,
    ModelFileError,
    PolicyFileError,
    RecordingError,
    SeenPatientsError,
    SettingError,
    TableError,
    TitraError,
    TitraWarning,
)
from .evaluation.intervals import Interval
from .evaluation.nuisance.users import Models
from .export import export_onnx
from .learn.forests.fitted_q import FittedQ
from .learn.learner import Cloning
from .learn.many import fit_many
from .learn.networks.actor_critic import ActorCritic, SupervisedActorCritic
from .learn.networks.deep_q import BatchConstrainedQ, ConservativeQ
from .learn.policies.episode import Episode
from .learn.policies.policy import Advice, Policy, load
from .learn.policies.rollout import roll_out
from .recipes.building import build
from .studies.comparing import compare
from .studies.comparison import Comparison
from .studies.result import Result, evaluate
from .studies.study import run_study
from .version import __version__

__all__ = [
    "ActorCritic",
    "Advice",
    "BatchConstrainedQ",
    "Cloning",
    "Comparison",
    "ConservativeQ",
    "ConvergenceWarning",
    "DataWarning",
    "Episode",
    "FittedQ",
    "Interval",
    "ModelFileError",
    "Models",
    "Policy",
    "PolicyFileError",
    "RecordingError",
    "Result",
    "SeenPatientsError",
    "SettingError",
    "SupervisedActorCritic",
    "TableError",
    "TitraError",
    "TitraWarning",
    "Trajectories",
    "__version__",
    "build",
    "compare",
    "epilepsy",
    "evaluate",
    "export_onnx",
    "fit_many",
    "forest",
    "from_arrays",
    "gait",
    "icu",
    "load",
    "read",
    "recipes",
    "results",
    "roll_out",
    "run_study",
    "synthetic",
    "to_arrays",
]
