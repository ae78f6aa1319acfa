from .regressor import ExtraTreesRegressor

__all__ = ["ExtraTreesRegressor"]
