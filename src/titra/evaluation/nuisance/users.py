"""A user's own scikit-learn estimators in place of titra's models."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.errors import SettingError
from titra.learn.models.linear import standardised


@dataclass(frozen=True, kw_only=True)
class Models:
    """Which models an estimate uses. Each one left as None is titra's own blend of a linear model and trees.

    Each estimator is cloned for each fold of patients. It gets the row and its history as standard scores, with missing
    values at 0 and flagged.

    Parameters
    ----------
    treatment : scikit-learn classifier, optional
        Predicts the action. It needs `predict_proba`.
    censoring : scikit-learn classifier, optional
        Predicts whether an episode that goes on is lost after this row. It also sees the action.
    outcome : scikit-learn regressor, optional
        Predicts the return under a policy. It also sees the action, and is refitted at each step back in time.
    """

    treatment: Any = None
    censoring: Any = None
    outcome: Any = None

    def __post_init__(self) -> None:
        for name, method in ("treatment", "predict_proba"), ("censoring", "predict_proba"), ("outcome", "predict"):
            given = getattr(self, name)
            if given is not None and (isinstance(given, type) or not all(hasattr(given, it) for it in ("fit", method))):
                raise SettingError(f"The {name} model must be a scikit-learn estimator with {method}, not {given!r}.")

    def describe(self) -> dict[str, str]:
        return {name: "titra" if it is None else type(it).__name__ for name, it in vars(self).items()}


@contextmanager
def _named(estimator: Any) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        message = f"{type(estimator).__name__} failed: {str(error).strip().splitlines()[0]}"
        raise SettingError(f"{message} Correct it, or leave it out to use titra's model.") from error


def fitted_copy(estimator: Any, z: Floats, target: Floats | Integers) -> Any:
    from sklearn.base import clone

    with _named(estimator):
        return clone(estimator).fit(z, target)


def held_out_probabilities(classifier: Any, x: Floats, label: Integers, possible: Flags, folds: Integers) -> Floats:
    """[rows, labels]. Each label keeps the chance of half a row, since no sample can rule it out."""
    z, chances = standardised(x, flag_missing=True), np.zeros(possible.shape)
    for fold in np.unique(folds):
        own, known = folds == fold, np.unique(label[folds != fold])
        if len(known) == 1:
            chances[own, known[0]] = 1
        else:
            chances[np.ix_(own, known)] = fitted_copy(classifier, z[~own], label[~own]).predict_proba(z[own])
    chances = (chances + 0.5 / len(x)) * possible
    return chances / chances.sum(axis=1, keepdims=True)
