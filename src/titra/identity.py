"""Which code this is. Fits from another run or another machine are used only if it was the same there."""

import hashlib
from importlib.metadata import version
from pathlib import Path

from titra.version import __version__


def _source_digest() -> str:
    # The version alone misses every change between two releases.
    files = sorted(Path(__file__).parent.rglob("[a-z_]*.py"), key=Path.as_posix)
    return hashlib.sha256("\0".join(file.read_text(encoding="utf-8") for file in files).encode()).hexdigest()[:12]


VERSIONS = {"titra": f"{__version__} (source {_source_digest()})"} | {
    name: version(name) for name in ("jax", "numba", "numpy", "optax", "pandas", "pymoo", "scipy")
}
