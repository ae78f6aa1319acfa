"""Opening a stored gait model of any format."""

import os

from titra.gait.model import Model
from titra.gait.paper.model import PaperModel
from titra.gait.pooled.model import PooledModel
from titra.gait.storage import FILE

_KINDS: dict[int, type[Model]] = {kind.format: kind for kind in (PaperModel, PooledModel)}


def load(path: str | os.PathLike[str]) -> Model:
    """Open a stored gait model. This runs no code from the file.

    Parameters
    ----------
    path : path
        The model.titra of a gait study, from this release or an earlier one.

    Returns
    -------
    Model
    """
    return FILE.open(path, lambda about, arrays: _KINDS[about["format"]].assemble(about, arrays))
