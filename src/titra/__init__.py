"""Learn treatment policies from recorded data, and say how far to trust them."""

from typing import TYPE_CHECKING

from titra.errors import (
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
from titra.lazy import on_first_use
from titra.version import __version__

if TYPE_CHECKING:
    from titra import epilepsy, forest, gait, icu, recipes, synthetic
    from titra.data.arrays import from_arrays, to_arrays
    from titra.data.reading import read
    from titra.data.trajectories import Trajectories
    from titra.evaluation.intervals import Interval
    from titra.evaluation.nuisance.users import Models
    from titra.export import export_onnx
    from titra.learn.forests.fitted_q import FittedQ
    from titra.learn.learner import Cloning
    from titra.learn.many import fit_many
    from titra.learn.networks.actor_critic import ActorCritic, SupervisedActorCritic
    from titra.learn.networks.deep_q import BatchConstrainedQ, ConservativeQ
    from titra.learn.policies.episode import Episode
    from titra.learn.policies.policy import Advice, Policy, load
    from titra.learn.policies.rollout import roll_out
    from titra.recipes.building import build
    from titra.studies.comparing import compare
    from titra.studies.comparison import Comparison
    from titra.studies.result import Result, evaluate
    from titra.studies.study import run_study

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
    "roll_out",
    "run_study",
    "synthetic",
    "to_arrays",
]

# Imported on first use, so that the command line starts without Numba or pandas.
_HOMES = {
    "ActorCritic": "learn.networks.actor_critic",
    "Advice": "learn.policies.policy",
    "BatchConstrainedQ": "learn.networks.deep_q",
    "Cloning": "learn.learner",
    "Comparison": "studies.comparison",
    "ConservativeQ": "learn.networks.deep_q",
    "Episode": "learn.policies.episode",
    "FittedQ": "learn.forests.fitted_q",
    "Interval": "evaluation.intervals",
    "Models": "evaluation.nuisance.users",
    "Policy": "learn.policies.policy",
    "Result": "studies.result",
    "SupervisedActorCritic": "learn.networks.actor_critic",
    "Trajectories": "data.trajectories",
    "build": "recipes.building",
    "compare": "studies.comparing",
    "evaluate": "studies.result",
    "export_onnx": "export",
    "fit_many": "learn.many",
    "from_arrays": "data.arrays",
    "load": "learn.policies.policy",
    "read": "data.reading",
    "roll_out": "learn.policies.rollout",
    "run_study": "studies.study",
    "to_arrays": "data.arrays",
}


__getattr__ = on_first_use(
    __name__, _HOMES | {name: name for name in ("epilepsy", "forest", "gait", "icu", "recipes", "synthetic")}
)


def __dir__() -> list[str]:
    return __all__
