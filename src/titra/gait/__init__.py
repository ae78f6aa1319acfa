"""A gray-box model of the basal ganglia that gives stride times, after Sarbaz et al. (2011)."""

import lazy_loader

# The stub beside this file lists the names. Each is imported on first use,
# so that reading walks needs no JAX, and simulating no pymoo.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
