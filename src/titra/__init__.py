"""Learn treatment policies from recorded data, and say how far to trust them."""

import lazy_loader

# The stub beside this file lists the names. Each is imported on first use,
# so that the command line starts without Numba or pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
