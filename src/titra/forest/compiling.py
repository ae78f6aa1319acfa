"""How every Numba kernel is compiled: on first use, free of the GIL, and kept on disk where there is a place."""

import inspect
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numba import config, njit
from numpy.typing import DTypeLike

from titra.arrays import Array
from titra.errors import SettingError

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(uses: Sequence[Any] = (), **options: Any) -> Callable[[Function], Function]:
    """`numba.njit`. `uses` has a function or class from each other file whose code or constants are compiled in."""

    def wrap(function: Function) -> Function:
        if config.DISABLE_JIT:
            return cast(Function, _refuse)
        # Numba watches only the kernel's own file, but names the cache after the function.
        for other in uses:
            function.__qualname__ += f"_{zlib.crc32(Path(inspect.getfile(other)).read_bytes()):x}"
        compiled = njit(nogil=True, **options)(function)
        # Raised when neither the package's folder nor the user's cache can be written. Each run then compiles.
        with suppress(RuntimeError):
            compiled.enable_caching()
        return cast(Function, compiled)

    return wrap


def _refuse(*_: Any, **__: Any) -> NoReturn:
    """The kernels use vector instructions that Python cannot run."""
    raise SettingError("NUMBA_DISABLE_JIT is set, and titra runs only as compiled code. Unset it, and start again.")


def as_input(array: Array, dtype: DTypeLike | None = None) -> Array:
    """A contiguous, read-only view, because Numba compiles a kernel again for each kind of array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view
