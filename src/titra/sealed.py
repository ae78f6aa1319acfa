"""titra's stored files: safetensors arrays with JSON metadata and a checksum. Opening one runs no code."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from titra.arrays import Array
from titra.errors import TitraError
from titra.version import __version__

Content = TypeVar("Content")
# What building from JSON of the wrong shape can raise.
DAMAGE = LookupError, TypeError, ValueError, AttributeError, OverflowError
_UNREADABLE = SafetensorError, OSError, RecursionError, *DAMAGE


@dataclass(frozen=True, kw_only=True)
class FileKind:
    """Each kind has its own metadata `entry`, so that none opens as another. `origin` says where one comes from."""

    name: str
    entry: str
    newest_format: int
    origin: str
    error: type[TitraError]

    def seal(self, about: dict[str, Any], arrays: dict[str, Array]) -> bytes:
        # One metadata entry, because safetensors writes several in no fixed order.
        return save(arrays, {self.entry: json.dumps(about | {"sha256": _checksum(about, arrays)})})

    def open(
        self, path: str | os.PathLike[str], build: Callable[[dict[str, Any], dict[str, Array]], Content]
    ) -> Content:
        """`build` checks the contents, and raises ValueError if they do not fit together."""
        if not (path := Path(path).expanduser()).is_file():
            raise self.error(f"{path} is not a file. Give {self.origin}.")
        try:
            with safe_open(path, "numpy") as file:
                about = json.loads(file.metadata()[self.entry])
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if about["format"] <= self.newest_format:
                if about.pop("sha256") != _checksum(about, arrays):
                    raise ValueError("wrong checksum")
                # JSON can spell half of a character, which no output could hold.
                json.dumps(about, ensure_ascii=False).encode()
                return build(about, arrays)
        except _UNREADABLE as error:
            raise self.error(
                f"{path} is not a titra {self.name}, or it is damaged or cut short. Copy it again, or fit it again."
            ) from error
        raise self.error(
            f"{path} is in {self.name} format {about['format']}, and titra {__version__} reads up to "
            f"{self.newest_format}. Upgrade titra."
        )


def _checksum(about: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].data)
    return digest.hexdigest()
