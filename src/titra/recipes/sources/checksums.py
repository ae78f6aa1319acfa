"""A release's tables against the checksums that PhysioNet ships with them."""

import hashlib
import re
from pathlib import Path

from titra.errors import TableError
from titra.progress import stage

_LIST = "SHA256SUMS.txt"


def verify(folder: Path, path: Path) -> bool:
    """Whether a list of checksums vouches for the file. One that contradicts it is an error."""
    lists = (parent / _LIST for parent in path.parents if parent.is_relative_to(folder))
    try:
        for sums in (it for it in lists if it.is_file()):
            if expected := _listed(sums).get(path.relative_to(sums.parent).as_posix().lower()):
                with stage(f"Checking {path.name}"), path.open("rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() == expected:
                        return True
                raise TableError(
                    f"{path} does not match its checksum in {sums}, so it is cut short or changed. "
                    f"Download it again. If you changed it on purpose, delete its line from {_LIST}."
                )
    except OSError as error:
        raise TableError(f"{error.filename or path} cannot be read ({error.strerror}). Check the file.") from error
    return False


def _listed(sums: Path) -> dict[str, str]:
    text = sums.read_text(encoding="utf-8-sig", errors="replace").lower()
    return {name: digest for digest, name in re.findall(r"^([0-9a-f]{64}) +\*?(?:\./)?(.*\S)", text, re.MULTILINE)}
