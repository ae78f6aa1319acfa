"""Simulated slices, experiments on them, and controllers in closed loop with them."""
