"""Extremely randomized trees: the compiled kernels that every learner and estimator runs on."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from titra.forest.regressor import ExtraTreesRegressor

__all__ = ["ExtraTreesRegressor"]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, and only the regressor needs it.
    if name == "ExtraTreesRegressor":
        from titra.forest.regressor import ExtraTreesRegressor

        return ExtraTreesRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
