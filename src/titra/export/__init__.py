"""A policy as an ONNX model, which runs without titra or Python."""

import os
from importlib.util import find_spec
from pathlib import Path

from titra.atomic import write_files
from titra.errors import SettingError
from titra.learn.policies.policy import Policy, require_policy


def export_onnx(policy: Policy, path: str | os.PathLike[str]) -> None:
    """Write one decision of a policy as an ONNX model, which runs without titra. It needs the ``onnx`` extra.

    Parameters
    ----------
    policy : Policy
        The model holds its preprocessing, and leaves out the fingerprints of its training patients.
    path : path
        A file name that ends in .onnx.
    """
    require_policy(policy)
    if Path(path).suffix.lower() != ".onnx":
        raise SettingError(f"{path} must end in .onnx.")
    if find_spec("onnx") is None:
        raise SettingError("Exporting needs the onnx package, which is titra's extra `onnx`: pip install onnx")
    from titra.export.model import to_model

    write_files({Path(path): to_model(policy).SerializeToString()})
