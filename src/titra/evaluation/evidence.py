"""What an estimator is given, and what it is."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from titra.arrays import Floats
from titra.evaluation.estimators import Predictions, Ratios
from titra.evaluation.intervals import Estimate
from titra.evaluation.nuisance.bundle import Nuisance
from titra.evaluation.nuisance.visits import Visits


class Evidence(NamedTuple):
    """One policy on a table's models. In the symbols of `estimators`, the last three are e_t, D_t and B_t."""

    nuisance: Nuisance
    visits: Visits
    weight: Floats
    ratios: Ratios
    predictions: Predictions
    errors: Floats
    ahead: Floats
    expected: Floats


class Estimator(NamedTuple):
    """`weights` are the products of ratios, the modelled visits, or the longest memory between them that is precise."""

    value: Callable[[Evidence], Estimate]
    weights: Literal["exact", "modelled", "affordable"]
