"""The forest as a scikit-learn regressor."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from titra.arrays import Floats
from titra.errors import SettingError, require_whole
from titra.forest.growing import Rules
from titra.forest.trees import grow
from titra.parallel import workers


class ExtraTreesRegressor(RegressorMixin, BaseEstimator):
    """Extremely randomized trees for one numeric target, as a scikit-learn regressor.

    It takes missing values. It has no bootstrap, and takes no sparse input.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_features : int, float, "sqrt", "log2" or None
        The features that are tried at a split, as a count or a share. None is all of them.
    min_samples_split : int or float
        The fewest rows in a node that is split, as a count or a share.
    min_samples_leaf : int or float
        The fewest rows in a leaf, as a count or a share.
    max_depth : int, optional
        By default there is no limit.
    n_jobs : int, optional
        Threads. The default is one, and their number never changes the result.
    random_state : int or numpy.random.RandomState, optional
        Fixes the result.

    Attributes
    ----------
    feature_importances_ : numpy.ndarray
        After `fit`, each feature's share of the fall in squared error.

    Examples
    --------
    >>> from titra.forest import ExtraTreesRegressor
    >>> forest = ExtraTreesRegressor(10, random_state=0).fit([[0.0], [1.0], [2.0]], [0.0, 10.0, 20.0])
    >>> forest.predict([[1.0]])
    array([10.])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: float | str | None = 1.0,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_depth: int | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array or frame
            Rows by features, with NaN where a value is missing.
        y : array
            A number for each row.
        sample_weight : array, optional
            A weight for each row, of 0 or more.

        Returns
        -------
        ExtraTreesRegressor
            This regressor.
        """
        require_whole("n_estimators", self.n_estimators, 1)
        x, target = validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan", y_numeric=True)
        weight = _weights(sample_weight, len(x))
        if not weight.all():
            x, target, weight = x[weight > 0], target[weight > 0], weight[weight > 0]
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        with workers(self.n_jobs or 1):
            grown = grow(x, target, weight, self.n_estimators, self._rules(*x.shape), rng)
        self.trees_, self.leaf_means_ = grown.trees, grown.leaf_means
        self.feature_importances_ = grown.importances / (grown.importances.sum() or 1.0)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the target as the mean over the trees.

        Parameters
        ----------
        X : array or frame
            Rows by the features that were given to `fit`.

        Returns
        -------
        numpy.ndarray
            A number for each row.
        """
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float32, ensure_all_finite="allow-nan", reset=False)
        with workers(self.n_jobs or 1):
            return self.trees_.predict(x, self.leaf_means_)[:, 0]

    def _rules(self, rows: int, features: int) -> Rules:
        named: dict[object, int] = {
            None: features,
            "sqrt": int(features**0.5),
            "log2": int(np.log2(features)),
        }
        if self.max_features in named:
            tried = named[self.max_features]
        else:
            tried = _count("max_features", self.max_features, features, 1, np.floor)
        if self.max_depth is not None:
            require_whole("max_depth", self.max_depth, 1)
        min_leaf = _count("min_samples_leaf", self.min_samples_leaf, rows, 1, np.ceil)
        return Rules(
            tried=max(tried, 1),
            min_split=max(_count("min_samples_split", self.min_samples_split, rows, 2, np.ceil), 2 * min_leaf),
            min_split_weight=0.0,
            min_leaf=min_leaf,
            max_depth=int(self.max_depth or rows),
            stop_when_pure=True,
            classify=False,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _count(name: str, value: Any, whole: int, least: int, rounding: np.ufunc) -> int:
    """A setting that is either a count or a share of `whole`."""
    if isinstance(value, Integral):
        require_whole(name, value, least)
        return int(value)
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise SettingError(f"{name} must be a whole number or a share above 0 and up to 1, not {value!r}.")
    return max(least, int(rounding(float(value) * whole)))


def _weights(given: ArrayLike | None, rows: int) -> Floats:
    if given is None:
        return np.ones(rows)
    weight = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weight.shape != (rows,) or weight.min() < 0 or not weight.any():
        raise SettingError(f"sample_weight needs {rows} weights, none negative and not all zero.")
    return weight
