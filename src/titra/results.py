"""The parts of a `titra.Result` and of a `titra.Comparison`. titra makes them, and results.json has the same fields."""

from titra.evaluation.baselines import Baseline
from titra.evaluation.cohort import Balance
from titra.evaluation.contrasts import Contrast, Scored, SideBySide
from titra.evaluation.departures import Departure, Untried
from titra.evaluation.diagnostics import Diagnostics
from titra.evaluation.further import Curve, Outcome
from titra.evaluation.portrait import Differences, Overlap
from titra.evaluation.scoring import Score
from titra.evaluation.sensitivity import Sensitivity
from titra.evaluation.short_rule import ShortRule
from titra.evaluation.subgroups import Subgroup
from titra.studies.comparison import ProtocolDiagnostics

__all__ = [
    "Balance",
    "Baseline",
    "Contrast",
    "Curve",
    "Departure",
    "Diagnostics",
    "Differences",
    "Outcome",
    "Overlap",
    "ProtocolDiagnostics",
    "Score",
    "Scored",
    "Sensitivity",
    "ShortRule",
    "SideBySide",
    "Subgroup",
    "Untried",
]
