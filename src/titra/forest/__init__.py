"""Extremely randomized trees: the compiled kernels that every learner and estimator runs on."""

import lazy_loader

# The stub beside this file lists the names. Each is imported on first use,
# so that only the regressor waits for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
