"""JAX's settings for titra. Whatever the user has set for JAX stays as it is."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from zlib import crc32

import jax
from llvmlite.binding import get_host_cpu_features
from platformdirs import user_cache_path


@cache
def configure() -> None:
    """Call it just before the first computation, when JAX starts its devices. Looking up a name must not call it."""
    # Otherwise JAX takes three quarters of a GPU's memory, however small the networks.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Compute in the thread that asks, so that `jobs` counts every busy one.
    if "JAX_CPU_ENABLE_ASYNC_DISPATCH" not in os.environ:
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        # A cluster's machines share a home folder, and one may lack the instructions that another compiled for.
        processor = crc32(get_host_cpu_features().flatten().encode())
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("titra") / "jax" / f"{processor:08x}"))
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        # A folder that cannot be written costs only the time to compile, and the user never asked for it.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def in_one_thread() -> dict[str, str | bool]:
    """Compiler options. Without them XLA hands each tiny operation to its own threads, at a loss."""
    options: dict[str, str | bool] = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    try:
        jax.jit(lambda: 0).lower().compile(options)
    except jax.errors.JaxRuntimeError:
        # XLA renames its options without notice, and this one changes no result.
        return {}
    return options


@contextmanager
def single_precision() -> Iterator[None]:
    """No less, as a GPU's products have by default, and no more, as the user's own JAX code may have asked for."""
    with jax.default_matmul_precision("highest"), jax.enable_x64(False):
        yield
