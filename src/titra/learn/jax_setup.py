"""JAX's settings for titra. Whatever the user has set for JAX stays as it is."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import jax
from platformdirs import user_cache_path


def configure() -> None:
    """Call it before the first computation, which is when JAX starts its devices."""
    # Otherwise JAX takes three quarters of a GPU's memory, however small the networks.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("titra") / "jax"))
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        # A folder that cannot be written costs only the time to compile, and the user never asked for it.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


@contextmanager
def single_precision() -> Iterator[None]:
    """No less, as a GPU's products have by default, and no more, as the user's own JAX code may have asked for."""
    with jax.default_matmul_precision("highest"), jax.enable_x64(False):
        yield
