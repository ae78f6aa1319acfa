"""The protocols of a comparison by name: from a file, and with each family of thresholds written out."""

import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from titra.errors import SettingError
from titra.learn.policies.policy import Policy, load

MOST_PROTOCOLS = 50
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")


def listed(protocols: Any) -> dict[str, Any]:
    """`protocols` is a mapping from names, or a TOML file that has one under [protocols]."""
    folder = Path()
    if isinstance(protocols, str | os.PathLike):
        folder, protocols = Path(protocols).expanduser().parent, _read(Path(protocols))
    if not isinstance(protocols, Mapping) or not protocols:
        raise SettingError("Give at least one protocol by name, such as {'early': \"CASE WHEN ... END\"}.")
    found = [member for name, written in protocols.items() for member in _members(str(name), written, folder)]
    if len(found) > MOST_PROTOCOLS:
        raise SettingError(f"There are {len(found):,} protocols, and the limit is {MOST_PROTOCOLS}. Compare fewer.")
    if len(dict(found)) < len(found):
        raise SettingError("Two protocols have one name. Rename one, or list each threshold once.")
    return dict(found)


def _read(path: Path) -> Any:
    try:
        content = tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingError(f"{path} cannot be read as TOML in UTF-8 ({error}). Check --protocols.") from None
    if list(content) != ["protocols"] or not content["protocols"]:
        raise SettingError(f"{path} must hold one table, [protocols], with lines such as: always = \"'treat'\".")
    return content["protocols"]


def _members(name: str, written: Any, folder: Path) -> list[tuple[str, Any]]:
    """A list in a protocol's table makes one member for each value, which takes the place of {its key} in the SQL."""
    if not isinstance(written, Mapping):
        return [(name, written)]
    if list(written) == ["policy"]:
        policy = written["policy"]
        return [(name, policy if isinstance(policy, Policy) else load(folder / Path(str(policy)).expanduser()))]
    if not (keys := [key for key, it in written.items() if isinstance(it, list | tuple | range)]):
        return [(name, written)]
    texts, mark = {key: it for key, it in written.items() if key != keys[0]}, f"{{{keys[0]}}}"
    if (
        not written[keys[0]]
        or not all(isinstance(it, str) for it in texts.values())
        or mark not in "".join(texts.values())
    ):
        raise SettingError(f"Protocol {name!r} may have one list of values, and its SQL must then hold {mark}.")
    return [
        (
            f"{name} {value}",
            {
                key: it.replace(mark, f" {value}" if str(value).startswith("-") else str(value))
                for key, it in texts.items()
            },
        )
        for value in written[keys[0]]
    ]


def in_words(written: Any) -> str:
    if isinstance(written, Policy):
        return f"a stored policy, learned by {written.method}"
    if isinstance(written, Mapping):
        return "; ".join(f"{name} = {in_words(it)}" for name, it in written.items())
    return "a Python function" if callable(written) else " ".join(str(written).split())


def families(protocols: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Three or more protocols whose SQL differs in one number alone, in the order of that number."""
    alike, found = defaultdict(list), []
    for name, written in protocols.items():
        text = in_words(written)
        alike[_NUMBER.sub("#", text)].append((name, tuple(map(float, _NUMBER.findall(text)))))
    for pattern, members in alike.items():
        names, numbers = zip(*members, strict=True)
        varied = {own: at for at, own in enumerate(zip(*numbers, strict=True)) if len(set(own)) > 1}
        if len(members) > 2 and len(varied) == 1 and pattern.strip("'") != "#":
            ((values, at),) = varied.items()
            around = pattern.split("#")[at : at + 2]
            label = " ".join(
                [*around[0].split()[-2:], "x", *around[1].split()[:2] * around[1].strip().startswith(("*", "+"))]
            )
            order = sorted(zip(values, names, strict=True))
            found.append({"varies": label, "values": [it[0] for it in order], "protocols": [it[1] for it in order]})
    return found
