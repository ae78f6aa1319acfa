"""The results folder: one small file for each run, so that a kill loses only the runs under way."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import titra
from titra.atomic import write_files

Record = dict[str, Any]


def source_digest(package: Path = Path(titra.__file__).parent) -> str:
    """Of the code whose changes would make runs incomparable."""
    digest = hashlib.sha256()
    for part in "learn", "evaluation", "studies", "forest", "synthetic":
        for path in sorted((package / part).rglob("*.py")):
            digest.update(path.relative_to(package).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:10]


# Taken once, because a running process keeps the code that it started with.
SOURCE = source_digest()


@dataclass(frozen=True)
class Folder:
    path: Path

    def finished(self, name: str) -> bool:
        """A run that failed is tried again."""
        path = self.path / "runs" / f"{name}.json"
        return path.exists() and "failure" not in json.loads(path.read_bytes())

    def add(self, name: str, record: Record) -> None:
        _write(self.path / "runs" / f"{name}.json", record | {"source": SOURCE})

    def records(self) -> list[Record]:
        return [json.loads(path.read_bytes()) for path in sorted(self.path.glob("runs/*.json"))]

    def truth(self, name: str, find: Callable[[], Any]) -> Any:
        """What many runs share is found once. It comes back as JSON holds it."""
        if not (path := self.path / "truths" / f"{name}.json").exists():
            _write(path, find())
        return json.loads(path.read_bytes())

    def policy(self, name: str, learn: Callable[[], titra.Policy]) -> titra.Policy:
        if not (path := self.path / "truths" / f"{name}.titra").exists():
            learn().save(path)
        return titra.load(path)


def _write(path: Path, content: Any) -> None:
    write_files({path: json.dumps(content).encode()})
