"""The tables of a TOML file, read key by key, so that a mistake is named with its place."""

import math
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from titra.data.names import listing
from titra.errors import SettingError

MINUTE, HOUR, DAY = 60, 3_600, 86_400
# 34 years: longer than any stay or window.
EVER = 2**30
_LARGEST_FILE = 1 << 20
_SPANS = {
    name: seconds
    for names, seconds in {
        "s sec second": 1,
        "min minute": MINUTE,
        "h hr hour": HOUR,
        "d day": DAY,
        "week": 7 * DAY,
        "y year": 365 * DAY,
    }.items()
    for short in names.split()
    for name in (short, f"{short}s")
}


def seconds_in(text: str) -> int | None:
    """Of a duration such as "4 h" or "90 days", or None if it is not one."""
    found = re.fullmatch(r"\s*(\d+\.?\d*)?\s*([a-z]+)\s*", text.lower())
    if not found or found[2] not in _SPANS or (seconds := float(found[1] or 1) * _SPANS[found[2]]) > EVER:
        return None
    return round(seconds)


def in_words(seconds: int) -> str:
    """A duration in the largest unit that it fills, with hours up to three days."""
    if seconds > 3 * DAY and seconds % DAY == 0:
        return f"{seconds // DAY} days"
    return f"{seconds // HOUR} h" if seconds % HOUR == 0 else f"{seconds / MINUTE:g} min"


def hint(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name.lower(), (spelled := {it.lower(): it for it in known}), 1)
    return f" Did you mean {spelled[close[0]]!r}?" if close else ""


def read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    """The text, and what it says."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise SettingError(f"{path} is larger than a megabyte, so it is no recipe. The recipe comes before DATA.")
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise SettingError(f"{path} cannot be read as TOML in UTF-8 ({error}). Correct it.") from None


@dataclass(frozen=True)
class Section:
    """`where` opens every message, as in "sepsis.toml, state.lactate"."""

    where: str
    entries: Mapping[str, Any]

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def place(self, key: str) -> str:
        return f"{self.where}{'.' if ', ' in self.where else ', '}{key}"

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise SettingError(f"{self.place(key)} {problem}")

    def only(self, keys: Collection[str]) -> "Section":
        for key in self.entries:
            if key not in keys:
                raise SettingError(
                    f"{self.where} has the unknown key {key!r}.{hint(key, keys)} Its keys are {listing([*keys], 30)}."
                )
        return self

    def _typed(self, key: str, kinds: tuple[type, ...], wanted: str) -> Any:
        value = self.entries.get(key)
        if value is not None and type(value) not in kinds:
            self.refuse(key, f"must be {wanted}, not {value!r}.")
        return value

    def text(self, key: str) -> str | None:
        return self._typed(key, (str,), "text in quotes")

    def required(self, key: str, meaning: str) -> str:
        return self.text(key) or self.refuse(key, f"is missing. Give {meaning}.")

    def flag(self, key: str) -> bool | None:
        return self._typed(key, (bool,), "true or false")

    def number(self, key: str) -> float | None:
        if (value := self._typed(key, (int, float), "a number")) is not None and not math.isfinite(value):
            self.refuse(key, f"must be a finite number, not {value}.")
        return value

    def duration(self, key: str, least: int = 0) -> int | None:
        wanted = 'a duration in quotes, such as "30 min", "4 h" or "90 days"'
        if (text := self._typed(key, (str,), wanted)) is None:
            return None
        if (seconds := seconds_in(text)) is None:
            self.refuse(key, f"must be {wanted}, of up to 30 years, not {text!r}.")
        if seconds < least:
            self.refuse(key, f"must be at least {in_words(least)}, not {text!r}.")
        return seconds

    def several(self, key: str, kinds: tuple[type, ...] = (str,), wanted: str = "texts in quotes") -> tuple[Any, ...]:
        """A list, or one item without the brackets."""
        given = self.entries.get(key, [])
        items = tuple(given) if isinstance(given, list) else (given,)
        if any(type(item) not in kinds for item in items):
            self.refuse(key, f"must be a list of {wanted}, not {given!r}.")
        return items

    def bounds(self, key: str) -> tuple[float, float] | None:
        if key not in self:
            return None
        ends = self.several(key, (int, float), "two numbers")
        if len(ends) != 2 or not ends[0] <= ends[1]:
            self.refuse(key, f"must be the lowest and then the highest valid value, not {self.entries[key]!r}.")
        return float(ends[0]), float(ends[1])

    def section(self, key: str) -> "Section":
        return Section(self.place(key), self._typed(key, (dict,), f"a table, as under [{key}]") or {})

    def sections(self, key: str) -> list["Section"]:
        return [Section(self.place(key), entries) for entries in self.several(key, (dict,), "tables")]
