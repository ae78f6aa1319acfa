"""Telling titra's own outputs from other people's files, by what they hold. Copies and older outputs count too."""

import csv
import hashlib
import io
import json
import os
import re
import tomllib
from functools import cache
from pathlib import Path

TABLES = ".csv", ".parquet"
STUDY_RESULTS, EVALUATION_RESULTS = "a study's results", "an evaluation's results"
BUILT, BUILT_HEADER = "a table that was built from a recipe", b"episode,patient,time,"
# Where pandas keeps a frame's attrs in a Parquet file, and titra's key among them.
ATTRIBUTES, ATTRIBUTE = b"PANDAS_ATTRS", "titra"

_SAMPLE = 1 << 20


@cache
def _patterns() -> dict[str, bytes]:
    """Each package lists its outputs in `outputs.toml`, by what a message calls them.

    A pattern matches from a file's first byte. A Parquet file is seen as the header of its CSV twin.
    """
    lists = (
        tomllib.loads(path.read_text("utf-8")) for path in sorted(Path(__file__).parents[1].glob("*/outputs.toml"))
    )
    return {kind: pattern.encode() for listed in lists for kind, pattern in listed.items()}


def kind_of(path: Path, ending: str) -> str | None:
    """Which of titra's outputs this file is, if any. A draft is judged by the `ending` of its destination."""
    sample = _sample(path, ending)
    if ending == ".json" and sample.startswith(b'{\n  "') and (results := _results(path)):
        return results
    if sample.startswith(BUILT_HEADER) and _is_as_built(path, ending):
        return BUILT
    return next((kind for kind, pattern in _patterns().items() if re.match(pattern, sample, re.DOTALL)), None)


def header_of(path: Path, ending: str) -> bytes:
    return _sample(path, ending).partition(b"\n")[0]


def sidecar_of(table: Path) -> Path:
    """The record of how a CSV table was built."""
    return table.with_name(f"{table.name}.titra.json")


def _is_as_built(path: Path, ending: str) -> bool:
    """A table that was edited since holds somebody's work. Other writers of Parquet add their own schema to a file."""
    from pyarrow import ArrowException, parquet

    try:
        if ending == ".parquet":
            notes = parquet.read_metadata(path).metadata
            return list(notes) == [ATTRIBUTES] and ATTRIBUTE in json.loads(notes[ATTRIBUTES])
        digest = json.loads(sidecar_of(path).read_bytes())["sha256"]
        with path.open("rb") as file:
            return bool(hashlib.file_digest(file, "sha256").hexdigest() == digest)
    except (OSError, ValueError, LookupError, TypeError, ArrowException):
        return False


def _sample(path: Path, ending: str) -> bytes:
    """The start and the end of the file."""
    with path.open("rb") as file:
        if ending != ".parquet" or file.peek(4)[:4] != b"PAR1":
            start = file.read(_SAMPLE)
            file.seek(max(file.tell(), file.seek(0, os.SEEK_END) - _SAMPLE))
            return start + file.read()
        from pyarrow import ArrowException, parquet

        try:
            csv.writer(header := io.StringIO(), lineterminator="\n").writerow(parquet.read_schema(file).names)
        except (OSError, ArrowException):
            return b""
        return header.getvalue().encode()


def _results(path: Path) -> str | None:
    try:
        results = json.loads(path.read_bytes())
        if "titra" not in results["versions"] or "summary" not in results:
            return None
    except (ValueError, LookupError, TypeError):
        return None
    return STUDY_RESULTS if results.keys() & {"study", "framing", "subjects"} else EVALUATION_RESULTS
