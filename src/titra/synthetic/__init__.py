"""Simulated processes whose true values are known, for the demo, the tests and the benchmarks."""

from titra.synthetic.car import CarOnTheHill
from titra.synthetic.dosing import Dosing
from titra.synthetic.episodes import following
from titra.synthetic.finite import FiniteProcess
from titra.synthetic.trial import TwoStageTrial

__all__ = ["CarOnTheHill", "Dosing", "FiniteProcess", "TwoStageTrial", "following"]
