"""A stored file with a valid checksum and any contents is refused with a TitraError, or else works."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save

import titra
from titra.evaluation.target import Target
from titra.sealed import FileKind

# Forged numbers may overflow. That makes the advice worthless, but harms nothing.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::titra.DataWarning")

STORED = Path(__file__).parents[1] / "stored"
FILES = sorted(STORED.glob("*.titra"))
ROWS = pd.read_csv(STORED / "simulated.csv").head(12)
DATA = titra.read(ROWS.assign(episode=ROWS.episode.astype(str) + "-new"))
SIGNAL = np.load(STORED / "simulated-slice.npy")[:5_000]

ABSENT = object()
VALUES = [
    ABSENT,
    None,
    True,
    0,
    -1,
    2,
    1.5,
    10**9,
    10**400,
    1e-300,
    np.nan,
    np.inf,
    "",
    "x" * 99,
    "\ud800",
    [],
    [0],
    {},
]
CHANGES = {
    "absent": lambda it: ABSENT,
    "empty": lambda it: it[:0],
    "shorter": lambda it: it[:-1],
    "longer": lambda it: np.concatenate([it, it]),
    "a single value": lambda it: np.array(it.sum(), it.dtype),
    "another axis": lambda it: it[None],
    "transposed": lambda it: it.T,
    "reversed": lambda it: it[::-1],
    "zero": np.zeros_like,
    "negative": lambda it: -it,
    "huge": lambda it: np.full_like(it, (np.finfo if it.dtype.kind == "f" else np.iinfo)(it.dtype).max),
    "missing": lambda it: (it * np.nan).astype(it.dtype),
    **{kind: lambda it, kind=kind: it.astype(kind) for kind in ("bool", "int8", "int64", "float16", "float64")},
}


def contents(path):
    with safe_open(path, "numpy") as file:
        ((entry, about),) = file.metadata().items()
    return entry, {key: it for key, it in json.loads(about).items() if key != "sha256"}, load_file(path)


def places(value):
    """Each container and key in some JSON, with the first two items of a list standing for the rest."""
    for key in list(value) if isinstance(value, dict) else range(len(value[:2])) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def forge(source, path, place, change):
    entry, about, arrays = contents(source)
    options = list(places(arrays if change in list(CHANGES) else about))
    holder, key = options[place % len(options)]
    holder[key] = CHANGES[change](holder[key]) if holder is arrays else change
    if holder[key] is ABSENT:
        del holder[key]
    kind = FileKind(name="", entry=entry, newest_format=0, origin="", error=titra.TitraError)
    path.write_bytes(kind.seal(about, {name: it.copy(order="C") for name, it in arrays.items()}))
    return key


def use(source, path):
    if "gait" in source.name:
        model = titra.gait.load(path)
        return [model.simulate(subject, 5) for subject in list(model.subjects)[:2]]
    if "pacing" in source.name:
        return titra.epilepsy.Controller.load(path).push(SIGNAL)
    policy = titra.load(path)
    policy.save(path)
    return repr(policy), policy.recommend(ROWS).to_csv().encode(), Target.of_policy(policy, DATA)


@pytest.mark.parametrize("source", FILES, ids=lambda it: it.stem)
@given(st.integers(0, 99), st.sampled_from([*VALUES, *CHANGES]))
def test_a_forged_file_is_refused_or_works(tmp_path_factory, source, place, change):
    forge(source, path := tmp_path_factory.getbasetemp() / "forged.titra", place, change)
    with suppress(titra.TitraError):
        use(source, path)


def test_forging_nothing_leaves_a_file_that_works(tmp_path):
    source = STORED / "format-1-fqi.titra"
    assert forge(source, tmp_path / "p", 1, "9.9") == "written_by"
    pd.testing.assert_frame_equal(titra.load(tmp_path / "p").recommend(ROWS), titra.load(source).recommend(ROWS))


def test_metadata_nested_without_end(tmp_path):
    (tmp_path / "p").write_bytes(save({}, {"titra": "[" * 100_000}))
    with pytest.raises(titra.PolicyFileError, match="damaged"):
        titra.load(tmp_path / "p")
