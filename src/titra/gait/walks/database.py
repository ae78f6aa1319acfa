"""Fetching PhysioNet's Gait in Neurodegenerative Disease Database."""

import logging
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from titra.errors import TitraError
from titra.progress import show_progress, stage

ADDRESS = "https://physionet.org/files/gaitndd/1.0.0/"
CREDIT = (
    "The data are by Hausdorff (doi:10.13026/C27G6C), under the ODC-By 1.0 licence. Cite them, and PhysioNet: "
    "Goldberger et al., Circulation 101(23):e215, 2000."
)

_CHECKSUMS = "SHA256SUMS.txt"
_STRIDES, _FORCE = (".ts", ".txt"), (".hea", ".let", ".rit")


def download(
    folder: str | os.PathLike[str], *, raw: bool = False, address: str = ADDRESS, progress: bool = True
) -> list[Path]:
    """Fetch the stride series, and with `raw` the force records, each checked against the database's own SHA-256.

    Files that are already there are not fetched again, and none is ever replaced.

    Parameters
    ----------
    folder : path
        Where the files go.
    raw : bool
        Also fetch the force records.
    address : str
        The database's folder on the web, or a mirror of it.
    progress : bool
        Whether to draw a progress bar.

    Returns
    -------
    list of pathlib.Path
        The database's files in `folder`.
    """
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    folder, address = Path(folder).expanduser(), address.rstrip("/") + "/"
    if not address.startswith(("https://", "http://")):
        raise TitraError(f"{address} is not a web address. Give one that starts with https://.")
    with TemporaryDirectory() as scratch:
        listing = _fetch(address, Path(scratch) / _CHECKSUMS, None).read_text(errors="replace")
    # Plain names only, so that no line of the list can lead out of the folder.
    entries = re.findall(r"^([0-9a-f]{64}) +\*?(\w[\w.-]*)$", listing, re.MULTILINE)
    wanted = {folder / name: digest for digest, name in entries if name.endswith(_STRIDES + _FORCE * raw)}
    if not wanted:
        raise TitraError(f"{address}{_CHECKSUMS} lists no walks. Check the address.")
    for path, digest in wanted.items():
        if path.exists() and not (path.is_file() and pooch.file_hash(str(path)) == digest):
            raise TitraError(f"{path} differs from the database's file. Move it away, or choose another folder.")
    with show_progress(progress), stage("Downloading", len(wanted)) as advance:
        for path, digest in wanted.items():
            _fetch(address, path, digest)
            advance()
    return list(wanted)


def _fetch(address: str, path: Path, digest: str | None) -> Path:
    import pooch

    try:
        return Path(pooch.retrieve(address + path.name, digest, path.name, path.parent))
    except OSError as error:
        raise TitraError(
            f"Cannot fetch {address}{path.name} ({error}). Check the connection and the folder, and run this again: "
            "finished files are kept."
        ) from error
    except ValueError as error:
        raise TitraError(f"{address}{path.name} does not match its checksum, and was not kept. Try again.") from error
