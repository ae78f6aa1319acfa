"""Seizure control by pacing, after Guez, Vincent, Pineau and Avoli (2008), from recordings to titration."""

from titra.epilepsy.control.controller import Controller
from titra.epilepsy.control.limits import Limits
from titra.epilepsy.control.recorder import Decision
from titra.epilepsy.signals.features import FeatureStream, Framing
from titra.epilepsy.signals.logs import Log, Reading, read_log
from titra.epilepsy.signals.rewards import Rewards
from titra.epilepsy.simulation.experiment import Schedule, Simulation
from titra.epilepsy.simulation.slices import Slice, Tissue
from titra.epilepsy.study.labelling import propose_labels
from titra.epilepsy.study.method import Method
from titra.epilepsy.study.result import Result
from titra.epilepsy.study.study import run_study

__all__ = [
    "Controller",
    "Decision",
    "FeatureStream",
    "Framing",
    "Limits",
    "Log",
    "Method",
    "Reading",
    "Result",
    "Rewards",
    "Schedule",
    "Simulation",
    "Slice",
    "Tissue",
    "propose_labels",
    "read_log",
    "run_study",
]
