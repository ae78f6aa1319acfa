"""A policy on a live signal: the model of risk, titration, the limits, and the record of a run."""
