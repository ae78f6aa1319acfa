"""Finished fits, kept in a private folder until their study completes, so that an interrupted one resumes."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from titra.atomic import write_files
from titra.errors import TitraError

if TYPE_CHECKING:
    from titra.learn.policies.policy import Policy

_EXPIRY_SECONDS = 7 * 24 * 3600


def _folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("TITRA_CACHE") or user_cache_path("titra")).expanduser().absolute() / "fits"


class Cache:
    """Each key has a policy file for each of its learners. Whatever fails here only costs a fit."""

    def __init__(self) -> None:
        self._used: set[Path] = set()

    def get(self, key: str, count: int) -> "list[Policy] | None":
        from titra.learn.policies.policy import load

        with suppress(OSError, TitraError):
            return [load(path) for path in self._paths(key, count)]
        return None

    def put(self, key: str, policies: Sequence["Policy"]) -> None:
        from titra.learn.policies.storage import to_bytes

        with suppress(OSError, TitraError):
            for path, policy in zip(self._paths(key, len(policies)), policies, strict=True):
                write_files({path: to_bytes(policy)})

    def clear(self) -> None:
        """Remove this study's fits."""
        for path in self._used:
            with suppress(OSError):
                path.unlink()

    def expire(self) -> None:
        """Remove the fits that other studies abandoned."""
        with suppress(OSError):
            for path in {*_folder().glob("*.fit"), *_folder().glob(".titra-*.part")} - self._used:
                with suppress(OSError):
                    if time.time() - path.stat().st_mtime > _EXPIRY_SECONDS:
                        path.unlink()

    def _paths(self, key: str, count: int) -> list[Path]:
        folder = _folder()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # This fails in another user's folder, whose fits are then not trusted.
        folder.chmod(0o700)
        self._used.update(paths := [folder / f"{key}-{place}.fit" for place in range(count)])
        return paths


current: ContextVar[Cache | None] = ContextVar("cache", default=None)


@contextmanager
def resumable() -> Iterator[None]:
    """Keep the block's fits on disk, and remove them if it succeeds. Within another such block, that one decides."""
    if current.get():
        yield
        return
    token = current.set(cache := Cache())
    try:
        yield
        cache.clear()
    finally:
        current.reset(token)
        cache.expire()
