"""Writing files so that a failure leaves the earlier ones whole."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from titra.errors import TitraError


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its destination first, and only then move them all into place."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if path.is_dir():
                raise TitraError(f"{path} is a folder. Name a file to write.")
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path] = path.with_name(f".titra-{secrets.token_hex(8)}.part")
            drafts[path].write_bytes(content)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise TitraError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
