"""A file's bytes, whether or not it is compressed."""

import lzma
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import xopen
from isal import isal_zlib

COMPRESSED = ".gz", ".bz2", ".xz", ".zst", ".zip"
# Besides OSError, what a damaged or encrypted one raises.
DAMAGE: Any = (
    EOFError,
    RuntimeError,
    isal_zlib.IsalError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    xopen.zstd.ZstdError,  # type: ignore[attr-defined]
)


def decompressed(path: Path, *, threaded: bool = False) -> IO[bytes]:
    """An archive must hold one file. A gzip file that is `threaded` is decompressed ahead of its reader."""
    if path.suffix.lower() != ".zip":
        return xopen.xopen(path, "rb", threads=int(threaded))
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(files) != 1:
            raise zipfile.BadZipFile(f"it holds {len(files)} files, not one")
        return archive.open(files[0])
